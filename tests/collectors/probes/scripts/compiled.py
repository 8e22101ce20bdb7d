import torch
from parts import Head, Net, X

model, head = torch.compile(Net().eval(), backend="eager"), Head().eval()


@torch.compile(backend="eager")
def scores(hidden):
    return head(hidden).softmax(1)


with torch.no_grad():
    for _ in range(25):
        scores(model(X))
counters = torch._dynamo.utils.counters
print(f"graphs: {counters['stats']['unique_graphs']}, breaks: {len(counters['graph_break'])}")
