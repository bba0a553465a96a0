"""A model in several safetensors files, with an index that says which holds each tensor."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from .._errors import BadInputError
from .stored import StoredFile, brief, json_at, printable, short_list

INDEX_SUFFIX = ".safetensors.index.json"
_SHARD = re.compile(r"(.*)-\d{5,}-of-\d{5,}\.safetensors")


def model_in(folder: str) -> str:
    """The folder's one index or, without any, its one safetensors file."""
    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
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


def read_index(file: StoredFile) -> tuple[dict[str, str], dict[str, Any]]:
    """The path of each tensor's shard, and the metadata."""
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
    return {name: paths[shard] for name, shard in shards.items()}, metadata


def shard_paths(index: str, count: int) -> list[str]:
    stem = index.removesuffix(INDEX_SUFFIX)
    return [f"{stem}-{number:05}-of-{count:05}.safetensors" for number in range(1, count + 1)]


def make_index(paths: Mapping[str, str], total_size: int, metadata: Mapping[str, str] | None) -> bytes:
    index = {
        "metadata": {**(metadata or {}), "total_size": total_size},
        "weight_map": {name: os.path.basename(path) for name, path in paths.items()},
    }
    return f"{json.dumps(index, indent=2)}\n".encode()


def own_shards(index: str) -> set[str]:
    """Those that an index lists, if it exists, and that bear its name."""
    try:
        with StoredFile(index) as file:
            paths = set(read_index(file)[0].values())
    except (OSError, BadInputError):
        return set()
    return {path for path in paths if (match := _SHARD.fullmatch(path)) and match[1] + INDEX_SUFFIX == index}
