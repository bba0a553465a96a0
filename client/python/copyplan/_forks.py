"""Keeps a forked child away from a GPU driver that its parent started, whose threads it does not have."""

import os
import sys
import time
from pathlib import Path
from typing import Any, Literal

from ._errors import Error

Api = Literal["cuda", "opencl"]

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, among the flags in /proc/self/stat.
# A live driver takes microseconds. Only a child that is about to fail waits this long, and only once.
_PATIENCE_SECONDS = 3
_POLL_SECONDS = 0.001

_IMPORTED_BY = os.getpid()
_started_by: dict[Api, int] = {}
_ANCESTOR = -1
_abandoned: list[object] = []  # Releasing them might wait for the driver.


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
    cl = sys.modules["pyopencl"]
    try:
        idle = cl.CommandQueue(queue.context, queue.device)  # The caller's may be busy for long.
        marker = cl.enqueue_marker(idle)
        idle.flush()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while marker.command_execution_status != cl.command_execution_status.COMPLETE:
            if time.monotonic() > deadline:
                _abandoned.append((idle, marker))
                return False
            time.sleep(_POLL_SECONDS)
    except cl.Error:
        return False
    return True
