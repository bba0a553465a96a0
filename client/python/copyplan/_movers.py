"""A client's movers, one per device, and the way from an array or a `device` argument to the right one."""

import collections
import contextlib
import ctypes
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from . import _forks, _frameworks, _native
from ._copies import Channel
from ._errors import BadInputError, Error
from ._frameworks import is_a, is_numba_device, is_queue
from ._view import View

# PyTorch's own calls for this many small tensors take about as long as setting up the ring and the kernels.
_BLOCKS_THAT_REPAY_SET_UP = 1500


def cuda_ordinal(device: Any) -> int:
    """Takes an ordinal, text such as "cuda:1", a framework's device, or None for the current one."""
    if isinstance(device, str) and (named := re.fullmatch("cuda(?::([0-9]{1,9}))?", device)):
        return cuda_ordinal(None) if named[1] is None else int(named[1])
    if is_a(device, "cupy.cuda", "Device") or is_numba_device(device):
        return int(device.id)
    if is_a(device, "jax", "Device") and device.platform == "gpu":
        return int(device.local_hardware_id)
    if is_a(device, "torch", "device") and device.type == "cuda":
        return int(sys.modules["torch"].cuda.current_device() if device.index is None else device.index)
    if isinstance(device, int) and 0 <= device < 2**31:
        return device
    if device is not None:
        raise BadInputError(
            f"device is {device!r}, not a CUDA ordinal or name, a framework's CUDA device or a PyOpenCL queue"
        )
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch is not None and torch.cuda.is_initialized():
        return int(torch.cuda.current_device())
    return int(cupy.cuda.runtime.getDevice()) if cupy is not None and cupy.cuda.is_available() else 0


def ordinal_of(view: View) -> int:
    if view.ordinal is not None:
        return view.ordinal
    found = ctypes.c_int()
    _native.cuda_ordinal_of(view.memory, ctypes.byref(found))
    return found.value


def selector_of(device: Any) -> str | None:
    """Text is a selector already. Anything else is one of this process's own devices."""
    if device is None or isinstance(device, str):
        return device
    identifier = ctypes.create_string_buffer(_native.DEVICE_ID_SIZE)
    if is_queue(device) or is_a(device, "pyopencl", "Device"):
        _native.opencl_device_id((device.device if is_queue(device) else device).int_ptr, identifier)
    else:
        _native.cuda_device_id(cuda_ordinal(device), identifier)
    return _native.text(identifier.value)


class Movers:
    def __init__(self, client: Callable[[], _native.Handle]) -> None:
        self._client = client
        # Beside each is what its key points to.
        self._made: dict[tuple[int, ...], tuple[_native.Handle, object]] = {}
        self._small_blocks: collections.Counter[int] = collections.Counter()

    def clear(self) -> None:
        self._made.clear()
        self._small_blocks.clear()

    def cuda(self, ordinal: int) -> _native.Handle:
        _forks.check_cuda()
        made = self._made.get((ordinal,))
        return self.for_device(ordinal) if made is None else made[0]

    def count_small_blocks(self, ordinal: int, count: int) -> None:
        """For a caller that has just waited for its stream.

        The library puts off loading its kernels for long, since that waits for every running one. So does the
        first use of each of PyTorch's operations, so its programs need no such care.
        """
        before = self._small_blocks[ordinal]
        self._small_blocks[ordinal] = before + count
        if before < _BLOCKS_THAT_REPAY_SET_UP <= before + count:
            with contextlib.suppress(Error):  # Later copies go without, and give the reason.
                _native.mover_prepare(self.cuda(ordinal))

    def for_device(self, device: Any) -> _native.Handle:
        context = None
        if not is_queue(device):
            _forks.check_cuda()
            create, argument = _native.mover_create_cuda, cuda_ordinal(device)
            key: tuple[int, ...] = (argument,)
        else:
            _forks.check_opencl(device)
            context = device.context
            create, argument = _native.mover_create_for_queue, device.int_ptr
            key = (context.int_ptr, device.device.int_ptr)
        made = self._made.get(key)
        if made is None:
            # A thread that loses a race here drops its mover. A lock could be left held by a fork.
            mover = _native.Handle(create, _native.mover_free, self._client(), argument)
            _forks.note_started("cuda" if context is None else "opencl")
            made = self._made.setdefault(key, (mover, context))
        return made[0]

    def channel(self, device: View, stream: Any, *, uploads: bool) -> Channel:
        """Makes the stream wait for the work on the array."""
        stream = device.stream if stream is None else stream
        if device.side == "opencl":
            return self._opencl_channel(device, stream, uploads)
        return self._cuda_channel(device, stream, uploads)

    def _opencl_channel(self, device: View, queue: Any, uploads: bool) -> Channel:
        if not is_queue(queue):
            raise BadInputError(
                "an OpenCL buffer, or an array with no queue, needs a pyopencl.CommandQueue as `stream`"
            )
        channel = Channel(self.for_device(queue), device.memory, queue.int_ptr, uploads, queue)
        _frameworks.follow_events(device, queue)
        return channel

    def _cuda_channel(self, device: View, stream: Any, uploads: bool) -> Channel:
        handle = 0 if stream is None else _frameworks.cuda_stream(stream)
        channel = Channel(self.cuda(ordinal_of(device)), device.memory, handle, uploads)
        own = None if device.stream is None else _frameworks.cuda_stream(device.stream)
        channel.seen_by_array = own == handle
        if own is not None and own != handle and not _frameworks.follow_own_stream(device, handle):
            replace(channel, stream=own).settle(device.offset)
        return channel
