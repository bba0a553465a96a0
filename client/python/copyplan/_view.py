"""An array of any framework, reduced to what a copy needs to know."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, Literal

from ._frameworks import required_module


@dataclass(slots=True)
class View:
    side: Literal["host", "cuda", "opencl"]
    memory: int  # An address, or a cl_mem.
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In bytes.
    itemsize: int
    dtype: str | None  # None for plain bytes, which match any array of their size.
    owner: Any  # Keeps the memory in place, whatever becomes of the array.
    unwritable: str = ""  # Why it cannot be a destination.
    offset: int = 0  # Of the first element, in a cl_mem.
    ordinal: int | None = None  # Of the CUDA device, where the framework tells.
    stream: Any = None  # The CUDA stream or PyOpenCL queue that its framework works in, if known.
    array: Any = None  # The caller's own object, where its framework has a part in the copy.
    mask: bytes | None = None  # If the elements have gaps, it has a zero for each byte that lies in one.

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.itemsize

    def is_contiguous(self) -> bool:
        wanted = dense_strides(self.shape, self.itemsize)
        return (
            all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, wanted, strict=True))
            or not self.nbytes
        )

    def is_fortran(self) -> bool:
        """Whether it is contiguous in Fortran order, and not in C order too."""
        return not self.is_contiguous() and self.is_dense(fortran_order=True)

    def is_dense(self, fortran_order: bool) -> bool:
        view = replace(self, shape=self.shape[::-1], strides=self.strides[::-1]) if fortran_order else self
        return view.is_contiguous()

    def from_lowest_address(self) -> "View":
        """The library's offsets are unsigned, so they count from the lowest address that a stride reaches."""
        if self.side != "cuda" or min(self.strides, default=0) >= 0:
            return self
        below = sum(-step * (n - 1) for n, step in zip(self.shape, self.strides, strict=True) if step < 0 < n)
        return replace(self, memory=self.memory - below, offset=below)


def raw_dtype(itemsize: int) -> str:
    """NumPy's dtype for elements of which only the size matters."""
    return f"=u{itemsize}" if itemsize in (1, 2, 4, 8) else f"|V{itemsize}"


def raw_array(address: int, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> Any:
    """A NumPy array over host memory that somebody else owns."""
    interface = {"data": (address, False), "shape": shape, "strides": strides, "typestr": raw_dtype(itemsize)}
    return required_module("numpy").asarray(SimpleNamespace(__array_interface__={**interface, "version": 3}))


def dense_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    strides = []
    for length in reversed(shape):
        strides.append(itemsize)
        itemsize *= length
    return tuple(reversed(strides))


def dense_order(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> list[int] | None:
    """The axes from the outermost in, if the elements fill one block with no gap, overlap or reversal."""
    order = sorted(range(len(shape)), key=strides.__getitem__, reverse=True)
    for axis in reversed(order):
        if shape[axis] != 1 and strides[axis] != itemsize:
            return None
        itemsize *= shape[axis]
    return order
