"""Usage: profiled_program.py FOLDER

Has torch.profiler record a program with known faults on a GPU, with stacks and without, and a healthy one.
"""

import sys
from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile, record_function

MiB = 1 << 20
weights = torch.ones(256 * MiB, dtype=torch.uint8)
batch = torch.ones(64 * MiB, dtype=torch.uint8).pin_memory()
token = torch.ones(64, dtype=torch.uint8)
on_device = weights.cuda()
staged = batch.cuda()
matrix = torch.ones(8192, 8192, device="cuda")
side = torch.cuda.Stream()


def load():
    for _ in range(4):
        on_device.copy_(weights)


def unload():
    for _ in range(2):
        on_device.cpu()


def encode():
    for _ in range(3000):
        token.cuda()


def read():
    for _ in range(4):
        (matrix @ matrix).sum().item()


def faulty():
    for step in (load, unload, encode, read):
        with record_function(step.__name__):
            step()


def healthy():
    for _ in range(10):
        matrix @ matrix
        with torch.cuda.stream(side):
            staged.copy_(batch, non_blocking=True)
        torch.cuda.synchronize()


def record(program, path, **options):
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA], **options) as profiler:
        program()
    profiler.export_chrome_trace(str(path))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    read()  # Loads the kernels.
    record(faulty, folder / "stacks.json.gz", with_stack=True)
    record(faulty, folder / "operators.json", record_shapes=True, profile_memory=True)
    record(healthy, folder / "healthy.json")
