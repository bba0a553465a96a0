"""From arrays to files. All are checked before anything is written."""

import ctypes
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .. import _native
from .._adapters import adapter_of, view_of
from .._allocation import dtype_of
from .._errors import BadInputError
from .._movers import Movers
from .._view import View
from . import atomic, npy_format, rearranging, safetensors_format, shards
from .pieces import Jobs, host_steps
from .progress import Progress
from .stored import Entry, Path, brief, path_text, printable

_OTHER_SUFFIXES = (".npy", ".npz", ".pt", ".pth", ".ckpt", ".pkl", ".json")

_parse_size = _native._checked("parse_size", ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)


class _Item(NamedTuple):
    entry: Entry
    view: View
    swap: Any = None  # Its dtype, if the file wants the other byte order.


class _Content(NamedTuple):
    header: bytes
    items: Sequence[_Item]


def save(
    movers: Movers,
    state: Any,
    path: Path,
    metadata: Mapping[str, Any] | None,
    shard_size: int | str | None,
    durable: bool,
    show_progress: bool | None,
) -> None:
    if isinstance(state, str | os.PathLike):
        raise BadInputError("the arrays come first, and then the path")
    text = path_text(path)
    target, index_metadata = text, None
    if not isinstance(state, Mapping):
        contents = [_npy_content(state, text, has_options=metadata is not None or shard_size is not None)]
    elif shard_size is not None or text.endswith((shards.INDEX_SUFFIX, os.sep)) or os.path.isdir(text):
        target = _index_path(text)
        in_header = shards.header_metadata(metadata, has_index=True)
        contents = [_safetensors_content(group, in_header) for group in _groups(_tensors(state), shard_size)]
        index_metadata = dict(metadata or {})
    elif text.lower().endswith(_OTHER_SUFFIXES):
        raise BadInputError(f"{printable(text)}: a dict is saved as safetensors, so name it .safetensors")
    else:
        contents = [_safetensors_content(_tensors(state), shards.header_metadata(metadata, has_index=False))]

    total = sum(item.entry.nbytes for content in contents for item in content.items)
    with Progress("Saving", text, total, show_progress) as progress:
        files = [
            atomic.NewFile(
                [item.entry.name for item in content.items],
                functools.partial(_write, movers, content, progress),
            )
            for content in contents
        ]
        if index_metadata is None:
            atomic.save_file(target, files[0], durable)
        else:
            atomic.save_shards(target, files, list(state), {**index_metadata, "total_size": total}, durable)


def _view_and_dtype(array: Any, role: str) -> tuple[View, Any]:
    array = adapter_of(array).materialized(array)
    view = view_of(array, role)
    return view, dtype_of(array, view)


def _npy_content(array: Any, path: str, has_options: bool) -> _Content:
    if hasattr(array, "state_dict"):
        raise BadInputError(f"state is a {type(array).__name__}: save its state_dict()")
    view, dtype = _view_and_dtype(array, "state")
    if not path.lower().endswith(".npy") or has_options:
        raise BadInputError(
            f"{printable(path)}: one array is saved as .npy, with no metadata or shards; "
            "safetensors needs a dict"
        )
    entry = Entry("", dtype, view.shape, 0, view.nbytes, view.is_fortran())
    return _Content(npy_format.make_header(entry), [_Item(entry, view)])


def _tensors(state: Mapping[Any, Any]) -> list[_Item]:
    items = []
    for name, array in state.items():
        if not isinstance(name, str):
            raise BadInputError(f"state has the key {brief(name)}, and safetensors has only text as names")
        if isinstance(array, Mapping):
            raise BadInputError(f"state[{brief(name)}] is a dict, and safetensors holds no nested ones")
        view, dtype = _view_and_dtype(array, f"state[{brief(name)}]")
        entry = Entry(name, getattr(dtype, "name", dtype), view.shape, 0, view.nbytes)
        items.append(_Item(entry, view, None if getattr(dtype, "isnative", True) else dtype))
    return items


def _safetensors_content(items: list[_Item], metadata: Mapping[str, str] | None) -> _Content:
    # Widest first, so that each tensor is aligned for readers that map the file.
    ordered = sorted(items, key=lambda item: -item.view.itemsize)
    return _Content(safetensors_format.make_header([item.entry for item in ordered], metadata), ordered)


def _index_path(path: str) -> str:
    if path.endswith(".safetensors"):
        raise BadInputError(
            f"{printable(path)}: shards need a folder, or a name that ends in {shards.INDEX_SUFFIX}"
        )
    return path if path.endswith(shards.INDEX_SUFFIX) else os.path.join(path, f"model{shards.INDEX_SUFFIX}")


def _groups(items: list[_Item], shard_size: int | str | None) -> list[list[_Item]]:
    """One for each shard. A tensor that is larger than a shard has one to itself."""
    limit = ctypes.c_uint64(2**63)
    if shard_size is not None:
        try:
            _parse_size(str(shard_size).encode(errors="replace"), None, ctypes.byref(limit))
        except BadInputError as error:
            raise BadInputError(f"shard_size: {error}") from None
    groups: list[list[_Item]] = [[]]
    size = 0
    for item in items:
        size += item.entry.nbytes
        if size > limit.value and groups[-1]:
            groups.append([])
            size = item.entry.nbytes
        groups[-1].append(item)
    return groups


def _write(movers: Movers, content: _Content, progress: Progress, descriptor: int, path: str) -> None:
    atomic.write_at(descriptor, memoryview(content.header), 0)
    jobs = Jobs(movers, uploads=False)
    offset = len(content.header)
    for entry, view, swap in content.items:
        if not entry.nbytes:
            continue
        if swap is not None or not view.is_dense(entry.fortran_order):
            view = rearranging.dense_copy(movers, view, swap)
        if view.side == "host":
            for memory, place in host_steps(view, offset, progress):
                atomic.write_at(descriptor, memory, place)
        else:
            jobs.add(view, offset)
        offset += entry.nbytes
    jobs.run(descriptor, path, progress)
