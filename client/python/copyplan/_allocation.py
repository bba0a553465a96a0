"""New arrays for `upload`, `download`, `empty` and `pinned_empty`."""

import contextlib
import ctypes
import mmap
import operator
from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex

from . import _forks, _native
from ._adapters import Adapter, CuPyAdapter, Timing, TorchAdapter, adapter_for, adapter_of
from ._errors import BadInputError
from ._frameworks import is_a, is_queue, optional_module
from ._view import View

Shape = SupportsIndex | Sequence[int]

_HUGE_PAGE = 2 * 1024 * 1024


def host_array(shape: Shape, dtype: Any, allocate: Callable[[int], Any]) -> Any:
    """A tensor for a dtype of PyTorch's, else a NumPy array, else plain bytes, in what `allocate` returns."""
    lengths = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    if any(length < 0 for length in lengths):
        raise BadInputError(f"the shape {lengths} has a negative length")
    return (TorchAdapter if is_a(dtype, "torch", "dtype") else Adapter).host_array(lengths, dtype, allocate)


def memory_of(buffer: _native.Handle, size: int) -> Any:
    memory: Any = (ctypes.c_ubyte * size).from_address(_native.buffer_data(buffer))
    memory.owner = buffer
    return memory


def fresh_memory(size: int) -> Any:
    """Untouched huge pages: a download into small ones spends most of its time on page faults."""
    if size < _HUGE_PAGE:
        return bytearray(size)
    whole = -(-size // _HUGE_PAGE) * _HUGE_PAGE
    pages = mmap.mmap(-1, whole + _HUGE_PAGE, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with contextlib.suppress(OSError):  # The kernel may have none.
        pages.madvise(mmap.MADV_HUGEPAGE)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(pages)) % _HUGE_PAGE
    return memoryview(pages)[start : start + size]


def dtype_of(array: object, view: View) -> Any:
    """NumPy's own object where the array has one, else a name."""
    dtype = getattr(array, "dtype", None)
    return dtype if is_a(dtype, "numpy", "dtype") else view.dtype or "uint8"


def host_like(source: Any, view: View) -> Any:
    if adapter_of(source) is not TorchAdapter:
        adapter, dtype = Adapter, dtype_of(source, view)
        if optional_module("numpy") is None:
            return host_array(view.shape, dtype, fresh_memory)
    elif view.nbytes < _HUGE_PAGE:
        return adapter_for("cpu").empty_like(view, source.dtype)
    else:
        adapter, dtype = TorchAdapter, source.dtype
    return adapter.in_layout_of(view, lambda shape: adapter.host_array(shape, dtype, fresh_memory))


def device_like(source: Any, view: View, stream: object, ordinal: int | None) -> Any:
    if is_queue(stream):
        target = adapter_for(stream)
    elif stream is not None:
        # The frameworks hand out memory that earlier work in their current stream may still be using.
        raise BadInputError(
            "a new CUDA array belongs to the current stream: make `stream` current, or give `out`"
        )
    elif adapter_of(source) is TorchAdapter:
        target = adapter_for("cuda" if ordinal is None else f"cuda:{ordinal}")
    elif optional_module("cupy"):
        target = CuPyAdapter(ordinal, Timing.BLOCKING)
    else:
        _forks.check_cuda()
        raise BadInputError(
            "without `out`, an upload needs CuPy, a PyTorch source, or a PyOpenCL queue as `stream`"
        )
    with target.current():
        return target.empty_like(view, target.dtype(dtype_of(source, view), "source"))
