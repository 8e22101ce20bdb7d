import torch
from parts import Net, X

torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(Net())
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    optimizer.zero_grad()
    model(X).square().mean().backward()
    optimizer.step()
