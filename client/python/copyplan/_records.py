"""Which bytes of a structured array's elements are its own.

`table[["x", "y"]]` has the elements of `table`, with gaps where the other fields lie.
"""

from typing import Any


def own_bytes(array: Any) -> bytes | None:
    """A mask for one element. None if it has no gaps, or only a C compiler's padding."""
    dtype = getattr(array, "dtype", None)
    if not getattr(dtype, "names", None):
        return None
    mask = _mask_of(dtype)
    return None if 0 not in mask or (_has_c_layout(dtype) and not _hides_fields(array)) else mask


def _fields(dtype: Any) -> list[tuple[Any, int]]:
    return sorted((dtype.fields[name][:2] for name in dtype.names), key=lambda field: field[1])


def _mask_of(dtype: Any) -> bytes:
    record = dtype.base  # A field may be an array of records.
    if not record.names:
        return b"\1" * int(dtype.itemsize)
    covered = 0  # Fields may overlap.
    for field, offset in _fields(record):
        covered |= int.from_bytes(_mask_of(field), "little") << 8 * offset
    return covered.to_bytes(record.itemsize, "little") * int(dtype.itemsize // (record.itemsize or 1))


def _alignment(dtype: Any) -> int:
    members = [_alignment(field) for field, _ in _fields(dtype.base)] if dtype.base.names else []
    return max([int(dtype.base.alignment), *members])


def _has_c_layout(dtype: Any) -> bool:
    if not dtype.names:
        return True
    end = 0
    for field, offset in _fields(dtype):
        if offset != end + -end % _alignment(field) or not _has_c_layout(field.base):
            return False
        end = offset + field.itemsize
    return bool(dtype.itemsize == end + -end % _alignment(dtype))


def _hides_fields(array: Any) -> bool:
    """A small field that a view leaves out can lie just where padding would."""
    base = getattr(array, "base", None)
    while base is not None:
        dtype = getattr(base, "dtype", None)
        if getattr(dtype, "names", None) and dtype != array.dtype:
            return True
        base = getattr(base, "base", None)
    return False
