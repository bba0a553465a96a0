"""The header of a safetensors file: its length in 8 bytes, and JSON that places each tensor in the rest."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from .._errors import BadInputError
from .stored import MOST_JSON_BYTES, Entry, StoredFile, are_counts, brief, is_shape, json_at

_METADATA = "__metadata__"

# The name in PyTorch and NumPy, and the bits of an element.
DTYPES = {
    "BOOL": ("bool", 8),
    **{f"U{bits}": (f"uint{bits}", bits) for bits in (8, 16, 32, 64)},
    **{f"I{bits}": (f"int{bits}", bits) for bits in (8, 16, 32, 64)},
    **{f"F{bits}": (f"float{bits}", bits) for bits in (16, 32, 64)},
    "BF16": ("bfloat16", 16),
    "C64": ("complex64", 64),
    "F8_E4M3": ("float8_e4m3fn", 8),
    "F8_E4M3FNUZ": ("float8_e4m3fnuz", 8),
    "F8_E5M2": ("float8_e5m2", 8),
    "F8_E5M2FNUZ": ("float8_e5m2fnuz", 8),
    "F8_E8M0": ("float8_e8m0fnu", 8),
    "F4": ("float4_e2m1fn_x2", 4),
    "F6_E2M3": ("uint8", 6),  # No framework has a dtype for these two, so they stay packed.
    "F6_E3M2": ("uint8", 6),
}
_CODES = {name: code for code, (name, bits) in DTYPES.items() if bits != 6}


def read_header(file: StoredFile) -> tuple[dict[str, Entry], dict[str, str]]:
    """The tensors in the file's order, and the metadata."""
    length = int.from_bytes(file.start[:8], "little")
    if not file.start[8:].lstrip().startswith(b"{"):
        raise file.wrong_format("it is neither safetensors nor .npy")
    header = json_at(file, 8, length, "header")
    if not isinstance(header, dict):
        raise file.error("its header is not a JSON object")
    metadata = header.pop(_METADATA, None)
    if metadata is not None and not (isinstance(metadata, dict) and _is_text(metadata)):
        raise file.error(f"its metadata is {brief(metadata)}, not text for each key")
    entries = [_entry(file, name, fields, 8 + length) for name, fields in header.items()]
    entries.sort(key=lambda entry: (entry.offset, entry.nbytes))
    _check_places(file, entries, 8 + length)
    return {entry.name: entry for entry in entries}, metadata or {}


def _is_text(metadata: Mapping[Any, Any]) -> bool:
    return all(isinstance(key, str) and isinstance(value, str) for key, value in metadata.items())


def _entry(file: StoredFile, name: str, fields: Any, data_start: int) -> Entry:
    def error(fault: str) -> BadInputError:
        return file.error(f"tensor {brief(name)} {fault}")

    try:
        code, shape, offsets = fields["dtype"], fields["shape"], fields["data_offsets"]
    except (KeyError, TypeError):
        raise error("lacks its dtype, shape or data_offsets") from None
    if not isinstance(code, str) or code not in DTYPES:
        raise error(f"has the unknown dtype {brief(code)}")
    if not is_shape(shape):
        raise error(f"has the impossible shape {brief(shape)}")
    if not are_counts(offsets) or len(offsets) != 2 or offsets[0] > offsets[1]:
        raise error(f"has the impossible data_offsets {brief(offsets)}")
    dtype, bits = DTYPES[code]
    size = offsets[1] - offsets[0]
    if math.prod(shape) * bits != 8 * size:
        raise error(f"has {size:,} bytes, which do not fit {code} of shape {brief(shape)}")
    if bits < 8:  # Counted in bytes, along the last axis if its rows end with one.
        shape = [size] if shape[-1] * bits % 8 else [*shape[:-1], shape[-1] * bits // 8]
    return Entry(name, dtype, tuple(shape), data_start + offsets[0], size)


def _check_places(file: StoredFile, entries: list[Entry], end: int) -> None:
    """The format wants each byte of the data to belong to exactly one tensor."""
    before = ""
    for entry in entries:
        if entry.offset < end:
            raise file.error(f"tensors {brief(before)} and {brief(entry.name)} overlap")
        if entry.offset > end:
            place = "lies outside the file" if entry.offset > file.size else "has unused bytes before it"
            raise file.error(f"tensor {brief(entry.name)}, at byte {entry.offset:,}, {place}")
        before, end = entry.name, entry.offset + entry.nbytes
    file.require_size(end)
    if end < file.size:
        raise file.error(f"it has {file.size - end:,} bytes after its last tensor, as if written twice over")


def make_header(entries: Sequence[Entry], metadata: Mapping[str, str] | None) -> bytes:
    """For tensors that follow it end to end."""
    if metadata is not None and not (isinstance(metadata, Mapping) and _is_text(metadata)):
        raise BadInputError(f"metadata is {brief(metadata)}, and may have only text as keys and values")
    header: dict[str, Any] = {} if metadata is None else {_METADATA: dict(metadata)}
    end = 0
    for entry in entries:
        code, shape = _CODES.get(entry.dtype), list(entry.shape)
        if code is None:
            raise BadInputError(f"{brief(entry.name)} has dtype {entry.dtype}, which safetensors cannot hold")
        if entry.name == _METADATA:
            raise BadInputError(f"a tensor cannot be named {_METADATA}: pass that as `metadata`")
        if code == "F4":
            shape = [*shape[:-1], 2 * math.prod(shape[-1:])]
        header[entry.name] = {"dtype": code, "shape": shape, "data_offsets": [end, end + entry.nbytes]}
        end += entry.nbytes
    try:
        text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    except UnicodeEncodeError as error:
        raise BadInputError(f"a name or the metadata is not valid Unicode: {error}") from None
    text += b" " * (-len(text) % 8)
    if len(text) > MOST_JSON_BYTES:
        raise BadInputError(
            f"the header would have {len(text):,} bytes, and the limit is {MOST_JSON_BYTES:,}"
        )
    return len(text).to_bytes(8, "little") + text
