"""Downloading a 1x17x80x64 tensor of floats "takes 70 ms", and pinning its destination changed nothing."""

import ctypes
import sys
import time

from cuda_driver import cuda, launch, on_device, pinned

SIZE = 1 * 17 * 80 * 64 * 4
heat_maps, on_host = on_device(SIZE), pinned(SIZE)
downloading = 0
for _frame in range(5):
    launch(float(sys.argv[1]))
    start = time.perf_counter()
    cuda.cuMemcpyDtoH_v2(on_host, heat_maps, ctypes.c_size_t(SIZE))  # queued_work
    downloading += time.perf_counter() - start
print(downloading)
