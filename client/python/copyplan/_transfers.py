"""Copies between arrays, from checking them to telling their frameworks."""

import contextlib
import io
import itertools
import operator
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from . import _allocation, _native
from ._adapters import cuda_ordinal, note_write, ordinal_of, view_of
from ._copies import Channel, Ticket, copy_blocks, was_staged
from ._errors import BadInputError
from ._frameworks import is_queue
from ._handle import Handle
from ._layout import as_block, check_writable, matched
from ._movers import Movers
from ._view import View

T = TypeVar("T")


def view_on(on_host: bool, array: object, role: str, stream: object = None) -> View:
    view = view_of(array, role, stream)
    if (view.side == "host") != on_host:
        found, wanted = ("a device", "the host") if on_host else ("the host", "a device")
        raise BadInputError(f"{role} is on {found}, and must be on {wanted}")
    return view.from_lowest_address()


def contiguous_view(on_host: bool, array: object, role: str, stream: object = None) -> View:
    view = view_on(on_host, array, role, stream)
    if not view.is_contiguous():
        raise BadInputError(f"{role} is not C-contiguous (shape {view.shape}, strides {view.strides})")
    return view


class Registration(io.IOBase, contextlib.ContextDecorator, Generic[T]):
    """Keeps a caller's array pinned within a `with` block.

    IOBase's __exit__ is written in C, and calls `close`. An interrupt could skip one written in Python.
    """

    def __init__(self, movers: Movers, array: T, device: object) -> None:
        self._movers = movers
        self._array = array
        self._device = device

    def __enter__(self) -> T:  # type: ignore[override]
        view = contiguous_view(True, self._array, "array")
        if view.nbytes:
            mover = self._movers.for_device(self._device)
            self._buffer = _native.Handle(
                _native.buffer_register, _native.buffer_free, mover, view.memory, view.nbytes, uses=view.owner
            )
            # No call may follow, since Python looks for signals around each.
            self.close = self._buffer.free  # type: ignore[method-assign]
        return self._array


class ArrayCopy:
    """Two arrays that have been checked against each other. A missing `out` is made."""

    def __init__(
        self,
        source: object,
        out: Any,
        stream: object,
        *,
        uploads: bool,
        device: object = None,
        exclusive: bool = False,
    ) -> None:
        """`exclusive` says that no other thread knows the device array."""
        if is_queue(device) and stream is None:
            stream = device
        ordinal = None if device is None or is_queue(device) else cuda_ordinal(device)
        source_view = view_on(uploads, source, "source", stream)
        is_new = out is None
        if out is None and uploads:
            out = _allocation.device_like(source, source_view, stream, ordinal)
        elif out is None:
            out = _allocation.host_like(source, source_view)
        source_view, self._out_view = matched(source_view, view_on(not uploads, out, "out", stream))
        if is_new:
            self._out_view.mask = None  # Nothing lies in its gaps.
        self._host, self._device = (source_view, self._out_view) if uploads else (self._out_view, source_view)
        if device is not None and not _is_on(self._device, ordinal):
            raise BadInputError(f"out is not on the device {device!r}")
        self.out = out
        self._stream = stream
        self._uploads = uploads
        self._exclusive = exclusive or (is_new and uploads)

    def _channel(self, movers: Movers) -> Channel:
        return movers.channel(self._device, self._stream, uploads=self._uploads, exclusive=self._exclusive)

    def run(self, movers: Movers) -> Any:
        if self._host.nbytes:
            channel = self._channel(movers)
            channel.copy(self._host, self._device)
            _finish(channel, self._device)
            note_write(self._out_view, channel.queue)
        return self.out

    def add_to(self, jobs: "_Jobs", movers: Movers) -> None:
        """Makes the copy now unless it is one block."""
        block = as_block(self._host, self._device) if self._host.nbytes else None
        if block is None or self._out_view.mask is not None:
            self.run(movers)
            return
        address, offset, size = block
        channel = self._channel(movers)
        table = jobs.setdefault((channel.mover, channel.stream, self._uploads), [])
        table += (address, channel.memory, offset, size)

    def start(self, movers: Movers) -> Ticket[Any]:
        _refuse_gaps(self._out_view, "out")
        if not self._host.nbytes:
            return Ticket(None, self.out)
        block = as_block(self._host, self._device)
        if block is None:
            raise BadInputError(
                "an asynchronous copy needs contiguous arrays in the same order, "
                f"not strides {self._host.strides} on the host and {self._device.strides} on the device"
            )
        channel = self._channel(movers)
        handle = channel.start(*block, uses=(self._host.owner, self._device.owner, self._stream))
        if self._stream is None:  # A caller who names a stream knows to wait for it, or for the ticket.
            _finish(channel, self._device)
        note_write(self._out_view, channel.queue)
        return Ticket((handle, channel.mover), self.out)


