"""Moves all that a nest holds to one target."""

import operator
import sys
from typing import Any

from .._errors import BadInputError
from . import arrays, modules
from .nests import Nest
from .target import Target, Timing


def move_nest(thing: object, target: Target) -> tuple[Any, list[Any]]:
    """Returns the new nest, and the arrays that the target gave for it."""
    if target.torch_device is not None and type(thing) in (dict, list, tuple):
        flat = _move_flat(thing, target)
        if flat is not None:
            return flat
    nest = Nest(thing)
    sources, host_arrays, device_arrays, all_modules, packed_sequences = nest.leaves
    device, non_blocking = target.torch_device, target.timing is Timing.NON_BLOCKING
    if device is None and (all_modules or packed_sequences):
        name = type(next(iter((all_modules or packed_sequences).values()))).__name__
        raise BadInputError(f"a {name} can only go to a device of PyTorch's")

    moved: dict[int, Any] = {}
    if host_arrays:
        sources.update((key, array) for key, array in host_arrays.items() if arrays.holds_numbers(array))
    if device_arrays:
        moved = {key: target.adopt(array) for key, array in device_arrays.items()}
        elsewhere = {key: array for key, array in device_arrays.items() if moved[key] is None}
        sources.update(zip(elsewhere, arrays.download(target.movers, list(elsewhere.values())), strict=True))
    owned = modules.tensors_of(all_modules.values()) if all_modules else {}
    also_loose = [sources[key] for key in owned if key in sources]
    sources.update((key, source) for key, (_, source) in owned.items())

    outs = target.move(list(sources.values()))
    moved.update(zip(sources, outs, strict=True))

    if all_modules:
        copies = {key: out for key in owned if (out := moved.pop(key)) is not sources[key]}
        sources.clear()
        for module in all_modules.values():
            modules.move_module(module, device, non_blocking, copies)
    for loose in (*also_loose, *packed_sequences.values()):
        moved[id(loose)] = loose.to(device, non_blocking=non_blocking)
    return nest.rebuilt(moved), outs


def _move_flat(container: Any, target: Target) -> tuple[Any, list[Any]] | None:
    """A short way for the usual batch. None unless it holds nothing but tensors, each of them once."""
    kind = type(container)
    members = list(container.values() if kind is dict else container)
    if set(map(type, members)) != {sys.modules["torch"].Tensor} or len(set(map(id, members))) < len(members):
        return None
    outs = target.move(members)
    if all(map(operator.is_, outs, members)):
        return container, outs
    return kind(zip(container, outs, strict=True) if kind is dict else outs), outs
