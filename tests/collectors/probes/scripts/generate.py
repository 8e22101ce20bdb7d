import torch
from transformers import GPT2Config, GPT2LMHeadModel

torch.set_num_threads(1)
config = GPT2Config(n_layer=2, n_head=2, n_embd=32, vocab_size=99, bos_token_id=0, eos_token_id=0)
model = GPT2LMHeadModel(config).eval()
prompt = torch.arange(1, 18)[None]
for _ in range(4):
    model.generate(prompt, min_new_tokens=7, max_new_tokens=7, do_sample=False, pad_token_id=0)
