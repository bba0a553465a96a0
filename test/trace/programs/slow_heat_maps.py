"""Downloading a 1x17x80x64 tensor of floats "takes 70 ms", and pinning its destination changed nothing."""

import ctypes
import sys

from cuda_driver import cuda, launch, on_device, pinned

SIZE = 1 * 17 * 80 * 64 * 4
heat_maps, on_host = on_device(SIZE), pinned(SIZE)
for _frame in range(5):
    launch(float(sys.argv[1]))
    cuda.cuMemcpyDtoH_v2(on_host, heat_maps, ctypes.c_size_t(SIZE))  # queued_work
