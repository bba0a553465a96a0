"""Moves tensors and changes their dtypes, on whichever side makes the copy smaller.

PyTorch casts on the host for a blocking copy, and on the GPU for any other. A cast changes sides only if both
give the same values.
"""

import functools
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ..base import Timing
from ..cuda_driver import is_pageable
from .adapter import TorchAdapter
from .tensors import is_plain, is_traced

if TYPE_CHECKING:
    from ..._movers import Movers

# Below this size, changing sides saves less than launching a kernel and waiting for it costs.
_LEAST_BYTES_FOR_A_KERNEL = 256 * 1024
# Until it is cast, a tensor takes memory twice. This bounds that memory, unless one tensor is larger.
_GROUP_BYTES = 256 * 1024 * 1024

Cast = tuple[Any, Any]  # A tensor, and the dtype that it is to have.


def move_as(movers: "Movers", target: TorchAdapter, casts: list[Cast]) -> list[Any]:
    if all(tensor.dtype is dtype for tensor, dtype in casts):
        return target.move(movers, [tensor for tensor, _ in casts])
    return [out for group in _groups(casts) for out in _move_group(movers, target, group)]


def _groups(casts: Iterable[Cast]) -> Iterator[list[Cast]]:
    group: list[Cast] = []
    size = 0
    for tensor, dtype in casts:
        group.append((tensor, dtype))
        size += tensor.numel() * tensor.element_size()
        if size >= _GROUP_BYTES:
            yield group
            group, size = [], 0
    yield group


def _move_group(movers: "Movers", target: TorchAdapter, casts: list[Cast]) -> list[Any]:
    copies = target.move(movers, [_before_copy(target, *cast) for cast in casts])
    outs = [
        copy if copy.dtype is dtype else copy.to(dtype)
        for copy, (_, dtype) in zip(copies, casts, strict=True)
    ]
    is_kernel_queued = any(out.is_cuda and out is not copy for out, copy in zip(outs, copies, strict=True))
    if is_kernel_queued and target.timing is Timing.BLOCKING:
        # The result of a blocking call is ready for any stream.
        sys.modules["torch"].cuda.current_stream(target.gpu).synchronize()
    return outs


def _before_copy(target: TorchAdapter, tensor: Any, dtype: Any) -> Any:
    """The tensor as it is to be copied, or the final result if PyTorch's own call is the way."""
    torch, non_blocking = sys.modules["torch"], target.timing is Timing.NON_BLOCKING
    if tensor.dtype is dtype:
        return tensor
    is_ours = is_plain(torch, tensor) and not is_traced(torch) and target.can_copy(tensor)
    if not is_ours or (non_blocking and not is_pageable(tensor.data_ptr())):
        return tensor.to(target.device, dtype, non_blocking=non_blocking)
    old, new = tensor.element_size(), _itemsize(dtype)
    on_gpu = non_blocking
    is_large = tensor.numel() * max(old, new) >= _LEAST_BYTES_FOR_A_KERNEL
    if is_large and _is_alike_on_both_sides(tensor.dtype, dtype):
        on_gpu = new <= old if tensor.is_cuda else new >= old
    return tensor.to(dtype) if on_gpu == tensor.is_cuda else tensor


@functools.cache
def _is_alike_on_both_sides(old: Any, new: Any) -> bool:
    if old.is_complex or new.is_complex:
        return False
    if not new.is_floating_point:
        return not old.is_floating_point  # What a float beyond an integer's range becomes is undefined.
    if _itemsize(new) == 2:
        # From a wider type, one side may round twice, by way of float32.
        return _itemsize(old) <= 2 or old is sys.modules["torch"].float32
    return _itemsize(new) > 2  # The sides may saturate 8-bit floats differently.


@functools.cache
def _itemsize(dtype: Any) -> int:
    return int(sys.modules["torch"].empty(0, dtype=dtype, device="cpu").element_size())
