"""PyTorch's modules. Their own `to` does the work, and finds the tensors already copied."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from .tensors import is_plain


def tensors_of(modules: Iterable[Any]) -> dict[int, tuple[Any, Any]]:
    """By its id, each plain tensor and what is to be copied for it."""
    torch = sys.modules["torch"]
    found = {}
    for module in modules:
        for part in module.modules():
            for parameter in part._parameters.values():
                for tensor in () if parameter is None else (parameter, parameter.grad):
                    if is_plain(torch, tensor):
                        found[id(tensor)] = (tensor, tensor.detach())
            for buffer in part._buffers.values():
                if is_plain(torch, buffer):
                    found[id(buffer)] = (buffer, buffer)
    return found


def move_module(module: Any, device: Any, non_blocking: bool, copies: dict[int, Any]) -> None:
    """Takes out of `copies`, by the ids of their originals, those that it uses.

    Libraries override `to`, to refuse a move or to note it, and `_apply`, to move more. So both are called as
    ever, and only the function that one hands to the other is wrapped.
    """
    own_apply, attributes = module._apply, vars(module)
    had_own = "_apply" in attributes

    def apply(convert: Callable[[Any], Any], *arguments: Any, **options: Any) -> Any:
        return own_apply(lambda tensor: convert(copies.pop(id(tensor), tensor)), *arguments, **options)

    try:
        attributes["_apply"] = apply
        if non_blocking:
            module.to(device, non_blocking=True)
        else:
            module.to(device)
    finally:
        if had_own:
            attributes["_apply"] = own_apply
        else:
            attributes.pop("_apply", None)
