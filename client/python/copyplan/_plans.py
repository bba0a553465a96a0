"""Requests as JSON for the library, and its answers as values."""

import ctypes
import json
import math
import operator
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Protocol, SupportsIndex, TypeVar

from . import _native
from ._adapters import adapter_of, numpy_dtype
from ._errors import BadInputError
from ._frameworks import is_a

T = TypeVar("T")


class Array(Protocol):
    @property
    def shape(self) -> Any: ...


Size = SupportsIndex | str | Sequence[int] | Array


@dataclass(frozen=True)
class Device:
    id: str
    api: str
    kind: str
    name: str


@dataclass(frozen=True)
class Candidate:
    """One strategy at its best setting. `seconds` is per transfer, and includes `setup_seconds / reuse`."""

    strategy: str
    allocation: str
    transfer: str
    seconds: float
    low_seconds: float
    high_seconds: float
    setup_seconds: float
    warmup_seconds: float
    cpu_seconds: float
    threads: int = 0
    chunk_bytes: int = 0


class _Printable:
    """An answer that prints as the command prints it, and shows so in a notebook."""

    text: str

    def __str__(self) -> str:
        return self.text or repr(self)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))


@dataclass(frozen=True, repr=False)
class Plan(_Printable):
    device: Device
    request: Mapping[str, Any]
    basis: str
    best: Candidate
    alternatives: tuple[Candidate, ...]
    notes: tuple[str, ...]
    json: Mapping[str, Any]
    """All of the plan, as `copyplan plan --json` prints it."""
    text: str = field(default="", compare=False)

    def __repr__(self) -> str:
        copy = f"{self.request['bytes']:,} bytes {self.request['direction']} on {self.device.name}"
        return f"<Plan for {copy}: {self.best.strategy}, {self.best.seconds * 1e3:.3g} ms, {self.basis}>"


@dataclass(frozen=True)
class Cause:
    id: str
    summary: str
    evidence: str
    remedy: str
    predicted_seconds: float | None = None


@dataclass(frozen=True, repr=False)
class Diagnosis(_Printable):
    """`expected` is the vendor's plain call, and the likeliest of `causes` comes first."""

    device: Device
    request: Mapping[str, Any]
    basis: str
    verdict: str
    summary: str
    observed_seconds: float
    expected: Candidate
    best: Candidate
    causes: tuple[Cause, ...]
    next_step: str
    most_saved_seconds: float
    notes: tuple[str, ...]
    json: Mapping[str, Any]
    """All of it, as `copyplan diagnose --json` prints it."""
    text: str = field(default="", compare=False)

    def __repr__(self) -> str:
        return f"<Diagnosis {self.verdict}: {self.summary}>"


@dataclass(frozen=True)
class Answer:
    strategy: str
    threads: int
    chunk_bytes: int
    seconds: float
    warmup_seconds: float
    extrapolated: bool


def _record(kind: type[T], values: Mapping[str, Any], **converted: object) -> T:
    names = (member.name for member in fields(kind))  # type: ignore[arg-type]
    return kind(**{**{name: values[name] for name in names if values.get(name) is not None}, **converted})


def _answer(kind: type[T], whole: Mapping[str, Any], text: bytes, **converted: object) -> T:
    return _record(
        kind,
        whole,
        device=_record(Device, whole["device"]),
        best=_record(Candidate, whole["best"]),
        notes=tuple(whole["notes"]),
        json=whole,
        text=_native.text(text).rstrip("\n"),
        **converted,
    )


def plan_from(handle: _native.Handle) -> Plan:
    whole, text = json.loads(_native.plan_json(handle)), ctypes.c_char_p()
    _native.plan_text(handle, ctypes.byref(text))
    alternatives = tuple(_record(Candidate, other) for other in whole["alternatives"])
    return _answer(Plan, whole, text.value or b"", alternatives=alternatives)


def diagnosis_from(handle: _native.Handle) -> Diagnosis:
    whole = json.loads(_native.diagnosis_json(handle))
    expected = _record(Candidate, whole["expected"])
    causes = tuple(_record(Cause, cause) for cause in whole["causes"])
    return _answer(Diagnosis, whole, _native.diagnosis_text(handle), expected=expected, causes=causes)


def request_for(size: Size, dtype: object, options: Mapping[str, object]) -> dict[str, object]:
    """An array answers the options that are None."""
    known = _array_options(size) if dtype is None and _is_array(size) else _size_options(size, dtype)
    return {**known, **{key: value for key, value in options.items() if value is not None}}


def _is_array(size: Any) -> bool:
    """One integer in an array is a count of bytes."""
    if not hasattr(size, "shape") or not hasattr(size, "dtype"):
        return False
    return math.prod(size.shape) != 1 or "int" not in str(size.dtype)


def _array_options(array: Any) -> dict[str, object]:
    itemsize = array.element_size() if hasattr(array, "element_size") else array.dtype.itemsize
    if not (size := math.prod(array.shape) * itemsize):
        raise BadInputError(f"the array of shape {tuple(array.shape)} is empty, and needs no copy")
    return {"bytes": size, **adapter_of(array).plan_options(array)}


def _dtype_name(dtype: Any) -> str:
    if is_a(dtype, "torch", "dtype") or not sys.modules.get("numpy"):
        return str(dtype)
    known = numpy_dtype(dtype, "the array")
    # A record has no name, and only its size matters.
    if known.names or known.subdtype:
        return f"|V{known.itemsize}"
    # The bare name would also be that of a CUDA vector.
    return f"{known}_t" if known.name in ("int4", "uint4") else str(known)


def _size_options(size: Size, dtype: object) -> dict[str, object]:
    if isinstance(size, Sequence) and not isinstance(size, str):
        if dtype is None:
            raise BadInputError(f"the shape {tuple(size)} needs a dtype")
        size = "*".join(str(operator.index(length)) for length in size) or "1"
    if dtype is None:
        return {"bytes": size}
    return {"bytes": str(size), "dtype": dtype if isinstance(dtype, str) else _dtype_name(dtype)}


def request_json(options: Mapping[str, object]) -> bytes:
    request = {}
    for key, value in options.items():
        if key == "exclude" and value is not None:
            value = [value] if isinstance(value, str) else value
        if isinstance(value, float) and value - value != 0:
            raise BadInputError(f"{key} is {value}, and must be finite")
        request[key] = value
    return json.dumps(request, default=_plain).encode()


def _plain(value: Any) -> object:
    if isinstance(value, set | frozenset):
        return sorted(value)
    if hasattr(value, "item"):  # A scalar of NumPy's or PyTorch's.
        return value.item()
    if hasattr(value, "__index__"):
        return operator.index(value)
    raise BadInputError(f"{value!r} is neither a number nor text")
