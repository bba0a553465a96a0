"""Which bytes of a structured array's elements are its own.

`table[["x", "y"]]` has the elements of `table`, with gaps where the other fields lie.
"""

from collections.abc import Iterator
from typing import Any

from ._view import Span


def own_spans(array: Any) -> tuple[Span, ...] | None:
    """None if whole elements may be written: they have no gaps, or only a C compiler's padding."""
    dtype = getattr(array, "dtype", None)
    if not getattr(dtype, "names", None):
        return None
    spans = _merged_spans(dtype)
    if spans == (Span(0, array.dtype.itemsize),) or (_has_c_layout(dtype) and not _hides_fields(array)):
        return None
    return spans


def _fields(dtype: Any) -> list[tuple[Any, int]]:
    return sorted((dtype.fields[name][:2] for name in dtype.names), key=lambda field: field[1])


def _spans(dtype: Any, start: int) -> Iterator[Span]:
    if not dtype.base.names:
        yield Span(start, dtype.itemsize)
        return
    for element in range(start, start + dtype.itemsize, dtype.base.itemsize or 1):
        for field, offset in _fields(dtype.base):
            yield from _spans(field, element + offset)


def _merged_spans(dtype: Any) -> tuple[Span, ...]:
    merged: list[Span] = []
    for span in sorted(_spans(dtype, 0)):
        if merged and span.offset <= merged[-1].end:
            last = merged.pop()
            merged.append(Span(last.offset, max(last.end, span.end) - last.offset))
        elif span.size:
            merged.append(span)
    return tuple(merged)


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
