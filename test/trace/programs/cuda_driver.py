"""CUDA's driver, real or simulated, with a current context and a kernel that only takes time.

The programs call `cuda` themselves, so that each copy has a line of theirs as its site.
"""

import ctypes
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p

# The simulated driver knows a kernel of this name and meaning.
OCCUPY = b"""
.version 7.0
.target sm_75
.address_size 64
.visible .entry occupy(.param .u32 tens_of_nanoseconds, .param .u64 unused) {
  .reg .u32 %tens;
  .reg .u64 %now, %end;
  .reg .pred %early;
  ld.param.u32 %tens, [tens_of_nanoseconds];
  mov.u64 %now, %globaltimer;
  mad.wide.u32 %end, %tens, 10, %now;
again:
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %early, %now, %end;
  @%early bra again;
  ret;
}
"""


def check(status, function, _arguments):
    assert status == 0, f"{function.__name__} gave {status}"


class Driver(ctypes.CDLL):
    def __getitem__(self, name):
        function = super().__getitem__(name)
        function.errcheck = check
        return function


def made(kind, create, *arguments):
    handle = kind()
    create(byref(handle), *arguments)
    return handle


cuda = Driver("libcuda.so.1")
cuda.cuInit(0)
cuda.cuCtxSetCurrent(made(c_void_p, cuda.cuDevicePrimaryCtxRetain, 0))
kernel = made(c_void_p, cuda.cuModuleGetFunction, made(c_void_p, cuda.cuModuleLoadData, OCCUPY), b"occupy")
if set_rates := getattr(ctypes.CDLL("libcuda.so.1"), "simulated_cuda_set_rates", None):
    set_rates(ctypes.c_double(80e6), ctypes.c_double(1e9))


def on_device(size):
    return made(c_uint64, cuda.cuMemAlloc_v2, c_size_t(size))


def pinned(size):
    return made(c_void_p, cuda.cuMemHostAlloc, c_size_t(size), 0)


def new_stream():
    return made(c_void_p, cuda.cuStreamCreate, 1)


def launch(seconds, stream=None):
    values = c_uint(round(seconds * 1e8)), c_uint64()
    arguments = (c_void_p * 2)(*map(ctypes.addressof, values))
    cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, None)
