"""Writes a trace of one training step with many kinds of op. Usage: training.py FILE"""

import sys

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
torch.set_num_threads(1)
layers = nn.Embedding(50, 16), nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.LayerNorm(16)
embedding, conv, batch_norm, layer_norm = layers
optimizer = torch.optim.SGD(nn.ModuleList(layers).parameters(), 0.1, foreach=True)
words, images = torch.randint(50, (2, 8)), torch.randn(2, 3, 12, 12)
mask = torch.ones(8, 8, dtype=torch.bool).tril()

with torch.profiler.profile(record_shapes=True) as profile:
    pooled = F.max_pool2d(batch_norm(conv(images)), 2)
    hidden = F.gelu(layer_norm(embedding(words)))
    heads = hidden.view(2, 8, 2, 8).transpose(1, 2)
    scores = F.scaled_dot_product_attention(heads, heads, heads, attn_mask=mask)
    scores = torch.cat([scores, scores.masked_fill(mask, -1.5)], -1).reshape(-1, 16)
    picked = hidden.gather(1, words[:, :, None] % 8).sum() + hidden[:, words[0] % 8].sum()
    product = torch.addmm(torch.ones(32), scores, scores.t(), alpha=0.25)
    (F.cross_entropy(product, torch.randint(32, (32,))) + pooled.mean() + picked).backward()
    optimizer.step()
profile.export_chrome_trace(sys.argv[1])
