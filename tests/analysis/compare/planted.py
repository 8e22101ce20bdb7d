"""A CNN with faults planted in its layers, one each: python planted.py [FAULT]..."""

import itertools
import sys

import torch
from torch import nn
from torch.nn import functional

LAYERS = ("float64", "layout", "loop", "tolist", "gradients", "wider", "mkldnn", "sizes")
SIZES = itertools.cycle(range(96, 160, 3))


class Block(nn.Module):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault
        self.weight = nn.Parameter(torch.randn(256 if fault == "wider" else 16, 16, 3, 3) / 12)

    def forward(self, x):
        if self.fault == "float64":
            return functional.conv2d(x.double(), self.weight.double(), padding=1).float()
        if self.fault == "layout":
            for _ in range(8):
                x = x.contiguous(memory_format=torch.channels_last).contiguous()
        if self.fault == "loop":
            x = torch.stack([plane * 2 for plane in x.reshape(256, -1)]).view(x.shape)
        if self.fault == "tolist":
            self.seen = x.tolist()
        if self.fault == "sizes":
            x = functional.interpolate(x, size=next(SIZES))
        torch.backends.mkldnn.enabled = self.fault != "mkldnn"
        with torch.set_grad_enabled(self.fault == "gradients"):
            y = functional.conv2d(x, self.weight, padding=1)
        torch.backends.mkldnn.enabled = True
        return y if y.shape == (2, 16, 48, 48) else y[:, :16, :48, :48].contiguous()


torch.set_num_threads(1)
model = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1))
model.add_module("blocks", nn.Sequential(*(Block(n if n in sys.argv else None) for n in LAYERS)))
images = torch.randn(2, 3, 48, 48)
with torch.no_grad():
    for _ in range(60):
        model(images)
