"""Views through the standard protocols: the array interfaces, buffers and DLPack."""

import ctypes
import operator
from collections.abc import Mapping
from ctypes import (
    POINTER,
    c_char_p,
    c_int,
    c_int32,
    c_int64,
    c_ssize_t,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
    py_object,
)
from typing import Any, Literal

from . import _forks, _records
from ._errors import BadInputError
from ._frameworks import is_queue
from ._view import View, dense_strides

READ_ONLY = "is read-only"
_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}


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
    return 0 if handle == LEGACY_STREAM else handle


def standard_view(array: Any, role: str, stream: object) -> View:
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is not None:
        _forks.check_cuda()
        # Without a stream in the interface, only DLPack can order the copy after the producer's work.
        if interface.get("stream") is None and hasattr(array, "__dlpack__"):
            view = from_dlpack(array, None if stream is None else cuda_stream(stream), role)
            view.unwritable = READ_ONLY if interface["data"][1] else view.unwritable
            return view
        return from_interface(array, interface, "cuda", role)
    interface = getattr(array, "__array_interface__", None)
    if interface is not None and isinstance(interface.get("data"), tuple):
        return from_interface(array, interface, "host", role)
    try:
        memory = memoryview(array)
    except (TypeError, BufferError):
        if not hasattr(array, "__dlpack__"):
            raise BadInputError(
                f"{role} is a {type(array).__name__}, which offers no buffer, array interface or DLPack"
            ) from None
        return from_dlpack(array, None if stream is None or is_queue(stream) else cuda_stream(stream), role)
    return from_buffer(memory, role)


def _number_name(kind: str, itemsize: int, big_endian: bool) -> str:
    name = "bool" if kind == "b" else f"{_KINDS[kind]}{8 * itemsize}"
    return f"big-endian {name}" if big_endian and itemsize > 1 else name


def from_interface(
    array: Any, interface: Mapping[str, Any], side: Literal["host", "cuda"], role: str
) -> View:
    """Reads __array_interface__ or __cuda_array_interface__."""
    typestr, dtype = interface["typestr"], getattr(array, "dtype", None)
    kind = typestr[1]
    if kind not in "biufcmMSUV" or getattr(dtype, "hasobject", False):
        raise BadInputError(f"{role} holds Python objects, not bytes")
    if interface.get("mask") is not None or hasattr(array, "recordmask"):
        raise BadInputError(f"{role} is masked, and the mask would be lost")
    itemsize = int(typestr[2:].partition("[")[0]) * (4 if kind == "U" else 1)
    shape = tuple(map(int, interface["shape"]))
    address, read_only = interface["data"]
    view = View(
        side,
        int(address or 0),
        shape,
        tuple(map(int, interface.get("strides") or dense_strides(shape, itemsize))),
        itemsize,
        # bfloat16, float8_e5m2 and their like have a name only in the dtype.
        _number_name(kind, itemsize, typestr[0] == ">")
        if kind in "biufc" and (kind, itemsize) != ("f", 1)
        else str(typestr if dtype is None else dtype),
        owner=(array, interface),
        # A NumPy scalar describes a temporary copy of itself, under __ref.
        unwritable=READ_ONLY if read_only or "__ref" in interface else "",
        stream=interface.get("stream"),
    )
    if kind == "V" and dtype is not None:
        view.mask = _records.own_bytes(array)
    elif kind == "V" and _has_gaps(interface.get("descr") or []):
        view.unwritable = "has gaps between its fields, and no dtype that tells what they are"
    return view


def _has_gaps(description: list[Any]) -> bool:
    """A gap is an entry with no name. A lone one stands for the whole element."""
    return any(
        (not name and len(description) > 1) or (isinstance(kind, list) and _has_gaps(kind))
        for name, kind, *_ in description
    )


class _Buffer(ctypes.Structure):
    _fields_ = (
        ("buf", c_void_p),
        ("obj", c_void_p),
        ("len", c_ssize_t),
        ("itemsize", c_ssize_t),
        ("readonly", c_int),
        ("ndim", c_int),
        ("format_shape_strides_suboffsets_internal", c_void_p * 5),
    )


# Prototypes of our own, since ctypes.pythonapi's are shared with every other package.
_get_buffer = ctypes.PYFUNCTYPE(c_int, py_object, c_void_p, c_int)(("PyObject_GetBuffer", ctypes.pythonapi))
_release_buffer = ctypes.PYFUNCTYPE(None, c_void_p)(("PyBuffer_Release", ctypes.pythonapi))
_capsule_is = ctypes.PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_STRIDES_AND_FORMAT = 0x1C
_FORMAT_KINDS = {
    "?": "b",
    "Zf": "c",
    "Zd": "c",
    **dict.fromkeys("bhilqn", "i"),
    **dict.fromkeys("BHILQN", "u"),
    **dict.fromkeys("efd", "f"),
}


