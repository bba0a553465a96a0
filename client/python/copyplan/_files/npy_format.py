"""The header of a .npy file, as NumPy itself reads and writes it."""

import io
import math

from .._errors import BadInputError
from .._frameworks import required_module
from .stored import Entry, StoredFile, brief, is_shape

MAGIC = b"\x93NUMPY"
MOST_HEADER_BYTES = 10_000  # As in numpy.load.


def read_header(file: StoredFile) -> Entry:
    version = file.bytes_at(len(MAGIC), 2)[0]
    if version not in (1, 2, 3):
        raise file.error(f"it is .npy of version {version}, not 1, 2 or 3")
    start = 10 if version == 1 else 12
    length = int.from_bytes(file.bytes_at(8, start - 8), "little")
    if length > MOST_HEADER_BYTES:
        raise file.error(f"its header has {length:,} bytes, and the limit is {MOST_HEADER_BYTES:,}")
    text, read = (
        bytes(file.bytes_at(start, length)),
        required_module("numpy.lib.format").read_array_header_2_0,
    )
    try:
        if version == 3:  # It differs from 2 only in being UTF-8, and NumPy offers no reader for it.
            text = text.decode().encode("latin1", "backslashreplace")
        shape, fortran_order, dtype = read(io.BytesIO(len(text).to_bytes(4, "little") + text))
    except Exception as error:  # It parses a Python literal, which fails in many ways.
        raise file.error(f"its header is damaged: {brief(str(error))}") from None
    if dtype.hasobject:
        raise file.error("it holds pickled Python objects, and nothing is ever unpickled")
    if not is_shape(shape) or dtype.shape:
        raise file.error(f"it has the impossible shape {brief(shape + dtype.shape)}")
    entry = Entry("", dtype, shape, start + length, math.prod(shape) * dtype.itemsize, fortran_order)
    file.require_size(entry.offset + entry.nbytes)
    return entry


def make_header(entry: Entry) -> bytes:
    numpy_format = required_module("numpy.lib.format")
    try:
        dtype = required_module("numpy").dtype(entry.dtype)
        description = numpy_format.dtype_to_descr(dtype)
        kept = numpy_format.descr_to_dtype(description) == dtype
    except (TypeError, ValueError):
        kept = False
    if not kept:
        raise BadInputError(f"a .npy file cannot name the dtype {entry.dtype}: save a dict, as safetensors")
    header = io.BytesIO()
    try:
        numpy_format.write_array_header_1_0(
            header, {"descr": description, "fortran_order": entry.fortran_order, "shape": entry.shape}
        )
    except ValueError as error:
        raise BadInputError(f"the dtype's fields do not fit in a .npy header: {error}") from None
    return header.getvalue()
