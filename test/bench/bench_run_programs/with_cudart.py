"""Uploads through each major version of the CUDA runtime, which the loader must be able to find.

PyPI has the older ones as nvidia-cuda-runtime-cu11 and nvidia-cuda-runtime-cu12.
"""

import ctypes

import numpy as np
from turns import GIB, Work, pattern, serve, vary

UP, DOWN = 1, 2


def uploads_through(library):
    runtime = ctypes.CDLL(library)
    runtime.cudaMemcpy.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    host, device = pattern(GIB), ctypes.c_void_p()
    assert runtime.cudaMalloc(ctypes.byref(device), ctypes.c_size_t(GIB)) == 0

    def step_upload():
        assert runtime.cudaMemcpy(device, host.ctypes.data, GIB, UP) == 0
        assert runtime.cudaDeviceSynchronize() == 0

    def read_back(_):
        back = np.empty_like(host)
        assert runtime.cudaMemcpy(back.ctypes.data, device, GIB, DOWN) == 0
        return [back]

    return Work(step_upload, read_back, lambda: vary(host))


def cudart_11():
    return uploads_through("libcudart.so.11.0")


def cudart_12():
    return uploads_through("libcudart.so.12")


def cudart_13():
    return uploads_through("libcudart.so.13")


serve(cudart_11, cudart_12, cudart_13)
