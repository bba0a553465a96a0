"""A client's movers, one per device, and the way from an array or a `device` argument to the right one."""

import collections
import contextlib
import ctypes
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from . import _forks, _native
from ._adapters import adapter_of, cuda_ordinal, ordinal_of
from ._copies import Channel
from ._errors import BadInputError, Error
from ._frameworks import is_a, is_queue
from ._protocols import cuda_stream
from ._view import View

# PyTorch's own calls for this many small tensors take about as long as setting up the ring and the kernels.
_BLOCKS_THAT_REPAY_SET_UP = 1500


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
        # A mover's shared and exclusive handles, and what its key points to.
        self._made: dict[tuple[int, ...], tuple[list[_native.Handle], object]] = {}
        self._small_blocks: collections.Counter[int] = collections.Counter()

    def clear(self) -> None:
        self._made.clear()
        self._small_blocks.clear()

    def cuda(self, ordinal: int, exclusive: bool = False) -> _native.Handle:
        _forks.check_cuda()
        made = self._made.get((ordinal,))
        return self.for_device(ordinal, exclusive) if made is None else made[0][exclusive]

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

    def for_device(self, device: Any, exclusive: bool = False) -> _native.Handle:
        """An `exclusive` mover is for new device arrays, which no other thread can know yet."""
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
            second = _native.Handle(_native.mover_create_exclusive, _native.mover_free, mover)
            made = self._made.setdefault(key, ([mover, second], context))
        return made[0][exclusive]

    def channel(self, device: View, stream: Any, *, uploads: bool, exclusive: bool = False) -> Channel:
        """Makes the stream wait for the work on the array."""
        stream = device.stream if stream is None else stream
        if device.side == "opencl":
            return self._opencl_channel(device, stream, uploads, exclusive)
        return self._cuda_channel(device, stream, uploads, exclusive)

    def _opencl_channel(self, device: View, queue: Any, uploads: bool, exclusive: bool) -> Channel:
        if not is_queue(queue):
            raise BadInputError(
                "an OpenCL buffer, or an array with no queue, needs a pyopencl.CommandQueue as `stream`"
            )
        channel = Channel(self.for_device(queue, exclusive), device.memory, queue.int_ptr, uploads, queue)
        adapter_of(device.array).order_after(device.array, queue)
        return channel

    def _cuda_channel(self, device: View, stream: Any, uploads: bool, exclusive: bool) -> Channel:
        handle = 0 if stream is None else cuda_stream(stream)
        channel = Channel(self.cuda(ordinal_of(device), exclusive), device.memory, handle, uploads)
        own = None if device.stream is None else cuda_stream(device.stream)
        channel.seen_by_array = own == handle
        if (
            own is not None
            and own != handle
            and not adapter_of(device.array).order_after(device.array, handle)
        ):
            replace(channel, stream=own).synchronize(device.offset)
        return channel
