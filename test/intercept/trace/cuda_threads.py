"""Uploads tensors from a pool of threads, as a model's loader does."""

import ctypes
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_size_t, c_void_p

try:
    cuda = ctypes.CDLL("libcuda.so.1")
except OSError:
    sys.exit(77)
if cuda.cuInit(0) != 0:
    sys.exit(77)
if not hasattr(cuda, "simulated_cuda_set_rates"):
    sys.exit(77)  # On a real link, the large copy is over before the small ones begin.
cuda.simulated_cuda_set_rates(ctypes.c_double(80e6), ctypes.c_double(80e6))

LARGE, SMALL = c_size_t(16 << 20), c_size_t(4096)
context, device = c_void_p(), c_void_p()
cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
cuda.cuCtxSetCurrent(context)
cuda.cuMemAlloc_v2(byref(device), LARGE)
host = ctypes.create_string_buffer(LARGE.value)


def upload(size):
    time.sleep(0.05 if size is SMALL else 0)
    cuda.cuMemcpyHtoDAsync_v2(device, host, size, None)  # from a pool
    cuda.cuStreamSynchronize(None)


with ThreadPoolExecutor(4, initializer=cuda.cuCtxSetCurrent, initargs=[context]) as pool:
    list(pool.map(upload, [LARGE, SMALL, SMALL, SMALL]))
