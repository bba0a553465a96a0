"""Takes a container apart into its items and attributes, and builds its like around others.

None of the container's own code runs. A constructor may take other arguments, `__setitem__` may refuse, and a
copy may share its storage with the original.
"""

import collections
import contextlib
import dataclasses
import functools
import sys
import types
from collections.abc import Mapping, Sequence, Set, ValuesView
from typing import Any

from .._errors import BadInputError

_MAPPINGS = (collections.OrderedDict, dict, types.MappingProxyType)
_COLLECTIONS: tuple[type, ...] = (list, tuple, collections.deque, set, frozenset, type({}.values()))
# Any other container, such as a UserDict or a dataclass, keeps all that it holds in attributes.
_RECORDS = (types.SimpleNamespace, object)


def is_container(cls: type) -> bool:
    return _is_pythons(cls) or _is_jax_node(cls)


def _is_pythons(cls: type) -> bool:
    if issubclass(cls, Mapping | Sequence | Set | ValuesView | types.SimpleNamespace):
        return not issubclass(cls, str | bytes)
    return dataclasses.is_dataclass(cls)


@functools.lru_cache(maxsize=1024)
def _is_jax_node(cls: type) -> bool:
    """A class that was registered with JAX as a pytree has its own way to be taken apart and rebuilt."""
    registered = getattr(sys.modules.get("jax._src.tree_util"), "_registry", ())
    return cls in registered and cls is not type(None) and not _is_pythons(cls)


def _flattened_by_jax(node: Any) -> Any:
    return sys.modules["jax"].tree_util.tree_flatten(node, lambda each: each is not node)


def members_of(container: Any) -> list[Any]:
    cls: type = type(container)
    if cls is dict:
        return list(container.values())
    if cls is list or cls is tuple:
        return list(container)
    if _is_jax_node(cls):
        return list(_flattened_by_jax(container)[0])
    base = _built_in_base(cls)
    items = (
        () if base in _RECORDS else base.values(container) if base in _MAPPINGS else base.__iter__(container)
    )
    return [*items, *_attributes(container).values()]


def with_members(container: Any, members: list[Any]) -> Any:
    """`members` are in the order of `members_of`."""
    cls: type = type(container)
    if cls is dict:
        return dict(zip(container, members, strict=True))
    if cls is list or cls is tuple:
        return cls(members)
    if _is_jax_node(cls):
        return _flattened_by_jax(container)[1].unflatten(members)
    names = list(_attributes(container))
    count = len(members) - len(names)
    try:
        new = _with_items(container, members[:count])
    except TypeError as error:
        raise BadInputError(f"a {cls.__name__} cannot be rebuilt around its moved arrays: {error}") from None
    if _instance_dict(container) is container:
        object.__setattr__(new, "__dict__", new)
    for name, member in zip(names, members[count:], strict=True):
        if isinstance(name, types.MemberDescriptorType):
            name.__set__(new, member)
        else:
            _instance_dict(new)[name] = member
    return new


def _with_items(container: Any, items: list[Any]) -> Any:
    cls: Any = type(container)
    base = _built_in_base(cls)
    if _is_struct_sequence(cls):
        return cls(items)
    if base is types.MappingProxyType:
        return cls(dict(zip(container, items, strict=True)))
    if base is tuple or base is frozenset:
        return base.__new__(cls, items)
    new = base.__new__(cls)
    if base in _MAPPINGS:
        for key, item in zip(base.keys(container), items, strict=True):
            base.__setitem__(new, key, item)
    elif base is collections.deque:
        base.__init__(new, items, container.maxlen)
    elif base not in _RECORDS:
        base.__init__(new, items)
    return new


def _attributes(container: Any) -> dict[Any, Any]:
    """By name, or by descriptor for a slot. A dict that is its own `__dict__` has them as items."""
    own = _instance_dict(container)
    found = {} if own is container else dict(own)
    cls: type = type(container)
    for slot in _slots(cls):
        with contextlib.suppress(AttributeError):  # It has not been set.
            found[slot] = slot.__get__(container)
    return found


def _instance_dict(container: Any) -> Any:
    try:
        return object.__getattribute__(container, "__dict__")
    except AttributeError:
        return {}


@functools.lru_cache(maxsize=1024)
def _built_in_base(cls: type) -> Any:
    return next(base for base in (*_MAPPINGS, *_COLLECTIONS, *_RECORDS) if issubclass(cls, base))


@functools.lru_cache(maxsize=1024)
def _slots(cls: type) -> list[Any]:
    """A defaultdict's factory is one too."""
    return [
        member
        for each in (() if _is_struct_sequence(cls) else cls.__mro__)
        for name, member in vars(each).items()
        if isinstance(member, types.MemberDescriptorType) and name != "__dict__"
    ]


def _is_struct_sequence(cls: type) -> bool:
    """A named tuple that is written in C, such as the result of `torch.topk`."""
    return hasattr(cls, "n_sequence_fields")
