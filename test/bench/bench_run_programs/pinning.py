"""PyTorch's ways to get pinned memory. Each round starts with none cached."""

import os

import torch
from torch_turns import torch_work
from turns import DEVICE, DRY, GIB, serve


def uncached(work):
    work.before = (lambda: None) if DRY else torch._C._host_emptyCache
    return work


def pinned_pool():
    def step_pinned_pool():
        pool = torch.empty(4 * GIB, dtype=torch.uint8, pin_memory=not DRY)
        pool[-4096:].copy_(torch.arange(4096, device=DEVICE).byte(), non_blocking=True)
        return pool

    return uncached(torch_work(step_pinned_pool, lambda pool: [pool[-4096:]]))


def fork():
    pool = torch.empty(4 * GIB, dtype=torch.uint8, pin_memory=not DRY)

    def step_fork():
        child = os.fork()
        if child == 0:
            pool.numpy()[-1] = 7
            os._exit(0)
        return child

    def after_child(child):
        os.waitpid(child, 0)
        return [pool[-1:]]

    return torch_work(step_fork, after_child)


def tensors_of(size, count, device):
    return [torch.arange(size // 4, dtype=torch.int32, device=device) + index for index in range(count)]


def first_offload():
    tensors = tensors_of(GIB // 16, 32, DEVICE)

    def step_first_offload():
        return [tensor.to("cpu", non_blocking=True) for tensor in tensors]

    return uncached(torch_work(step_first_offload, lambda last: last))


def pin_memory():
    tensors = tensors_of(11 * GIB // 1024, 200, "cpu")

    def step_pin_memory():
        return [tensor.clone() if DRY else tensor.pin_memory() for tensor in tensors]

    return uncached(torch_work(step_pin_memory, lambda last: last))


serve(pinned_pool, fork, first_offload, pin_memory)
