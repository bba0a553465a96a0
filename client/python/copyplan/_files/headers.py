"""What the formats' headers share."""

import json
import math
from typing import Any

from .stored import StoredFile, brief

MOST_JSON_BYTES = 100_000_000  # As in the safetensors library.
_MOST_DIMENSIONS = 64


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"{brief(key)} is there twice")
            seen.add(key)
    return members


def json_at(file: StoredFile, offset: int, size: int, what: str) -> Any:
    if size > MOST_JSON_BYTES:
        raise file.error(f"its {what} has {size:,} bytes, and the limit is {MOST_JSON_BYTES:,}")
    text = file.bytes_at(offset, size)
    try:
        return json.loads(text, object_pairs_hook=_unique)
    except RecursionError:
        raise file.error(f"its {what} is nested too deeply") from None
    except ValueError as error:
        fault = f"its {what} is not valid JSON: {error}"
        raise (file.error(fault) if offset else file.mistaken(fault)) from None


def are_counts(values: object) -> bool:
    return (
        isinstance(values, list | tuple)
        and len(values) <= _MOST_DIMENSIONS
        and all(type(value) is int and 0 <= value < 2**63 for value in values)
    )


def is_shape(values: Any) -> bool:
    """Even an empty array has strides, which must not overflow."""
    return are_counts(values) and math.prod(filter(None, values)) < 2**59
