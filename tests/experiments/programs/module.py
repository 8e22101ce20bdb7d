"""A PyTorch loop with planted faults. Usage: module.py [WORD]..."""

import sys

import torch
from torch import nn

words = sys.argv[1:]
torch.set_num_threads(1)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)
        self.body, self.head = nn.Linear(144, 256), nn.Linear(256, 8)

    def forward(self, x):
        x = self.body(self.norm(self.conv(x)).flatten(1))
        for _ in range(200 if "repeat" in words else 0):
            x = x.sin()
        return {"logits": self.head(x)}


model = Net().eval()
model.norm.running_mean += 0.5
x = torch.randn(16, 3, 8, 8)
if "float64" in words:
    model, x = model.double(), x.double()
if "train" in words:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = torch.utils.data.DataLoader(list(x), batch_size=4)
    while True:
        for batch in loader:
            model(batch)["logits"].sum().backward()
            optimizer.step()
for _ in range(40):
    model(x)
