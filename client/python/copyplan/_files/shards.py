"""A model in several safetensors files, with an index that says which holds each tensor."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._errors import BadInputError
from .journal import hidden_path
from .stored import StoredFile, brief, json_at, printable, short_list

INDEX_SUFFIX = ".safetensors.index.json"
_SHARD = re.compile(r"(.*)-\d{5,}-of-\d{5,}\.safetensors")
_TAG = re.compile(r"-[0-9a-f]{12}$")
_EARLIER_COUNTS = "earlier_shard_counts"
_TOTALS = ("total_size", "total_parameters")


class Index(NamedTuple):
    paths: dict[str, str]  # Of each tensor's shard.
    metadata: dict[str, Any]
    earlier_counts: list[int]  # Of the saves before this one, whose shards had plain names.


def model_in(folder: str) -> str:
    """The folder's one index or, without any, its one safetensors file."""
    listed = set(os.listdir(folder))
    names = sorted(name for name in listed if not name.startswith("."))
    # While a save changes a checkpoint's form, the single file is the checkpoint for as long as it exists.
    for single in [name for name in names if hidden_path(name) in listed]:
        names = [name for name in names if name != f"{single}.index.json" and not is_shard_of(single, name)]
    indexes = [name for name in names if name.endswith(INDEX_SUFFIX)]
    files = [name for name in names if name.endswith(".safetensors")]
    rivals = [name for name in files if f"{name}.index.json" in indexes]
    found = indexes + rivals if indexes else files
    if not found:
        raise BadInputError(f"{printable(folder)}: it has no .safetensors file, and no index of them")
    if not indexes and all(map(_SHARD.fullmatch, files)):
        raise BadInputError(f"{printable(folder)}: it has shards, but not their index, *{INDEX_SUFFIX}")
    if len(found) > 1:
        raise BadInputError(f"{printable(folder)}: it has {short_list(found)}; name the one to load")
    return os.path.join(folder, found[0])


def is_index(path: str) -> bool:
    return path.lower().endswith(".json")


def read_index(file: StoredFile) -> Index:
    index = json_at(file, 0, file.size, "index")
    shards = index.get("weight_map") if isinstance(index, dict) else None
    if not isinstance(shards, dict):
        raise file.error("it is not an index of shards: it has no weight_map")
    paths = {}
    for name, shard in shards.items():
        if not isinstance(shard, str) or not shard or not shard.isprintable():
            raise file.error(f"the shard of {brief(name)} is {brief(shard)}, not a file's name")
        if shard not in paths:
            if os.path.isabs(shard) or ".." in shard.split("/"):
                raise file.error(f"the shard {brief(shard)} lies outside the index's folder")
            paths[shard] = os.path.join(os.path.dirname(file.path), shard)
    metadata = index["metadata"] if isinstance(index.get("metadata"), dict) else {}
    counts = index[_EARLIER_COUNTS] if isinstance(index.get(_EARLIER_COUNTS), list) else []
    return Index({name: paths[shard] for name, shard in shards.items()}, metadata, counts)


def shard_paths(single: str, count: int, tag: str = "") -> list[str]:
    """`single` is the path that the checkpoint would have as one file."""
    stem = single.removesuffix(".safetensors")
    return [f"{stem}{tag}-{number:05}-of-{count:05}.safetensors" for number in range(1, count + 1)]


def is_shard_of(single: str, path: str) -> bool:
    match = _SHARD.fullmatch(path)
    return match is not None and single in (
        f"{stem}.safetensors" for stem in (match[1], _TAG.sub("", match[1]))
    )


def make_index(index: Index) -> bytes:
    members: dict[str, Any] = {
        "metadata": index.metadata,
        "weight_map": {name: os.path.basename(path) for name, path in index.paths.items()},
    }
    if index.earlier_counts:
        members[_EARLIER_COUNTS] = index.earlier_counts
    return f"{json.dumps(members, indent=2)}\n".encode()


def header_metadata(metadata: Any, *, has_index: bool) -> Any:
    """A header holds only text. Totals, and an index's other JSON values, belong to the index alone."""
    if not isinstance(metadata, Mapping) or not metadata:
        return metadata
    kept = {}
    for key, value in metadata.items():
        if isinstance(value, str) or not (key in _TOTALS or (has_index and isinstance(key, str))):
            kept[key] = value
        else:
            try:
                json.dumps({key: value})
            except (TypeError, ValueError) as error:
                raise BadInputError(f"metadata[{brief(key)}] is neither text nor JSON: {error}") from None
    return kept or None
