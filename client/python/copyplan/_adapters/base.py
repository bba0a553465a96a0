"""What every call asks of a framework. The defaults serve NumPy, and any array with a standard protocol."""

import contextlib
import ctypes
import enum
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .. import _native, _protocols
from .._errors import BadInputError
from .._frameworks import is_a, optional_module, required_module
from .._view import View, dense_order

Shape = tuple[int, ...]
# What `empty` takes, and then the array's size in bytes.
ArraySpec = tuple[Shape, Any, bool, int]


class Timing(enum.Enum):
    BLOCKING = enum.auto()  # After the work in the current stream.
    NON_BLOCKING = enum.auto()  # Without waiting for that work.
    PREFETCH = enum.auto()  # Concurrently with that work, unless it may have yet to write the source.
    AHEAD = enum.auto()  # Concurrently with that work, from a thread that may wait. The source is final.


class Adapter:
    """The class reads and orders a framework's arrays. An instance makes new ones on one of its devices.

    An instance is created in the thread that will use the arrays.
    """

    module = "numpy"
    # Each is a module and the name of a class in it.
    array_types: tuple[tuple[str, str], ...] = ()
    device_types: tuple[tuple[str, str], ...] = ()
    gpu: int | None = None  # The CUDA ordinal, if the library can write to the new arrays.
    upload_stream: Any = None  # Where `to` fills new arrays, if not in their own stream.

    def __init__(self, device: Any, timing: Timing) -> None:
        """`device` is the framework's own, a CUDA ordinal, or None for the current GPU."""
        self.device = device
        self.timing = timing

    @classmethod
    def owns_device(cls, device: Any) -> bool:
        return any(is_a(device, *kind) for kind in cls.device_types)

    @staticmethod
    def cuda_ordinal(device: Any) -> int | None:
        """Of one of the framework's own devices. None if that is no CUDA device."""
        return None

    @staticmethod
    def view(array: Any, role: str, stream: object) -> View:
        return _protocols.standard_view(array, role, stream)

    @staticmethod
    def materialized(array: Any) -> Any:
        """The array's values in a form that `view` accepts."""
        return array

    @staticmethod
    def as_numpy(array: Any) -> Any:
        return array

    @staticmethod
    def own_download(array: Any) -> Any:
        """The array as NumPy's, if the framework's own call is the better way. Else None."""
        return None

    @classmethod
    def is_on_gpu(cls, array: Any, ordinal: int) -> bool:
        view = cls.view(array, "an array", None)
        return not view.nbytes or ordinal_of(view) == ordinal

    @classmethod
    def plan_options(cls, array: Any) -> dict[str, object]:
        """What the array's place says about a copy of it."""
        if not hasattr(type(array), "__cuda_array_interface__"):
            return {}
        return {"direction": "d2h", "device": ordinal_of(cls.view(array, "the array", None))}

    @staticmethod
    def order_after(array: Any, stream: Any) -> bool:
        """Has the device make `stream` wait for the work on the array. False if the framework cannot."""
        return False

    @staticmethod
    def note_write(array: Any, queue: Any) -> None:
        """Tells the framework that the array has changed."""

    @staticmethod
    def host_array(shape: Shape, dtype: Any, allocate: Callable[[int], Any]) -> Any:
        """An array in the memory that `allocate` returns for a size. Without NumPy it is plain bytes."""
        numpy, count = optional_module("numpy"), math.prod(shape)
        if numpy is None:
            if dtype != "uint8":
                raise BadInputError(f"an array of {dtype} needs NumPy; without it there is only uint8")
            return (
                memoryview(allocate(count)).cast("B").cast("B", shape) if count else memoryview(bytearray())
            )
        dtype = numpy_dtype(dtype, "the array")
        size = count * dtype.itemsize
        return numpy.frombuffer(allocate(size), dtype).reshape(shape) if size else numpy.empty(shape, dtype)

    @staticmethod
    def permuted(array: Any, axes: Sequence[int]) -> Any:
        return array.transpose(axes)

    @classmethod
    def in_layout_of(cls, view: View, empty: Callable[[Shape], Any]) -> Any:
        """An array whose axes lie as the view's do, so that one block is all there is to copy."""
        order = None if view.is_contiguous() else dense_order(view.shape, view.strides, view.itemsize)
        if order is None:
            return empty(view.shape)
        array = empty(tuple(view.shape[axis] for axis in order))
        return cls.permuted(array, sorted(range(len(order)), key=order.__getitem__))

    def current(self) -> contextlib.AbstractContextManager[Any]:
        """Makes the device current. New arrays must be made within it."""
        return contextlib.nullcontext()

    def dtype(self, dtype: Any, role: str) -> Any:
        """The framework's dtype for a name or for one of NumPy's. `role` names the array in errors."""
        return numpy_dtype(dtype, role)

    def empty(self, shape: Shape, dtype: Any, fortran_order: bool = False) -> Any:
        """An array that the library can fill. If it is on the host, `own_upload` takes it to the device."""
        return required_module("numpy").empty(shape, dtype, "F" if fortran_order else "C")

    def empty_like(self, view: View, dtype: Any) -> Any:
        return self.in_layout_of(view, lambda shape: self.empty(shape, dtype))

    def empty_each(self, specs: Sequence[ArraySpec]) -> Iterator[Any]:
        return (self.empty(shape, dtype, fortran_order) for shape, dtype, fortran_order, _ in specs)

    def device_memory(self, array: Any) -> int | None:
        """The CUDA pointer or cl_mem of an array from `empty`. None if that is on the host."""
        return None

    def prefers_own_upload(self, host: Any) -> bool:
        return False

    def own_upload(self, hosts: list[Any]) -> list[Any]:
        """Moves host arrays to the device by the framework's own call."""
        return hosts

    def finish_uploads(self) -> None:
        """Follows the copies in `upload_stream`."""

    def adopt(self, array: Any, owner: type["Adapter"]) -> Any:
        """What `to` returns for a device array of `owner`'s. None if it must come by way of the host."""
        return array if self.gpu is not None and owner.is_on_gpu(array, self.gpu) else None

    def in_thread(self) -> contextlib.AbstractContextManager[Any]:
        """Gives the prefetching thread the device, stream and modes of the thread that made this."""
        return contextlib.nullcontext()

    def modes(self) -> object:
        """Those settings of the calling thread on which the result of an upload depends."""
        return None

    def begin_use(self, arrays: list[Any]) -> None:
        """Readies a prefetched batch for use in the calling thread."""

    def end_use(self) -> None:
        """Follows `begin_use` in the same thread, once the work on that batch has been queued."""


