"""Usage: copying_program.py [spawn|fork|forkserver]

A program that knows nothing of copyplan. It copies 4 MiB up and down, and checks them; or has two children of
multiprocessing do so. Its CUDA is whichever libcuda.so.1 the loader finds.
"""

import ctypes
import multiprocessing
import os
import sys

SIZE = 4 << 20


def through_cuda(data):
    driver = ctypes.CDLL("libcuda.so.1")
    context, memory, size = ctypes.c_void_p(), ctypes.c_uint64(), ctypes.c_size_t(len(data))
    back = ctypes.create_string_buffer(len(data))
    assert driver.cuInit(0) == 0
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    assert driver.cuMemAlloc_v2(ctypes.byref(memory), size) == 0
    assert driver.cuMemcpyHtoD_v2(memory, data, size) == 0
    assert driver.cuMemcpyDtoH_v2(back, memory, size) == 0
    return back.raw


def copy():
    data = os.urandom(SIZE)
    assert through_cuda(data) == data


if __name__ == "__main__":
    if len(sys.argv) == 1:
        copy()
    else:
        processes = multiprocessing.get_context(sys.argv[1])
        children = [processes.Process(target=copy) for _ in range(2)]
        for child in children:
            child.start()
        for child in children:
            child.join()
        sys.exit(any(child.exitcode for child in children))
