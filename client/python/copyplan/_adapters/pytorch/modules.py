"""PyTorch's modules. Their own `to` does the work, and finds the tensors already copied."""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ..base import Timing
from .adapter import TorchAdapter
from .casts import move_as
from .jobs import MOST_BYTES_WITHOUT_WAIT, torch_adapter
from .tensors import is_plain

if TYPE_CHECKING:
    from ..._movers import Movers

Convert = Callable[[Any], Any]


def move_module(movers: "Movers", module: Any, target: TorchAdapter, dtype: Any) -> None:
    """Libraries override `to`, to refuse a move or to redirect it, and `_apply`, to move more or less.

    So both are called as ever, and only the function that one hands to the other is wrapped.
    """
    non_blocking = target.timing is Timing.NON_BLOCKING
    if not non_blocking:
        target = torch_adapter(target.device, Timing.BLOCKING)
    own_apply, attributes = module._apply, vars(module)
    had_own, is_standard = "_apply" in attributes, _has_standard_apply(module)

    def apply(convert: Convert, *arguments: Any, **options: Any) -> Any:
        # Any other function may treat each tensor in its own way.
        if getattr(convert, "__qualname__", None) == "Module.to.<locals>.convert":
            moves_all = is_standard and not arguments and not options
            convert = _with_copies(movers, target, convert, list(_tensors_of(module)) if moves_all else [])
        return own_apply(convert, *arguments, **options)

    asked = {"dtype": dtype, "non_blocking": non_blocking}
    try:
        attributes["_apply"] = apply
        module.to(target.device, **{name: value for name, value in asked.items() if value})
    finally:
        if had_own:
            attributes["_apply"] = own_apply
        else:
            attributes.pop("_apply", None)


def _has_standard_apply(module: Any) -> bool:
    return getattr(module._apply, "__func__", None) is sys.modules["torch"].nn.Module._apply


def _tensors_of(module: Any) -> Iterator[Any]:
    """Those that PyTorch's `_apply` is sure to convert outside autograd's graph."""
    for child in filter(_has_standard_apply, module.children()):
        yield from _tensors_of(child)
    for parameter in module._parameters.values():
        yield from () if parameter is None else (parameter, parameter.grad)
    yield from (
        buffer for buffer in module._buffers.values() if buffer is not None and not buffer.requires_grad
    )


def _with_copies(movers: "Movers", target: TorchAdapter, convert: Convert, certain: list[Any]) -> Convert:
    """Copies the `certain` tensors now, as one job, and any other large one when it is asked for."""
    torch = sys.modules["torch"]
    probes: dict[tuple[Any, Any], Any] = {}

    def dtype_at_target(tensor: Any) -> Any:
        """None if it goes elsewhere. An empty tensor shows what an overriding `to` has asked for."""
        if not is_plain(torch, tensor):
            return None
        key = (tensor.device, tensor.dtype)
        if key not in probes:
            probe = convert(tensor.new_empty(0))
            probes[key] = probe.dtype if probe.to(target.device) is probe else None
        return probes[key]

    with torch.no_grad():
        sources = {id(tensor): tensor for tensor in filter(dtype_at_target, certain)}
        outs = move_as(movers, target, [(tensor, dtype_at_target(tensor)) for tensor in sources.values()])
    # Each original is held beside its copy, so that no other tensor can get its id.
    copies = dict(zip(sources, zip(sources.values(), outs, strict=True), strict=True))

    @functools.wraps(convert)
    def convert_copy(tensor: Any) -> Any:
        if id(tensor) in copies:
            tensor = copies.pop(id(tensor))[1]
        elif (
            dtype := dtype_at_target(tensor)
        ) and tensor.numel() * tensor.element_size() > MOST_BYTES_WITHOUT_WAIT:
            (tensor,) = move_as(movers, target, [(tensor, dtype)])
        return convert(tensor)

    return convert_copy
