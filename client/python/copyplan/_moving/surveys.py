"""Looks at many tensors at once. Each question is put to all of them in one pass that runs in C."""

import operator
from typing import Any, NamedTuple

from .._tensors import is_plain

_DTYPE, _NBYTES, _SHAPE = map(operator.attrgetter, ("dtype", "nbytes", "shape"))
_QUANTIZED = ("torch.qint", "torch.quint")

# By dtype, whether a tensor of it may be quantized or lazily conjugated.
_needs_closer_look: dict[Any, bool] = {}


class Survey(NamedTuple):
    """Tensors that are plain, as `is_plain` has it, and a list for each of their traits."""

    tensors: list[Any]
    addresses: list[int]
    dtypes: list[Any]
    shapes: list[tuple[int, ...]]
    sizes: list[int]  # In bytes.


def survey(torch: Any, tensors: list[Any]) -> Survey:
    """Leaves out those that are not plain."""
    if set(map(type, tensors)) <= {torch.Tensor, torch.nn.Parameter}:
        try:
            found = _traits(torch.Tensor, tensors)
        except RuntimeError:
            pass  # One is sparse or nested, or within torch.func.
        else:
            if _are_surely_plain(torch.Tensor, found):
                return found
    return _traits(torch.Tensor, [tensor for tensor in tensors if is_plain(torch, tensor)])


def _traits(cls: Any, tensors: list[Any]) -> Survey:
    if hasattr(cls, "nbytes"):
        sizes = map(_NBYTES, tensors)
    else:
        sizes = map(operator.mul, map(cls.numel, tensors), map(cls.element_size, tensors))
    shapes = list(map(tuple, map(_SHAPE, tensors)))
    return Survey(tensors, list(map(cls.data_ptr, tensors)), list(map(_DTYPE, tensors)), shapes, list(sizes))


def _are_surely_plain(cls: Any, found: Survey) -> bool:
    tensors = found.tensors
    for dtype in set(found.dtypes):
        if dtype not in _needs_closer_look:
            _needs_closer_look[dtype] = dtype.is_complex or str(dtype).startswith(_QUANTIZED)
        if _needs_closer_look[dtype]:
            return False
    # A tensor whose storage has been freed gives its offset for an address. No element has more than 8 bytes.
    return not (
        min(found.addresses, default=1) <= 8 * max(map(cls.storage_offset, tensors), default=0)
        or any(map(cls.is_neg, tensors))
        or (hasattr(cls, "has_names") and any(map(cls.has_names, tensors)))
    )
