"""What the protocols leave unsaid about PyTorch, CuPy and PyOpenCL: above all, their streams.

None of them is imported to look at an array: if the caller holds one, its module is loaded already.
"""

import importlib
import operator
import sys
from typing import Any

from . import _forks, _protocols, _records, _tensors
from ._errors import BadInputError
from ._view import View


def optional_module(name: str) -> Any:
    try:
        # Even for a loaded module, importlib takes a lock whose clean-up swallows a KeyboardInterrupt.
        return sys.modules.get(name) or importlib.import_module(name)
    except ImportError:
        return None


def is_a(value: object, module: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def is_queue(value: object) -> bool:
    return is_a(value, "pyopencl", "CommandQueue")


def is_numba_device(value: object) -> bool:
    """Numba has several types for one, and they move between its versions. Some are behind a proxy."""
    return value.__class__.__module__.startswith("numba") and hasattr(value, "id")


def dtype_name(dtype: Any) -> str:
    if is_a(dtype, "torch", "dtype"):
        return str(dtype).removeprefix("torch.")
    numpy = sys.modules.get("numpy")
    if numpy is None:
        return str(dtype)
    try:
        known = numpy.dtype(dtype)
    except TypeError as error:
        raise BadInputError(f"dtype: {error}") from error
    if known.hasobject:
        raise BadInputError("the dtype holds Python objects, not bytes")
    # A record has no name, and only its size matters.
    return f"|V{known.itemsize}" if known.names or known.subdtype else str(known)


def cuda_stream(stream: Any) -> int:
    """The handle of a stream of PyTorch's, CuPy's or cuda.core's, or the handle itself."""
    if hasattr(stream, "cuda_stream"):
        stream = stream.cuda_stream
    elif hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    elif hasattr(stream, "ptr"):
        stream = stream.ptr
    if not hasattr(stream, "__index__") or operator.index(stream) < 0:
        raise BadInputError(f"stream is {stream!r}, not a CUDA stream")
    handle = operator.index(stream)
    return 0 if handle == _protocols.LEGACY_STREAM else handle


def view_of(array: Any, role: str, stream: object = None) -> View:
    """`role` names the argument in errors. `stream` is the one that the caller gave, if any."""
    if is_a(array, "torch", "Tensor"):
        return _tensors.tensor_view(array, role)
    if is_a(array, "cupy", "ndarray"):
        return _cupy_view(array, role)
    if is_a(array, "pyopencl.array", "Array"):
        return _opencl_array_view(array, role)
    if is_a(array, "pyopencl", "MemoryObjectHolder"):
        return View("opencl", _cl_mem(array, role), (array.size,), (1,), 1, None, array)
    return _standard_view(array, role, stream)


def _standard_view(array: Any, role: str, stream: object) -> View:
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is not None:
        _forks.check_cuda()
        # Without a stream in the interface, only DLPack can order the copy after the producer's work.
        if interface.get("stream") is None and hasattr(array, "__dlpack__"):
            view = _protocols.from_dlpack(array, None if stream is None else cuda_stream(stream), role)
            view.unwritable = _protocols.READ_ONLY if interface["data"][1] else view.unwritable
            return view
        return _protocols.from_interface(array, interface, "cuda", role)
    interface = getattr(array, "__array_interface__", None)
    if interface is not None and isinstance(interface.get("data"), tuple):
        return _protocols.from_interface(array, interface, "host", role)
    try:
        memory = memoryview(array)
    except (TypeError, BufferError):
        if not hasattr(array, "__dlpack__"):
            raise BadInputError(
                f"{role} is a {type(array).__name__}, which offers no buffer, array interface or DLPack"
            ) from None
        return _protocols.from_dlpack(
            array, None if stream is None or is_queue(stream) else cuda_stream(stream), role
        )
    return _protocols.from_buffer(memory, role)


def _cupy_view(array: Any, role: str) -> View:
    _forks.check_cuda()
    with array.device:  # CuPy reports the current stream of the current device, not of the array's.
        view = _protocols.from_interface(array, array.__cuda_array_interface__, "cuda", role)
        stream = sys.modules["cupy"].cuda.get_current_stream()
    view.owner = (array.data, stream)  # CuPy destroys a stream with its last reference.
    view.array, view.stream, view.ordinal = array, stream.ptr, array.device.id
    return view


def _cl_mem(memory: Any, role: str) -> int:
    if not is_a(memory, "pyopencl", "MemoryObjectHolder") or is_a(memory, "pyopencl", "Image"):
        raise BadInputError(f"{role} lives in a {type(memory).__name__}, not in an OpenCL buffer")
    return int(memory.int_ptr)


def _opencl_array_view(array: Any, role: str) -> View:
    return View(
        "opencl",
        _cl_mem(array.base_data, role) if array.size else 0,
        tuple(map(int, array.shape)),
        tuple(map(int, array.strides)),
        array.dtype.itemsize,
        _opencl_dtype(array.dtype),
        (array.base_data, array.queue),
        offset=int(array.offset),
        stream=array.queue,
        array=array,
        spans=_records.own_spans(array),
    )


def _opencl_dtype(dtype: Any) -> str:
    return f"big-endian {dtype.name}" if dtype.byteorder == ">" and dtype.kind in "iufc" else str(dtype)


def follow_own_stream(view: View, stream: int) -> bool:
    """Has the device make `stream` wait for the array's own. False if its framework cannot arrange that."""
    if is_a(view.array, "torch", "Tensor"):
        return _tensors.follow_current_stream(view.array, stream)
    if not is_a(view.array, "cupy", "ndarray"):
        return False
    cuda = sys.modules["cupy"].cuda
    with view.array.device:
        current = cuda.get_current_stream()
        if current.ptr and current.is_capturing():
            return False
        event = current.record()
        cuda.runtime.streamWaitEvent(stream, event.ptr)
    return True


def follow_events(view: View, queue: Any) -> None:
    """A PyOpenCL array lists the unfinished work on it, which may be in other queues."""
    if is_a(view.array, "pyopencl.array", "Array") and (events := list(view.array.events)):
        for event in events:
            other = event.command_queue
            if other is not None and other != queue:
                other.flush()  # Or its work might never start.
        sys.modules["pyopencl"].enqueue_barrier(queue, wait_for=events)


def after_write(view: View, queue: Any) -> None:
    """Tells the array's framework that it has changed."""
    if is_a(view.array, "pyopencl.array", "Array"):
        view.array.add_event(sys.modules["pyopencl"].enqueue_marker(queue))
        queue.flush()  # Another queue may wait for that event.
    elif is_a(view.array, "torch", "Tensor"):
        _tensors.note_write(view.array)
