"""Each way to call a model. Usage: ways.py WAY"""

import concurrent.futures
import os
import signal
import sys
import threading
import time

import torch
from parts import Head, Net, X

net, head = Net().eval(), Head().eval()
torch.set_grad_enabled(False)


def repeat(call, steps=25):
    for _ in range(steps):
        call(X)


def plain():
    repeat(net)


def once():
    net(X)


def thrice():
    repeat(net, 3)


def scripted():
    repeat(torch.jit.script(net))


def traced():
    repeat(torch.jit.trace(net, X))


def two_models():
    repeat(lambda x: head(net(x)))


def nested_loop():
    def answer(x):
        hidden = net(x)
        for _ in range(3):
            head(hidden)

    repeat(answer)


def two_loops():
    repeat(lambda x: (head(x[:, :8]), time.sleep(0.01)), 10)
    repeat(lambda x: (net(x), time.sleep(0.03)))


def forward():
    repeat(lambda x: net.forward(x))


def bound_forward():
    repeat(net.forward)


def worker():
    thread = threading.Thread(target=plain)
    thread.start()
    thread.join()


def pool():
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        repeat(lambda x: threads.submit(net, x).result())


def thread_each():
    for _ in range(25):
        thread = threading.Thread(target=once)
        thread.start()
        thread.join()


def product(x):
    return (x @ x.T).relu()


def functions():
    for _ in range(25):
        product(X)


def forever():
    while True:
        net(X)


def crash():
    plain()
    raise ValueError("no more data")


def killed():
    plain()
    os.kill(os.getpid(), signal.SIGKILL)


def interrupted():
    plain()
    os.kill(os.getppid(), signal.SIGINT)
    forever()


def own_profiler():
    repeat(net, 4)
    net(X)
    with torch.profiler.profile() as profiler:
        repeat(net, 5)
    plain()
    print("products:", sum(event.name == "aten::addmm" for event in profiler.events()))


def own_profiler_first():
    with torch.profiler.profile():
        plain()


def main():
    globals()[sys.argv[1]]()


if __name__ == "__main__":
    main()
