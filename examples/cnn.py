"""Classify images with a small residual network. Try: kernlens profile -- python examples/cnn.py"""

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, padding=1)
        self.norm = nn.BatchNorm2d(width)

    def forward(self, x):
        return torch.relu(x + self.norm(self.conv(x)))


class Head(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.scores = nn.Linear(width, 100)

    def forward(self, x):
        pooled = nn.functional.adaptive_max_pool2d(x, 1)
        return self.scores(pooled.flatten(1))


class Net(nn.Module):
    def __init__(self, width=32):
        super().__init__()
        self.stem = nn.Conv2d(3, width, 3, padding=1)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(4)))
        self.head = Head(width)

    def forward(self, x):
        return self.head(self.blocks(self.stem(x)))


torch.manual_seed(0)
model = Net().eval()
images = torch.randn(4, 3, 56, 56)
with torch.no_grad():
    for _ in range(300):
        labels = model(images).argmax(dim=1)
print(labels.tolist())
