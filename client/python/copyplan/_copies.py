"""Makes copies through the library's blocks, arrays and pieces, and keeps their outcomes."""

import array
import ctypes
import itertools
import os
import threading
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Generic, TypeVar

from . import _forks, _native
from ._frameworks import untraced
from ._layout import as_block
from ._view import View

T = TypeVar("T")

# Bounds the list's memory.
_MOST_PIECES_PER_CALL = 65536


@dataclass(frozen=True)
class Outcome:
    """How a copy was made. `fallback` is set if a plan might have done better, and `reason` says why."""

    strategy: str
    threads: int
    chunk_bytes: int
    fallback: str | None
    reason: str


def _outcome_from(raw: _native.Outcome, mover: _native.Handle | None) -> Outcome:
    fallback = _native.text(_native.fallback_name(raw.fallback)) if raw.fallback else None
    reason = "" if mover is None else _native.text(_native.mover_explain(mover, raw.fallback))
    return Outcome(_native.text(raw.strategy), raw.threads, raw.chunk_bytes, fallback, reason)


_latest = threading.local()


def last_outcome() -> Outcome | None:
    """How this thread's latest blocking copy was made. Empty arrays make no copy."""
    if not hasattr(_latest, "copy"):
        return None
    raw, mover = _latest.copy
    return _outcome_from(raw, mover())


def was_staged() -> bool:
    """Whether this thread's latest blocking copy went through the ring."""
    return hasattr(_latest, "copy") and _latest.copy[0].strategy == b"pageable/staged"


class Ticket(Generic[T]):
    """An asynchronous copy. It keeps both arrays' memory until it is done.

    Leaving its `with` block, or dropping it, waits.
    """

    def __init__(self, copy: tuple[_native.Handle, _native.Handle] | None, out: T) -> None:
        self._copy = copy  # The library's ticket and its mover, unless the arrays are empty.
        self._out = out
        self._finished: _native.Outcome | None = None
        self._lock = threading.Lock()
        self._process = os.getpid()

    @untraced
    def done(self) -> bool:
        if self._copy is None:
            return True
        self._refuse_child()
        taken: list[bool] = []
        try:
            # In one call, so that no interrupt comes between taking the lock and noting it.
            taken.extend(map(self._lock.acquire, [False]))
            if taken == [True] and self._finished is None:  # Without the lock, another thread is waiting.
                done = ctypes.c_int()
                _native.ticket_poll(self._copy[0], ctypes.byref(done))
                if done.value:
                    self._finish(self._copy[0])
            return self._finished is not None
        finally:
            if taken == [True]:
                self._lock.release()

    @untraced
    def wait(self) -> T:
        """Returns the destination."""
        if self._copy is not None:
            self._wait(self._copy[0])
        return self._out

    @untraced
    def outcome(self) -> Outcome | None:
        """Waits too. Empty arrays make no copy, and have none."""
        if self._copy is None:
            return None
        ticket, mover = self._copy
        return _outcome_from(self._wait(ticket), mover)

    def _wait(self, ticket: _native.Handle) -> _native.Outcome:
        self._refuse_child()
        with self._lock:
            return self._finish(ticket)

    def _finish(self, ticket: _native.Handle) -> _native.Outcome:
        if self._finished is None:
            outcome = _native.Outcome()
            _native.ticket_wait(ticket, ctypes.byref(outcome))
            self._finished = outcome
        ticket.free()  # An offloaded tensor's memory should not have to wait for the ticket to go.
        return self._finished

    def _refuse_child(self) -> None:
        """Comes before the lock, which a thread of the parent may have held at the fork."""
        if self._process != os.getpid():
            raise _forks.refusal()

    def __enter__(self) -> "Ticket[T]":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.wait()


@dataclass(slots=True)
class Channel:
    """One direction between the host and one allocation on a device."""

    mover: _native.Handle
    memory: int
    stream: int
    uploads: bool
    queue: Any = None  # PyOpenCL's object for the stream.
    seen_by_array: bool = True  # Whether the device array's later work is sure to come after the copy.

    def copy(self, host: View, device: View) -> None:
        """For two matched arrays that are not empty. It is one operation of the stream."""
        mask = (device if self.uploads else host).mask
        if mask is None and (block := as_block(host, device)):
            address, offset, size = block
            self._call(
                _native.upload if self.uploads else _native.download, *self._ends(address, offset), size
            )
            return
        axes = array.array("q", itertools.chain(*zip(host.shape, host.strides, device.strides, strict=True)))
        layout = _native.Array(host.itemsize, axes.buffer_info()[0], len(host.shape), mask)
        function = _native.upload_array if self.uploads else _native.download_array
        self._call(function, *self._ends(host.memory, device.offset), ctypes.byref(layout))

    def start(self, host: int, offset: int, size: int, uses: object) -> _native.Handle:
        create = _native.upload_async if self.uploads else _native.download_async
        ends = self._ends(host, offset)
        return _native.Handle(create, _native.ticket_free, self.mover, *ends, size, self.stream, uses=uses)

    def pieces(self, pieces: Iterable[tuple[int, int, int]]) -> None:
        """Each is a host address, a device offset and a size."""
        function = _native.upload_pieces if self.uploads else _native.download_pieces
        members = itertools.chain.from_iterable(pieces)
        while table := array.array("Q", itertools.islice(members, 3 * _MOST_PIECES_PER_CALL)):
            self._call(function, self.memory, table.buffer_info()[0], len(table) // 3)

    def synchronize(self, offset: int) -> None:
        """Returns once all that is in the stream has run."""
        if self.queue is not None:
            self.queue.finish()
            return
        byte = ctypes.c_char()  # A download must wait for it.
        _native.download(self.mover, ctypes.byref(byte), self.memory, offset, 1, self.stream, None)

    def _ends(self, host: int, offset: int) -> tuple[int, int, int]:
        return (self.memory, offset, host) if self.uploads else (host, self.memory, offset)

    def _call(self, function: Any, *arguments: object) -> None:
        _copy(function, self.mover, arguments, self.stream)


def copy_blocks(mover: _native.Handle, table: list[int], stream: int, uploads: bool) -> None:
    """Each block is a host address, a device's memory, an offset in that and a size. All arrive."""
    blocks = array.array("Q", table)
    function = _native.upload_blocks if uploads else _native.download_blocks
    _copy(function, mover, (blocks.buffer_info()[0], len(blocks) // 4), stream)


def queue_uploads(mover: _native.Handle, table: list[int], stream: int) -> None:
    """Takes the table of `copy_blocks`. The sources have been read on return, and the stream sends them."""
    for start in range(0, len(table), 4):
        host, memory, offset, size = table[start : start + 4]
        _copy(_native.upload_nowait, mover, (memory, offset, host, size), stream)


def _copy(function: Any, mover: _native.Handle, arguments: tuple[object, ...], stream: int) -> None:
    outcome = _native.new_outcome()
    function(mover, *arguments, stream, ctypes.byref(outcome))
    note_outcome(outcome, mover)


def note_outcome(outcome: _native.Outcome, mover: _native.Handle) -> None:
    _latest.copy = (outcome, weakref.ref(mover))  # Weak, or a closed client would keep its ring.
