"""Usage: framework_steps.py FRAMEWORK. The comments name the lines for test_trace_frameworks.py."""

import sys

import numpy as np

host = np.ones(64 << 20, np.uint8)


def pytorch():
    import torch

    tensor = torch.from_numpy(host).cuda()  # pytorch up
    tensor.cpu()  # pytorch down
    pinned = torch.from_numpy(host).pin_memory()
    torch.cuda._sleep(400_000_000)
    tensor[0].item()  # item
    torch.cuda._sleep(400_000_000)
    pinned.cuda()  # pinned and blocking
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tensor.copy_(pinned, non_blocking=True)
    graph.replay()
    for _ in range(8):
        tensor.copy_(pinned, non_blocking=True)  # in turn
        torch.cuda._sleep(4_000_000)
    torch.cuda.synchronize()


def cupy():
    import cupy

    array = cupy.empty(host.shape, host.dtype)
    array.set(host)  # cupy up
    array.get()  # cupy down


def jax():
    import jax

    array = jax.device_put(host).block_until_ready()  # jax up
    np.asarray(array + 1)  # jax down


def numba():
    from numba import cuda

    array = cuda.to_device(host)  # numba up
    array.copy_to_host()  # numba down


globals()[sys.argv[1]]()
