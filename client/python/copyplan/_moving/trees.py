"""Finds the arrays in nested containers (a pytree), and builds the same containers around other arrays."""

import enum
import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

from .._errors import BadInputError
from .containers import is_container, members_of, with_members

MOST_LEVELS = 100


class Kind(enum.IntEnum):
    TENSOR = 0
    HOST_ARRAY = 1
    DEVICE_ARRAY = 2
    MODULE = 3
    SELF_MOVING = 4  # It has a `to` method, which knows what must stay on the host.
    CONTAINER = 5
    OTHER = 6


_FRAMEWORK_KINDS = (
    ("torch", "Tensor", Kind.TENSOR),
    ("torch.nn", "Module", Kind.MODULE),
    ("torch.nn.utils.rnn", "PackedSequence", Kind.SELF_MOVING),
    ("numpy.ma", "MaskedArray", Kind.OTHER),
    ("numpy", "ndarray", Kind.HOST_ARRAY),
    ("pyopencl.array", "Array", Kind.DEVICE_ARRAY),
    ("jax", "Array", Kind.DEVICE_ARRAY),
)

_CONTAINER, _OTHER = Kind.CONTAINER, Kind.OTHER


@functools.cache
def _classifier(opens: Callable[[type], bool]) -> Callable[[type], Kind]:
    @functools.lru_cache(maxsize=1024)
    def kind_of(cls: type) -> Kind:
        for module, name, kind in _FRAMEWORK_KINDS:
            if issubclass(cls, getattr(sys.modules.get(module), name, ())):
                return kind
        if hasattr(cls, "__cuda_array_interface__"):
            return Kind.DEVICE_ARRAY
        if callable(getattr(cls, "to", None)) and not (is_container(cls) and opens(cls)):
            return Kind.SELF_MOVING
        return _CONTAINER if is_container(cls) else _OTHER

    return kind_of


class Tree:
    """An object that occurs twice is found once, and is one object in the rebuilt tree too."""

    def __init__(self, root: object, opens: Callable[[type], bool], *, opens_root: bool = False) -> None:
        """`opens` says of a class of containers whether to look inside although it has a `to` method."""
        self._root = root
        self._kind_of = _classifier(opens)
        # For each kind that is no container, its objects by their ids.
        self.leaves: list[dict[int, Any]] = [{}, {}, {}, {}, {}]
        self._containers: dict[int, tuple[Any, list[Any]]] = {}  # The inner ones first.
        self._entered: set[int] = set()
        self._in_cycles: list[Any] = []
        (self._open if opens_root else self._visit)(root, 0, False)

    def _visit(self, value: Any, level: int, in_object: bool) -> None:
        kind = self._kind_of(type(value))
        if kind < _CONTAINER:
            self.leaves[kind][id(value)] = value
        elif kind is _CONTAINER and id(value) not in self._containers:
            # The nodes of a configuration point to their parents, and do no harm unless they hold arrays.
            if in_object and id(value) in self._entered:
                self._in_cycles.append(value)
            else:
                self._open(value, level, in_object)

    def _open(self, container: Any, level: int, in_object: bool) -> None:
        if level == MOST_LEVELS:
            raise BadInputError(f"it is nested more than {MOST_LEVELS} levels deep, or contains itself")
        self._entered.add(id(container))
        members = members_of(container)
        kinds = set(map(self._kind_of, set(map(type, members))))
        if len(kinds) == 1 and (only := min(kinds)) < _CONTAINER:
            self.leaves[only].update(zip(map(id, members), members, strict=True))
        elif kinds != {_OTHER}:
            in_object = in_object or type(container) not in (dict, list, tuple)
            for member in members:
                self._visit(member, level + 1, in_object)
        self._containers[id(container)] = (container, members)

    def rebuilt(self, replacements: dict[int, Any]) -> Any:
        """A container in which nothing is replaced stays itself. The others are added to `replacements`."""
        for key, (container, members) in self._containers.items():
            new = list(map(replacements.get, map(id, members), members))
            if any(map(operator.is_not, new, members)):
                replacements[key] = with_members(container, new)
        for container in self._in_cycles:
            if id(container) in replacements:
                raise BadInputError(f"a {type(container).__name__} holds arrays and contains itself")
        return replacements.get(id(self._root), self._root)
