"""copyplan.h through ctypes, which releases the GIL for every call and suits every version of Python."""

import ctypes
import functools
from collections.abc import Callable
from ctypes import c_char_p, c_double, c_int, c_int32, c_size_t, c_uint64, c_void_p
from typing import Any

from . import _bundle
from ._errors import BadInputError, error_for
from ._handle import Handle as Handle

H2D, D2H, ROUNDTRIP, DUPLEX = range(4)
DEVICE_ID_SIZE = 64


class Tagged(ctypes.Structure):
    def __init__(self, *members: object) -> None:
        super().__init__(ctypes.sizeof(self), *members)


class ClientOptions(Tagged):
    _fields_ = (
        ("struct_size", c_size_t),
        ("socket", c_char_p),
        ("database", c_char_p),
        ("profile", c_char_p),
        ("timeout_seconds", c_double),
        ("refresh_seconds", c_double),
    )


_CHOICE = (
    ("struct_size", c_size_t),
    ("strategy", c_char_p),
    ("allocation", c_int32),
    ("transfer", c_int32),
    ("threads", c_int32),
)


class Answer(Tagged):
    _fields_ = (
        *_CHOICE,
        ("extrapolated", c_int32),
        ("chunk_bytes", c_uint64),
        ("seconds", c_double),
        ("warmup_seconds", c_double),
    )


class Outcome(Tagged):
    _fields_ = (*_CHOICE, ("fallback", c_int32), ("chunk_bytes", c_uint64))


# Quicker than the constructor, which is written in Python.
new_outcome = functools.partial(Outcome.from_buffer_copy, bytes(Outcome()))


class Array(Tagged):
    _fields_ = (
        ("struct_size", c_size_t),
        ("element_bytes", c_size_t),
        ("axes", c_void_p),
        ("axis_count", c_size_t),
        ("mask", c_char_p),
    )


_library = _bundle.load(_bundle.LIBRARY)


def _bind(name: str, result: Any, *arguments: Any) -> Any:
    function = _library[f"copyplan_{name}"]
    function.restype = result
    function.argtypes = arguments
    return function


def _raise_failure(status: int, *_: object) -> None:
    if status != 0:
        raise error_for(status, text(_last_error()))


def _checked(name: str, *arguments: Any) -> Callable[..., None]:
    function = _bind(name, c_int, *arguments)
    function.errcheck = _raise_failure
    checked: Callable[..., None] = function
    return checked


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def version() -> str:
    return text(_bind("version", c_char_p)())


def as_size(value: int, name: str) -> int:
    """ctypes would wrap a number that does not fit."""
    if not 0 <= value < 2**63:
        raise BadInputError(f"{name} is {value}, which is out of range")
    return value


_P, _N = c_void_p, c_size_t

_last_error = _bind("last_error", c_char_p)
fallback_name = _bind("fallback_name", c_char_p, c_int32)

client_open = _checked("client_open", _P, _P)
client_free = _bind("client_free", None, _P)
client_refresh = _checked("client_refresh", _P)
client_allow_probing = _checked("client_allow_probing", _P, c_char_p, _P)
client_take_warning = _bind("client_take_warning", c_char_p, _P)
cuda_device_id = _checked("cuda_device_id", c_int, _P)
opencl_device_id = _checked("opencl_device_id", _P, _P)
cuda_ordinal_of = _checked("cuda_ordinal_of", _P, _P)

plan_create = _checked("plan_create_from_json", _P, c_char_p, _P)
plan_free = _bind("plan_free", None, _P)
plan_json = _bind("plan_json", c_char_p, _P)
plan_text = _checked("plan_text", _P, _P)
diagnosis_create = _checked("diagnosis_create_from_json", _P, c_char_p, c_char_p, _P)
diagnosis_free = _bind("diagnosis_free", None, _P)
diagnosis_json = _bind("diagnosis_json", c_char_p, _P)
diagnosis_text = _bind("diagnosis_text", c_char_p, _P)
question_create = _checked("question_create_from_json", _P, c_char_p, _P)
question_free = _bind("question_free", None, _P)
question_ask = _checked("question_ask", _P, c_uint64, _P)

mover_create_cuda = _checked("mover_create_cuda", _P, c_int, _P)
mover_create_for_queue = _checked("mover_create_for_queue", _P, _P, _P)
mover_create_exclusive = _checked("mover_create_exclusive", _P, _P)
mover_free = _bind("mover_free", None, _P)
mover_prepare = _checked("mover_prepare", _P)
mover_explain = _bind("mover_explain", c_char_p, _P, c_int32)

upload = _checked("upload", _P, _P, _N, _P, _N, _P, ctypes.POINTER(Outcome))
upload_nowait = _checked("upload_nowait", _P, _P, _N, _P, _N, _P, ctypes.POINTER(Outcome))
download = _checked("download", _P, _P, _P, _N, _N, _P, ctypes.POINTER(Outcome))
upload_blocks = _checked("upload_blocks", _P, _P, _N, _P, _P)
download_blocks = _checked("download_blocks", _P, _P, _N, _P, ctypes.POINTER(Outcome))
upload_array = _checked("upload_array", _P, _P, _N, _P, _P, _P, _P)
download_array = _checked("download_array", _P, _P, _P, _N, _P, _P, _P)
upload_pieces = _checked("upload_pieces", _P, _P, _P, _N, _P, _P)
download_pieces = _checked("download_pieces", _P, _P, _P, _N, _P, _P)
upload_async = _checked("upload_async", _P, _P, _N, _P, _N, _P, _P)
download_async = _checked("download_async", _P, _P, _P, _N, _N, _P, _P)
ticket_poll = _checked("ticket_poll", _P, _P)
ticket_wait = _checked("ticket_wait", _P, _P)
ticket_free = _bind("ticket_free", None, _P)

buffer_allocate = _checked("buffer_allocate", _P, _N, c_int32, c_uint64, _P)
buffer_allocate_pinned = _checked("buffer_allocate_pinned", _P, _N, _P)
buffer_register = _checked("buffer_register", _P, _P, _N, _P)
buffer_free = _bind("buffer_free", None, _P)
buffer_data = _bind("buffer_data", _P, _P)
