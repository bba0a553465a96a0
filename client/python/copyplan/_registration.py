"""The block within which a caller's array stays pinned."""

import contextlib
import io
from typing import Generic, TypeVar

from . import _native
from ._movers import Movers
from ._transfers import contiguous_view

T = TypeVar("T")


class Registration(io.IOBase, contextlib.ContextDecorator, Generic[T]):
    """IOBase's __exit__ is written in C, and calls `close`. An interrupt could skip one written in Python."""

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