def ordinal_of(view: View) -> int:
    if view.ordinal is not None:
        return view.ordinal
    found = ctypes.c_int()
    _native.cuda_ordinal_of(view.memory, ctypes.byref(found))
    return found.value


def numpy_dtype(dtype: Any, role: str) -> Any:
    numpy = required_module("numpy")
    if isinstance(dtype, str) and dtype == "float4_e2m1fn_x2":
        dtype = "uint8"  # Only PyTorch has a dtype for pairs of them.
    is_extension = isinstance(dtype, str) and dtype.startswith(("bfloat", "float8"))
    if is_extension and not hasattr(optional_module("ml_dtypes"), dtype):  # The import teaches NumPy them.
        raise BadInputError(f"{role} has dtype {dtype}, which NumPy lacks: pip install -U ml_dtypes")
    try:
        known = numpy.dtype(dtype)
    except TypeError as error:
        raise BadInputError(f"NumPy has no dtype {dtype}") from error
    if known.hasobject:
        raise BadInputError("the dtype holds Python objects, not bytes")
    return known


def in_native_order(array: Any) -> Any:
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def narrowing(source: Any, result: Any) -> str | None:
    """JAX narrows 64-bit dtypes by default. If that has changed a value, this says so of the source."""
    if result.dtype == source.dtype:
        return None
    numpy = required_module("numpy")
    values = numpy.asarray(source)
    with numpy.errstate(over="ignore"):
        if numpy.array_equal(values.astype(result.dtype), values, equal_nan=True):
            return None
    return f"is {source.dtype}, and its values would change as {result.dtype}: turn on jax_enable_x64"
