"""An open file, the arrays that its header lists, and the checks that all formats share."""

import io
import json
import math
import os
import stat
from typing import Any, NamedTuple

from .._errors import BadInputError

Path = str | bytes | os.PathLike[str]

MOST_JSON_BYTES = 100_000_000  # As in the safetensors library.
_MOST_DIMENSIONS = 64


class Entry(NamedTuple):
    """An array in a file."""

    name: str
    dtype: Any  # Its name in PyTorch and NumPy or, in a .npy file, NumPy's own object.
    shape: tuple[int, ...]
    offset: int
    nbytes: int
    fortran_order: bool = False

    @property
    def role(self) -> str:
        """Names it in errors."""
        return brief(self.name) if self.name else "the array"

    @property
    def is_swapped(self) -> bool:
        return not getattr(self.dtype, "isnative", True)

    @property
    def native_dtype(self) -> Any:
        return self.dtype.newbyteorder("=") if self.is_swapped else self.dtype


def path_text(path: Path) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise BadInputError(f"path is a {type(path).__name__}, not text or a Path")
    text = os.fsdecode(path)
    if not text or "\0" in text:
        raise BadInputError("the path is empty, or holds a NUL character")
    return os.path.expanduser(text)


def printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def brief(value: object) -> str:
    """For a message: safe on a terminal, and short whatever the file holds."""
    text = repr(value)
    return text if len(text) <= 120 else f"{text[:120]}..."


def short_list(names: list[str], most: int = 3) -> str:
    listed = ", ".join(map(brief, names[:most]))
    return listed if len(names) <= most else f"{listed} and {len(names) - most:,} more"


# What people pass by mistake, by how it begins.
_OTHER_FILES = {
    (b"version https://git-lfs",): "a Git LFS pointer, not the file itself: run `git lfs pull`",
    (b"PK\3\4",): "a zip archive, as torch.save and numpy.savez write, and nothing is unzipped or unpickled",
    (b"\x80\2", b"\x80\3", b"\x80\4", b"\x80\5"): "a pickle, and nothing is ever unpickled",
    (b"<!DOCTYPE", b"<!doctype", b"<html", b"<?xml"): "a web page: the download has probably failed",
    (b"GGUF",): "a GGUF file, not safetensors or .npy",
    (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ"): "compressed: unpack it first",
    (bytes(16),): "full of zeros at its start: the download has probably not finished",
}


class StoredFile(io.FileIO):
    """It is read and never mapped, so one that shrinks raises an error and no SIGBUS."""

    def __init__(self, path: str) -> None:
        # A pipe would wait for a writer.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise BadInputError(f"{printable(path)}: it is not a regular file")
        super().__init__(path)
        self.path = path
        self._opened = os.fstat(self.fileno())
        self.size = self._opened.st_size
        self.start = os.pread(self.fileno(), 32, 0)

    def error(self, fault: str) -> BadInputError:
        return BadInputError(f"{printable(self.path)}: {fault}")

    def wrong_format(self, otherwise: str) -> BadInputError:
        """For a file that is not of its format at all."""
        if not self.start:
            return self.error("it is empty")
        kinds = (
            f"it is {kind}" for starts, kind in _OTHER_FILES.items() if self.start.lstrip().startswith(starts)
        )
        return self.error(next(kinds, otherwise))

    def require_size(self, size: int) -> None:
        if size > self.size:
            raise self.error(
                "it is cut short, as by an unfinished download: "
                f"it has {self.size:,} bytes and needs {size:,}"
            )

    def bytes_at(self, offset: int, size: int) -> bytearray:
        self.require_size(offset + size)
        content = bytearray(size)
        self.fill(memoryview(content), offset)
        return content

    def fill(self, memory: memoryview, offset: int) -> None:
        while memory:
            count = os.preadv(self.fileno(), [memory], offset)
            if not count:
                raise self.error(f"the file shrank while it was read: it now lacks byte {offset:,}")
            memory, offset = memory[count:], offset + count

    def require_unchanged(self) -> None:
        self._require_same(os.fstat(self.fileno()))

    def require_in_place(self) -> None:
        """Its path must still lead to it."""
        self._require_same(os.stat(self.path))

    def reopened(self) -> "StoredFile":
        """Itself, unless it has been closed."""
        if not self.closed:
            return self
        file = StoredFile(self.path)
        try:
            self._require_same(file._opened)
        except BadInputError:
            file.close()
            raise
        return file

    def _require_same(self, now: os.stat_result) -> None:
        if (now.st_ino, now.st_size, now.st_mtime_ns) != (
            self._opened.st_ino,
            self.size,
            self._opened.st_mtime_ns,
        ):
            raise self.error("it was changed while it was read")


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
        raise (file.error(fault) if offset else file.wrong_format(fault)) from None


def are_counts(values: object) -> bool:
    return (
        isinstance(values, list | tuple)
        and len(values) <= _MOST_DIMENSIONS
        and all(type(value) is int and 0 <= value < 2**63 for value in values)
    )


def is_shape(values: Any) -> bool:
    """Even an empty array has strides, which must not overflow."""
    return are_counts(values) and math.prod(filter(None, values)) < 2**59
