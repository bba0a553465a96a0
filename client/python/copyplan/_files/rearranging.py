"""Arrays whose layout or byte order is not the file's. They pass through a dense copy on the host."""

from typing import Any

from .._adapters import view_of
from .._frameworks import required_module
from .._movers import Movers
from .._view import View, raw_array, raw_dtype
from .pieces import host_steps
from .progress import Progress
from .stored import Entry, StoredFile


def _exchange(movers: Movers, dense: Any, view: View, *, uploads: bool, exclusive: bool = False) -> None:
    """Between a NumPy array of plain elements and any array of its shape."""
    if view.side == "host":
        strided = raw_array(view.memory, view.shape, view.strides, view.itemsize)
        required_module("numpy").copyto(*((strided, dense) if uploads else (dense, strided)))
        return
    view = view.from_lowest_address()
    channel = movers.channel(view, None, uploads=uploads, exclusive=exclusive)
    channel.copy(view_of(dense, "a buffer"), view)
    channel.synchronize(view.offset)


def read(
    movers: Movers, file: StoredFile, entry: Entry, view: View, progress: Progress, exclusive: bool
) -> None:
    dense = required_module("numpy").empty(
        view.shape, raw_dtype(view.itemsize), "F" if entry.fortran_order else "C"
    )
    for memory, offset in host_steps(view_of(dense, "a buffer"), entry.offset, progress):
        file.fill(memory, offset)
    if entry.is_swapped:
        dense = dense.view(entry.dtype).astype(entry.native_dtype).view(dense.dtype)
    _exchange(movers, dense, view, uploads=True, exclusive=exclusive)


def dense_copy(movers: Movers, view: View, swap: Any) -> View:
    """On the host, in C order. `swap` is the array's dtype if its byte order is to be changed."""
    dense = required_module("numpy").empty(view.shape, raw_dtype(view.itemsize))
    _exchange(movers, dense, view, uploads=False)
    if swap is not None:
        dense.view(swap).byteswap(inplace=True)
    return view_of(dense, "a buffer")
