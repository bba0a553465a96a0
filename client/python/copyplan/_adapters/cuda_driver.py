"""The calls of CUDA's driver for which no framework has a function. CUDA must have started."""

import ctypes
import functools

_MEMORY_TYPE = 2  # CU_POINTER_ATTRIBUTE_MEMORY_TYPE
_RELAXED_CAPTURE = 2  # CU_STREAM_CAPTURE_MODE_RELAXED


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def is_pageable(address: int) -> bool:
    """Whether host memory is neither pinned nor managed, so that no work in a stream can be writing it."""
    asked, kind = ctypes.c_int(_MEMORY_TYPE), ctypes.c_uint()
    answer = ctypes.pointer(kind)
    error = _driver().cuPointerGetAttributes(
        1, ctypes.byref(asked), ctypes.byref(answer), ctypes.c_uint64(address)
    )
    return not error and not kind.value


def relax_capture_mode() -> None:
    """Allocating in this thread would otherwise ruin a graph that another thread captures."""
    _driver().cuThreadExchangeStreamCaptureMode(ctypes.byref(ctypes.c_int(_RELAXED_CAPTURE)))
