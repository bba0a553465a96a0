"""An open file, and the arrays that its header lists."""

import io
import os
import stat
from typing import Any, NamedTuple

from .._errors import BadInputError

Path = str | bytes | os.PathLike[str]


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


def counted(names: list[str], most: int = 3) -> str:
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

    def mistaken(self, otherwise: str) -> BadInputError:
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
        now = os.fstat(self.fileno())
        if (now.st_size, now.st_mtime_ns) != (self.size, self._opened.st_mtime_ns):
            raise self.error("it was changed while it was read")
