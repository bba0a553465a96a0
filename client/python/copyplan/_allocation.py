"""New arrays, of the framework that the caller works in."""

import contextlib
import ctypes
import math
import mmap
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, SupportsIndex

from . import _forks, _native
from ._errors import BadInputError
from ._frameworks import is_a, is_queue, optional_module
from ._view import View, dense_order

Shape = SupportsIndex | Sequence[int]

_HUGE_PAGE = 2 * 1024 * 1024


def host_array(shape: Shape, dtype: Any, allocate: Callable[[int], Any]) -> Any:
    """A tensor for a dtype of PyTorch's, else a NumPy array, else plain bytes, in what `allocate` returns."""
    lengths = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    if any(length < 0 for length in lengths):
        raise BadInputError(f"the shape {lengths} has a negative length")
    count = math.prod(lengths)
    if is_a(dtype, "torch", "dtype"):
        torch = sys.modules["torch"]
        nothing = torch.empty(0, dtype=dtype, device="cpu")
        tensor = torch.frombuffer(allocate(count * nothing.element_size()), dtype=dtype) if count else nothing
        return tensor.view(lengths)
    numpy = optional_module("numpy")
    if numpy is None:
        if dtype != "uint8":
            raise BadInputError(f"an array of {dtype} needs NumPy; without it there is only uint8")
        return memoryview(allocate(count)).cast("B").cast("B", lengths) if count else memoryview(bytearray())
    dtype = _numpy_dtype(dtype)
    size = count * dtype.itemsize
    return numpy.frombuffer(allocate(size), dtype).reshape(lengths) if size else numpy.empty(lengths, dtype)


def _numpy_dtype(name: Any) -> Any:
    lacking = isinstance(name, str) and name.startswith(("bfloat", "float8"))
    if lacking:
        optional_module("ml_dtypes")  # Importing it teaches NumPy their names.
    try:
        dtype = sys.modules["numpy"].dtype(name)
    except TypeError as error:
        remedy = ": give PyTorch's dtype, or install ml_dtypes" if lacking else ""
        raise BadInputError(f"NumPy has no dtype {name}{remedy}") from error
    if dtype.hasobject:
        raise BadInputError("the dtype holds Python objects, not bytes")
    return dtype


def cupy_dtype(dtype: Any, role: str) -> Any:
    """Returns NumPy's `dtype`. Which of the others CuPy takes depends on its version, so it is asked."""
    if dtype.isbuiltin == 1 and dtype.char in "?bBhHiIlLqQefdFD":
        return dtype
    try:
        sys.modules["cupy"].empty(0, dtype)
    except (TypeError, ValueError):
        raise BadInputError(f"{role} has dtype {dtype}, which this CuPy lacks") from None
    return dtype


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


def _dtype_for(source: Any, view: View) -> Any:
    if view.dtype is None:
        return "uint8"
    native = is_a(source, "torch", "Tensor") or is_a(getattr(source, "dtype", None), "numpy", "dtype")
    return source.dtype if native else view.dtype


def _in_order_of(view: View, empty: Callable[[tuple[int, ...]], Any]) -> Any:
    """An array whose axes lie as the view's do, so that one block is all there is to copy."""
    order = None if view.is_contiguous() else dense_order(view.shape, view.strides, view.itemsize)
    if order is None:
        return empty(view.shape)
    array = empty(tuple(view.shape[axis] for axis in order))
    back = sorted(range(len(order)), key=order.__getitem__)
    return array.permute(back) if is_a(array, "torch", "Tensor") else array.transpose(back)


def host_like(source: Any, view: View) -> Any:
    def empty(shape: tuple[int, ...]) -> Any:
        if view.nbytes < _HUGE_PAGE and is_tensor:
            return sys.modules["torch"].empty(shape, dtype=source.dtype, device="cpu")
        return host_array(shape, _dtype_for(source, view), fresh_memory)

    is_tensor = is_a(source, "torch", "Tensor")
    return _in_order_of(view, empty) if is_tensor or optional_module("numpy") else empty(view.shape)


def device_like(source: Any, view: View, stream: object, ordinal: int | None) -> Any:
    if is_queue(stream):
        _forks.check_opencl(stream)
        dtype = view.dtype if is_a(source, "torch", "Tensor") else _dtype_for(source, view)
        # PyOpenCL can read back no other orders than these.
        reverse = replace(view, shape=view.shape[::-1], strides=view.strides[::-1])
        order = "F" if reverse.is_contiguous() and not view.is_contiguous() else "C"
        return optional_module("pyopencl.array").empty(stream, view.shape, _numpy_dtype(dtype), order)
    if stream is not None:
        # The frameworks hand out memory that earlier work in their current stream may still be using.
        raise BadInputError(
            "a new CUDA array belongs to the current stream: make `stream` current, or give `out`"
        )
    _forks.check_cuda()
    if is_a(source, "torch", "Tensor"):
        torch = sys.modules["torch"]
        device = torch.device("cuda", ordinal)
        return _in_order_of(view, lambda shape: torch.empty(shape, dtype=source.dtype, device=device))
    cupy = optional_module("cupy")
    if cupy is None:
        raise BadInputError(
            "without `out`, an upload needs CuPy, a PyTorch source, or a PyOpenCL queue as `stream`"
        )
    with cupy.cuda.Device(ordinal):
        dtype = cupy_dtype(_numpy_dtype(_dtype_for(source, view)), "source")
        return _in_order_of(view, lambda shape: cupy.empty(shape, dtype))
