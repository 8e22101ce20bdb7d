"""Tiny models for the scripts beside this file."""

import torch
from torch import nn

torch.manual_seed(0)
torch.set_num_threads(1)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(64, 256)
        self.down = nn.Linear(256, 8)

    def forward(self, x):
        hidden = torch.tanh(self.up(x))
        return self.down(hidden)


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(8, 2)

    def forward(self, x):
        return self.score(x)


X = torch.randn(32, 64)
