import sys

import torch
from parts import Net, X

backend = sys.argv[2] if len(sys.argv) > 2 else "aot_eager"
net = Net().eval()
if sys.argv[1] == "module":
    model = torch.compile(net, backend=backend)
else:
    model = torch.compile(lambda x: net(x).softmax(1), backend=backend)
with torch.no_grad():
    for _ in range(25):
        result = model(X)
print(result.sum().item(), torch._dynamo.utils.counters["stats"]["unique_graphs"])
