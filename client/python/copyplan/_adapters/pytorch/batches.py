"""Inspects many tensors at once. Each property is read from all of them in one pass that runs in C."""

import functools
import operator
from typing import Any, NamedTuple

from .tensors import is_plain

_DTYPE, _NBYTES, _SHAPE = map(operator.attrgetter, ("dtype", "nbytes", "shape"))
_REQUIRES_GRAD = operator.attrgetter("requires_grad")
_QUANTIZED = ("torch.qint", "torch.quint")


class Layouts(NamedTuple):
    """The lists have an item for each tensor. They are shared, and must not be changed."""

    shapes: list[tuple[int, ...]]
    strides: list[tuple[int, ...]]
    dtypes: list[Any]
    sizes: list[int]  # In bytes.
    total_size: int
    are_contiguous: bool
    has_special_dtype: bool


class PlainTensors(NamedTuple):
    """Tensors that are plain, as `is_plain` has it."""

    tensors: list[Any]
    addresses: list[int]
    layouts: Layouts
    is_tracked: bool  # Whether autograd must know of a copy.


# A loop's batches are mostly alike, and comparing with the last is quicker than asking for the rest.
_last = Layouts([], [], [], [], 0, True, False)


def plain_tensors(torch: Any, tensors: list[Any]) -> PlainTensors:
    """Leaves out those that are not plain. Not for use under a tracer, whose shapes are no numbers."""
    if set(map(type, tensors)) <= {torch.Tensor, torch.nn.Parameter}:
        try:
            found = _inspect(torch, tensors)
        except RuntimeError:
            pass  # One is sparse or nested, or within torch.func.
        else:
            if _are_surely_plain(torch.Tensor, found):
                return found
    return _inspect(torch, [tensor for tensor in tensors if is_plain(torch, tensor)])


def _inspect(torch: Any, tensors: list[Any]) -> PlainTensors:
    addresses = list(map(torch.Tensor.data_ptr, tensors))
    is_tracked = torch.is_grad_enabled() and any(map(_REQUIRES_GRAD, tensors))
    return PlainTensors(tensors, addresses, _layouts_of(torch.Tensor, tensors), is_tracked)


def _layouts_of(cls: Any, tensors: list[Any]) -> Layouts:
    global _last
    shapes, dtypes = list(map(_SHAPE, tensors)), list(map(_DTYPE, tensors))
    strides, last = list(map(cls.stride, tensors)), _last
    if shapes == last.shapes and strides == last.strides and dtypes == last.dtypes:
        return last
    if hasattr(cls, "nbytes"):
        sizes = list(map(_NBYTES, tensors))
    else:  # PyTorch 2.0.
        sizes = list(map(operator.mul, map(cls.numel, tensors), map(cls.element_size, tensors)))
    are_contiguous = all(map(cls.is_contiguous, tensors))
    has_special_dtype = any(map(_is_special, set(dtypes)))
    _last = layouts = Layouts(
        list(map(tuple, shapes)), strides, dtypes, sizes, sum(sizes), are_contiguous, has_special_dtype
    )
    return layouts


@functools.cache
def _is_special(dtype: Any) -> bool:
    """Whether a tensor of it may be quantized or lazily conjugated."""
    return bool(dtype.is_complex) or str(dtype).startswith(_QUANTIZED)


def _are_surely_plain(cls: Any, found: PlainTensors) -> bool:
    tensors = found.tensors
    # A tensor whose storage has been freed gives its offset for an address. No element has more than 8 bytes.
    return not (
        found.layouts.has_special_dtype
        or min(found.addresses, default=1) <= 8 * max(map(cls.storage_offset, tensors), default=0)
        or any(map(cls.is_neg, tensors))
        or (hasattr(cls, "has_names") and any(map(cls.has_names, tensors)))
    )
