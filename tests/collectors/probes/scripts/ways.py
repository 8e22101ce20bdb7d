"""Each way to call a model. Usage: ways.py WAY"""

import concurrent.futures
import os
import signal
import sys

import torch
from parts import Head, Net, X

net, head = Net().eval(), Head().eval()
torch.set_grad_enabled(False)


def repeat(call, steps=25):
    for _ in range(steps):
        call(X)


def once():
    net(X)


def scripted():
    repeat(torch.jit.script(net))


def epochs():
    for _ in range(12):
        with torch.profiler.record_function("epoch"):
            repeat(net, 3)


def two_models():
    @torch.profiler.record_function("answer")
    def answer(x):
        hidden = net(x)
        for _ in range(3):
            head(hidden)

    repeat(answer)


def learn(made, optimizer):
    head(made).mean().backward()
    optimizer.step()


def two_optimizers():
    """As in a GAN, the first model's forward pass comes before the other's update."""
    torch.set_grad_enabled(True)
    first, second = (torch.optim.SGD(model.parameters(), lr=0.001) for model in (net, head))
    for _ in range(25):
        made = net(X)
        head(made.detach()).mean().backward()
        second.step()
        learn(made, first)


def forward():
    for _ in range(25):
        net.forward(X)


def worker():
    with concurrent.futures.ThreadPoolExecutor(1) as threads:
        repeat(lambda x: threads.submit(net, x).result())


def product(x):
    return (x @ x.T).relu()


def functions():
    for _ in range(25):
        product(X)


def crashes():
    repeat(net, 10)
    net(X.T)


def killed():
    repeat(net)
    os.kill(os.getpid(), signal.SIGKILL)


def own_profiler():
    repeat(net, 8)
    with torch.profiler.profile() as profiler:
        repeat(net, 5)
    repeat(net)
    print("products:", sum(event.name == "aten::addmm" for event in profiler.events()))


globals()[sys.argv[1]]()
