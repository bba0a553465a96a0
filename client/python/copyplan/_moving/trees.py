"""Finds the arrays in nested containers (a pytree), and builds the same containers around other arrays."""

import collections
import copy
import dataclasses
import enum
import functools
import operator
import sys
from typing import Any

from .._errors import BadInputError

MOST_LEVELS = 100


class Kind(enum.IntEnum):
    TENSOR = 0
    HOST_ARRAY = 1
    DEVICE_ARRAY = 2
    MODULE = 3
    PACKED_SEQUENCE = 4  # A named tuple, one of whose tensors must stay on the host.
    MAPPING = 5
    SEQUENCE = 6
    DATACLASS = 7
    OTHER = 8


_FRAMEWORK_KINDS = (
    ("torch", "Tensor", Kind.TENSOR),
    ("torch.nn", "Module", Kind.MODULE),
    ("torch.nn.utils.rnn", "PackedSequence", Kind.PACKED_SEQUENCE),
    ("numpy.ma", "MaskedArray", Kind.OTHER),
    ("numpy", "ndarray", Kind.HOST_ARRAY),
    ("pyopencl.array", "Array", Kind.DEVICE_ARRAY),
    ("jax", "Array", Kind.DEVICE_ARRAY),
)


@functools.lru_cache(maxsize=1024)
def _kind_of(cls: type) -> Kind:
    for module, name, kind in _FRAMEWORK_KINDS:
        if issubclass(cls, getattr(sys.modules.get(module), name, ())):
            return kind
    if hasattr(cls, "__cuda_array_interface__"):
        return Kind.DEVICE_ARRAY
    # Not any Mapping: a shallow copy of another may share its items with the original.
    if issubclass(cls, dict | collections.UserDict):
        return Kind.MAPPING
    if issubclass(cls, list | tuple):
        return Kind.SEQUENCE
    return Kind.DATACLASS if dataclasses.is_dataclass(cls) else Kind.OTHER


_FIRST_CONTAINER, _MAPPING, _SEQUENCE, _OTHER = Kind.MAPPING, Kind.MAPPING, Kind.SEQUENCE, Kind.OTHER


class Tree:
    """An object that occurs twice is found once, and is one object in the rebuilt tree too."""

    def __init__(self, root: object) -> None:
        self._root = root
        # For each kind that is no container, its objects by their ids.
        self.leaves: list[dict[int, Any]] = [{}, {}, {}, {}, {}]
        self._containers: dict[int, tuple[Any, Kind, list[Any]]] = {}  # The inner ones first.
        self._visit(root, 0)

    def _visit(self, value: Any, level: int) -> None:
        cls: type = type(value)
        kind = _kind_of(cls)
        if kind < _FIRST_CONTAINER:
            self.leaves[kind][id(value)] = value
        elif kind is not _OTHER and id(value) not in self._containers:
            if level == MOST_LEVELS:
                raise BadInputError(f"it is nested more than {MOST_LEVELS} levels deep, or contains itself")
            members = _members(value, kind)
            kinds = set(map(_kind_of, set(map(type, members))))
            if len(kinds) == 1 and (only := min(kinds)) < _FIRST_CONTAINER:
                self.leaves[only].update(zip(map(id, members), members, strict=True))
            elif kinds != {_OTHER}:
                for member in members:
                    self._visit(member, level + 1)
            self._containers[id(value)] = (value, kind, members)

    def rebuilt(self, replacements: dict[int, Any]) -> Any:
        """A container in which nothing is replaced stays itself. The others are added to `replacements`."""
        for key, (container, kind, members) in self._containers.items():
            new = list(map(replacements.get, map(id, members), members))
            if any(map(operator.is_not, new, members)):
                replacements[key] = _with_members(container, kind, new)
        return replacements.get(id(self._root), self._root)


def _field_names(record: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(record) if hasattr(record, field.name)]


def _members(container: Any, kind: Kind) -> list[Any]:
    if kind is _MAPPING:
        return list(container.values())
    if kind is _SEQUENCE:
        return list(container)
    return [getattr(container, name) for name in _field_names(container)]


def _with_members(container: Any, kind: Kind, members: list[Any]) -> Any:
    cls = type(container)
    if cls is dict:
        return dict(zip(container, members, strict=True))
    if cls is list:
        return members
    if isinstance(container, tuple):
        return cls._make(members) if hasattr(cls, "_make") else cls(members)
    # A copy keeps what the constructor would not, such as a state dict's `_metadata`.
    new = copy.copy(container)
    if kind is _SEQUENCE:
        new[:] = members
    elif kind is _MAPPING:
        for key, member in zip(container.keys(), members, strict=True):
            new[key] = member
    else:
        for name, member in zip(_field_names(container), members, strict=True):
            object.__setattr__(new, name, member)  # It may be frozen.
    return new