def from_buffer(memory: memoryview, role: str) -> View:
    """The memoryview stays with the view, and stops a bytearray or mmap from moving meanwhile."""
    code = memory.format.lstrip("@=<>!")
    if "O" in "".join(code.split(":")[::2]):  # Field names stand between colons.
        raise BadInputError(f"{role} holds Python objects, not bytes")
    if memory.suboffsets:
        raise BadInputError(f"{role} is a buffer of pointers to rows")
    dtype: str | None = memory.format
    if code in ("B", "c") and memory.ndim == 1 and memory.c_contiguous:
        dtype = None
    elif code in _FORMAT_KINDS:
        dtype = _number_name(_FORMAT_KINDS[code], memory.itemsize, memory.format[0] in ">!")
    return View(
        "host",
        _address_of(memory),
        memory.shape or (),
        memory.strides or (),
        memory.itemsize,
        dtype,
        memory,
        READ_ONLY if memory.readonly else "",
        mask=_records.own_bytes(memory.obj) if code.startswith("T{") else None,
    )


def _address_of(memory: memoryview) -> int:
    buffer = _Buffer()
    reference = ctypes.byref(buffer)
    try:
        _get_buffer(memory, reference, _STRIDES_AND_FORMAT)
        return buffer.buf or 0
    finally:
        _release_buffer(reference)  # It ignores one that was never filled.


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


_HOST_DEVICES = (1, 3)  # kDLCPU, kDLCUDAHost
_CUDA_DEVICES = (2, 13)  # kDLCUDA, kDLCUDAManaged
_IS_READ_ONLY, _IS_COPIED = 1, 2
_DLPACK_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_DLPACK_NAMES = {
    6: "bool",
    7: "float8_e3m4",
    8: "float8_e4m3",
    9: "float8_e4m3b11fnuz",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}
LEGACY_STREAM = 1  # As both protocols and the driver spell the default stream.


def from_dlpack(array: Any, stream: int | None, role: str) -> View:
    """The capsule is kept unconsumed, so it frees the tensor itself when the view goes."""
    device_type, device_id = array.__dlpack_device__()
    on_cuda = device_type in _CUDA_DEVICES
    if not on_cuda and device_type not in _HOST_DEVICES:
        raise BadInputError(f"{role} is on DLPack device type {int(device_type)}, neither the host nor CUDA")
    if on_cuda:
        _forks.check_cuda()
    # The producer makes this stream wait for its own work.
    options = {"stream": stream or LEGACY_STREAM} if on_cuda else {}
    try:
        try:
            capsule = array.__dlpack__(max_version=(1, 0), **options)
        except TypeError:
            capsule = array.__dlpack__(**options)
    except BufferError as error:
        raise BadInputError(f"{role} cannot be exported: {error}") from error

    tensor, flags = _open_capsule(capsule, role)
    if tensor.lanes != 1 or tensor.bits % 8:
        raise BadInputError(f"{role} has elements of {tensor.lanes} x {tensor.bits} bits, not of whole bytes")
    itemsize = tensor.bits // 8
    shape = tuple(tensor.shape[: tensor.ndim]) if tensor.ndim else ()
    strides = (
        tuple(step * itemsize for step in tensor.strides[: tensor.ndim])
        if tensor.strides
        else dense_strides(shape, itemsize)
    )
    dtype = (
        _DLPACK_NAMES.get(tensor.code)
        or f"{_DLPACK_KINDS.get(tensor.code, f'DLPack type {tensor.code}/')}{tensor.bits}"
    )
    unwritable = (
        READ_ONLY if flags & _IS_READ_ONLY else "exports a copy of itself" if flags & _IS_COPIED else ""
    )
    return View(
        "cuda" if on_cuda else "host",
        tensor.data + tensor.byte_offset if tensor.data else 0,
        shape,
        strides,
        itemsize,
        dtype,
        (array, capsule),
        unwritable,
        ordinal=device_id if on_cuda else None,
    )


def _open_capsule(capsule: object, role: str) -> tuple[_Tensor, int]:
    if _capsule_is(capsule, b"dltensor"):
        return _Tensor.from_address(_capsule_pointer(capsule, b"dltensor")), 0
    versioned = _VersionedTensor.from_address(_capsule_pointer(capsule, b"dltensor_versioned"))
    if versioned.major != 1:
        raise BadInputError(f"{role} speaks DLPack {versioned.major}, not 1")
    return versioned.tensor, versioned.flags
