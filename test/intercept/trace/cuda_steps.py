"""Calls whichever libcuda.so.1 the loader finds. The comments name the lines for test_trace_cuda.py."""

import ctypes
import mmap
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

SIZE, FOUR = c_size_t(4 << 20), c_size_t(4)
context, stream, device, pinned, graph = (c_void_p() for _ in range(5))
pages = mmap.mmap(-1, SIZE.value, flags=mmap.MAP_PRIVATE)
ordinary = c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(pages)))


def keep_busy():
    cuda.cuLaunchHostFunc(stream, ctypes.CDLL(None).usleep, c_void_p(200_000))


cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
cuda.cuCtxSetCurrent(context)
cuda.cuStreamCreate(byref(stream), 1)
cuda.cuMemAlloc_v2(byref(device), SIZE)
cuda.cuMemcpyDtoH_v2(ordinary, device, SIZE)  # new pages
cuda.cuMemcpyHtoD_v2(device, ordinary, SIZE)  # ordinary
cuda.cuMemcpyHtoD_v2(device, ordinary, c_size_t(2 * SIZE.value))  # refused
cuda.cuCtxSynchronize()

with ThreadPoolExecutor(1) as pool:
    pool.submit(cuda.cuCtxSetCurrent, context)
    pool.submit(cuda.cuMemcpyDtoH_v2, ordinary, device, SIZE).result()  # on a library's thread


def größe():
    yield cuda.cuMemcpyDtoH_v2(ordinary, device, SIZE)  # in a generator


for _ in range(100):  # Until the interpreter has specialised it.
    sum(größe())

for _ in range(3):
    cuda.cuMemFreeHost(pinned)  # unpin
    cuda.cuMemAllocHost_v2(byref(pinned), SIZE)  # pin

keep_busy()
cuda.cuMemcpyDtoHAsync_v2(ordinary, device, SIZE, stream)  # large download
keep_busy()
cuda.cuMemcpyDtoHAsync_v2(ordinary, device, FOUR, stream)  # tiny download
keep_busy()
cuda.cuMemcpyHtoDAsync_v2(device, ordinary, SIZE, stream)  # large upload
cuda.cuStreamSynchronize(stream)

keep_busy()
cuda.cuMemcpyHtoDAsync_v2(device, pinned, SIZE, stream)  # left running
print(cuda.cuStreamQuery(stream))
time.sleep(0.001)
cuda.cuStreamSynchronize(stream)  # wait

cuda.cuStreamBeginCapture_v2(stream, 0)
cuda.cuMemcpyHtoDAsync_v2(device, pinned, SIZE, stream)  # captured
print(cuda.cuStreamEndCapture(stream, byref(graph)))
