"""Keeps a forked child away from a GPU driver that its parent started, whose threads it does not have."""

import ctypes
import os
import sys
import threading
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Literal

from ._errors import Error

Api = Literal["cuda", "opencl"]

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, among the flags in /proc/self/stat.
# A live driver takes microseconds. Only a child that is about to fail waits this long, and only once.
_DRIVER_TIMEOUT_SECONDS = 3
_CL_QUEUE_CONTEXT, _CL_QUEUE_DEVICE = 0x1090, 0x1091

_IMPORTED_BY = os.getpid()
_started_by: dict[Api, int] = {}
_ANCESTOR = -1


def refusal() -> Error:
    return Error(
        "the GPU driver was started before a fork, and a child cannot use its parent's: "
        "start the process with multiprocessing's 'spawn', or fork before the first use of the GPU"
    )


def note_started(api: Api) -> None:
    _started_by.setdefault(api, os.getpid())


def check_cuda() -> None:
    """If neither we nor PyTorch saw it start, CUDA itself refuses a child at once."""
    starter = _started_by.get("cuda")
    if starter is None:
        in_bad_fork = getattr(sys.modules.get("torch.cuda"), "_is_in_bad_fork", None)
        if in_bad_fork is not None and in_bad_fork():
            raise refusal()
    elif starter != os.getpid():
        raise refusal()


def check_opencl(queue: Any) -> None:
    """OpenCL cannot say who started it, and in a child it takes commands that it will never run."""
    if "opencl" not in _started_by:
        inherited = _is_forked() and not _runs_commands(queue)
        _started_by.setdefault("opencl", _ANCESTOR if inherited else os.getpid())
    if _started_by["opencl"] != os.getpid():
        raise refusal()


def _is_forked() -> bool:
    if os.getpid() != _IMPORTED_BY:
        return True
    try:
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
    except OSError:
        return False
    return bool(int(flags) & _FORKED_WITHOUT_EXEC)


def _runs_commands(queue: Any) -> bool:
    """Any call of an inherited driver may block for ever, so another thread makes them, without the GIL."""
    # PyOpenCL's module leads to the loader that it uses.
    loader = ctypes.CDLL(sys.modules["pyopencl._cl"].__file__)
    handle, answers = ctypes.c_void_p(queue.int_ptr), SimpleQueue[bool]()
    threading.Thread(target=lambda: answers.put(_run_marker(loader, handle)), daemon=True).start()
    try:
        return answers.get(timeout=_DRIVER_TIMEOUT_SECONDS)
    except Empty:
        return False


def _run_marker(loader: ctypes.CDLL, queue: ctypes.c_void_p) -> bool:
    """In a new queue, since the caller's may be busy for long."""
    context, device, marker = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    for name, value in ((_CL_QUEUE_CONTEXT, context), (_CL_QUEUE_DEVICE, device)):
        size = ctypes.c_size_t(ctypes.sizeof(value))
        if loader.clGetCommandQueueInfo(queue, name, size, ctypes.byref(value), None):
            return False
    loader.clCreateCommandQueue.restype = ctypes.c_void_p
    idle = ctypes.c_void_p(loader.clCreateCommandQueue(context, device, ctypes.c_uint64(0), None))
    if not idle:
        return False
    error: int = loader.clEnqueueMarkerWithWaitList(idle, 0, None, ctypes.byref(marker))
    if not error:
        error = loader.clWaitForEvents(1, ctypes.byref(marker))
        loader.clReleaseEvent(marker)
    loader.clReleaseCommandQueue(idle)
    return not error
