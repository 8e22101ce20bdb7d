import time

import torch
from parts import Net
from torch.utils.data import DataLoader, Dataset


class Slow(Dataset):
    def __len__(self):
        return 100

    def __getitem__(self, index):
        time.sleep(0.002)
        return torch.full((64,), index / 100), index % 8


model = Net()
optimizer = torch.optim.AdamW(model.parameters())
criterion = torch.nn.CrossEntropyLoss()
for workers in (0, 1):
    for x, y in DataLoader(Slow(), batch_size=4, shuffle=True, num_workers=workers):
        optimizer.zero_grad()
        loss = criterion(model(x), y)
        loss.backward()
        optimizer.step()
print(loss.item(), torch.rand(1).item())