_Jobs = dict[tuple[Handle, int, bool], list[int]]  # For a mover, a stream and a direction, its blocks.


def copy_together(movers: Movers, copies: list[ArrayCopy]) -> None:
    """One job for each stream. The destinations must be new, since no framework is told of the writes."""
    jobs: _Jobs = {}
    for copy in copies:
        copy.add_to(jobs, movers)
    for (mover, stream, uploads), table in jobs.items():
        copy_blocks(mover, table, stream, uploads)


def _is_on(view: View, ordinal: int | None) -> bool:
    """No ordinal stands for OpenCL, whose driver checks the rest."""
    if ordinal is None:
        return view.side == "opencl"
    return view.side == "cuda" and (not view.nbytes or ordinal_of(view) == ordinal)


def _finish(channel: Channel, device: View) -> None:
    """An upload must have arrived whole if its array may next be used, or freed, in another stream.

    So must a staged one, whose end the library may leave in the stream: PyTorch's own copy leaves none.
    """
    if channel.uploads and (not channel.seen_by_array or was_staged()):
        channel.synchronize(device.offset)


def _refuse_gaps(view: View, role: str) -> None:
    if view.mask is not None and view.nbytes:
        raise BadInputError(
            f"{role} has gaps between its fields, which this copy would overwrite: use upload or download"
        )


def copy_pieces(
    movers: Movers,
    arrays: Iterable[object],
    whole: object,
    offsets: Iterable[int] | None,
    stream: object,
    *,
    uploads: bool,
) -> None:
    list_role, whole_role = ("sources", "out") if uploads else ("outs", "source")
    device = contiguous_view(False, whole, whole_role, stream)
    hosts = [contiguous_view(True, array, f"{list_role}[{i}]") for i, array in enumerate(arrays)]
    sizes = [host.nbytes for host in hosts]
    starts = (
        list(itertools.accumulate(sizes, initial=0))[:-1]
        if offsets is None
        else list(map(operator.index, offsets))
    )
    if len(starts) != len(hosts):
        raise BadInputError(f"there are {len(hosts)} {list_role} and {len(starts)} offsets")
    for i, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        if not 0 <= start <= device.nbytes - size:
            raise BadInputError(
                f"{list_role}[{i}], {size:,} bytes at offset {start:,}, "
                f"lies outside the {device.nbytes:,} bytes of {whole_role}"
            )

    written = {whole_role: device} if uploads else {f"{list_role}[{i}]": host for i, host in enumerate(hosts)}
    for role, view in written.items():
        check_writable(view, role)
        _refuse_gaps(view, role)
    _refuse_overlap(starts if uploads else [host.memory for host in hosts], sizes, list_role)
    if not any(sizes):
        return
    channel = movers.channel(device, stream, uploads=uploads)
    channel.pieces(
        (host.memory, device.offset + start, host.nbytes) for host, start in zip(hosts, starts, strict=True)
    )
    _finish(channel, device)
    for view in written.values():
        note_write(view, channel.queue)


def _refuse_overlap(starts: list[int], sizes: list[int], role: str) -> None:
    order = sorted((i for i, size in enumerate(sizes) if size), key=starts.__getitem__)
    for first, second in itertools.pairwise(order):
        if starts[first] + sizes[first] > starts[second]:
            raise BadInputError(f"{role}[{first}] and {role}[{second}] have destinations that overlap")
