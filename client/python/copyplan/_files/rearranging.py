"""Arrays whose bytes lie otherwise than the file's. The host puts them in order, so no GPU memory is used."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from .._errors import BadInputError
from .._frameworks import optional_module
from .._layout import layout_of
from .._movers import Movers
from .._view import View
from .pieces import host_steps
from .progress import Progress
from .stored import Entry, StoredFile
from .views import view_of


def _numpy() -> Any:
    numpy = optional_module("numpy")
    if numpy is None:
        raise BadInputError("an array that is not contiguous needs NumPy")
    return numpy


def _plain_elements(view: View) -> str:
    return f"=u{view.itemsize}" if view.itemsize in (1, 2, 4, 8) else f"|V{view.itemsize}"


def _exchange(movers: Movers, dense: Any, view: View, *, uploads: bool) -> None:
    """Between a NumPy array of plain elements and any array of its shape."""
    if view.side == "host":
        interface = {"data": (view.memory, False), "shape": view.shape, "strides": view.strides, "version": 3}
        strided = _numpy().asarray(
            SimpleNamespace(__array_interface__={**interface, "typestr": dense.dtype.str})
        )
        _numpy().copyto(*((strided, dense) if uploads else (dense, strided)))
        return
    if view.side == "cuda":  # Offsets are unsigned, so they count from the lowest address.
        below = sum(-step * (n - 1) for n, step in zip(view.shape, view.strides, strict=True) if step < 0)
        view = replace(view, memory=view.memory - below, offset=below)
    channel = movers.channel(view, None, uploads=uploads)
    channel.copy(layout_of(view_of(dense, "a buffer"), view))
    channel.settle(view.offset)


def read(movers: Movers, file: StoredFile, entry: Entry, view: View, progress: Progress) -> None:
    dense = _numpy().empty(view.shape, _plain_elements(view), "F" if entry.fortran_order else "C")
    for memory, offset in host_steps(view_of(dense, "a buffer"), entry.offset, progress):
        file.fill(memory, offset)
    if not getattr(entry.dtype, "isnative", True):
        dense = dense.view(entry.dtype).astype(entry.dtype.newbyteorder("=")).view(dense.dtype)
    _exchange(movers, dense, view, uploads=True)


def dense_copy(movers: Movers, view: View, swap: Any) -> View:
    """On the host, in C order. `swap` is the array's dtype if its byte order is to be changed."""
    dense = _numpy().empty(view.shape, _plain_elements(view))
    _exchange(movers, dense, view, uploads=False)
    if swap is not None:
        dense.view(swap).byteswap(inplace=True)
    return view_of(dense, "a buffer")
