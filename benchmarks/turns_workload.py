"""A model of 12 blocks with a planted loss in one, for turns.py. It prints its mean step in ms.

Usage: turns_workload.py ROWS THREADS STEPS [arithmetic|memory|sleep|lock|stall AMOUNT]
"""

import statistics
import sys
import threading
import time

import torch
from torch import nn

PLANTED = 7


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(256, 1024), nn.Linear(1024, 256)
        self.plant, self.calls = None, 0

    def set_plant(self, plant: str | None, amount: float) -> None:
        self.plant, self.amount, self.size = plant, amount, int(amount)
        # With no plant too, so that only the work differs.
        self.source, self.target = torch.ones(1 << 24), torch.ones(1 << 24)
        self.rows = torch.ones(4096, 256)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        self.calls += 1
        if self.plant == "arithmetic":
            torch.mm(self.rows[: self.size], self.down.weight)
        elif self.plant == "memory":
            start = self.calls * self.size % (len(self.source) - self.size)  # never in the cache
            self.target[start : start + self.size].copy_(self.source[start : start + self.size])
        elif self.plant == "sleep" or (self.plant == "stall" and self.calls % 10 == 0):
            time.sleep(self.amount / 1000 * (10 if self.plant == "stall" else 1))
        elif self.plant == "lock":
            held = threading.Lock()
            held.acquire()
            held.acquire(timeout=self.amount / 1000)
        return x + self.down(self.up(x).relu_()) / 8


def build(rows: int, plant: str | None = None, amount: float = 0) -> tuple[nn.Module, torch.Tensor]:
    torch.manual_seed(0)
    blocks = [Block() for _ in range(12)]
    blocks[PLANTED].set_plant(plant, amount)
    return nn.Sequential(*blocks).eval().requires_grad_(False), torch.randn(rows, 256)


if __name__ == "__main__":
    rows, threads, steps = map(int, sys.argv[1:4])
    torch.set_num_threads(threads)
    model, x = build(rows, *([sys.argv[4], float(sys.argv[5])] if sys.argv[4:] else []))
    times = []
    for _ in range(steps):
        started = time.perf_counter()
        model(x)
        times.append(time.perf_counter() - started)
    print(1000 * statistics.fmean(times[3:]))
