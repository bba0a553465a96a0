"""Files that are written under temporary names, and renamed only once all are complete."""

import collections
import contextlib
import errno
import io
import os
import stat
from collections.abc import Iterator

from .._errors import BadInputError
from .stored import printable


class AtomicWriter:
    """Leaving the `with` block renames them or, after an exception, removes them."""

    def __init__(self, durable: bool) -> None:
        self._durable = durable
        self._targets: dict[str, str] = {}

    @contextlib.contextmanager
    def create(self, path: str) -> Iterator[int]:
        """Gives a descriptor. As with open(), a link is followed and a file keeps its permissions."""
        target = os.path.realpath(path)
        folder, name = os.path.split(target)
        temporary = os.path.join(folder, f".{name[:50]}.{os.urandom(6).hex()}.tmp")
        try:
            mode = _mode_to_keep(target)
            self._targets[temporary] = target
            with io.FileIO(temporary, "x+") as file:  # The library maps only what it may read too.
                if mode is not None:
                    with contextlib.suppress(OSError):  # Some file systems have no permissions.
                        os.fchmod(file.fileno(), mode)
                yield file.fileno()
                if self._durable:
                    os.fsync(file.fileno())
        except OSError as error:
            if error.errno is None:
                raise
            raise OSError(error.errno, error.strerror, path) from None

    def __enter__(self) -> "AtomicWriter":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self._rename()
        finally:
            for temporary in self._targets:
                with contextlib.suppress(OSError):
                    os.unlink(temporary)

    def _rename(self) -> None:
        # In one call, so that no KeyboardInterrupt leaves new shards among old ones.
        collections.deque(map(os.replace, self._targets, self._targets.values()), 0)
        for folder in set(map(os.path.dirname, self._targets)) if self._durable else ():
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _mode_to_keep(path: str) -> int | None:
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(mode):
        raise BadInputError(f"{printable(path)}: it exists, and is not a regular file")
    if not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return stat.S_IMODE(mode)


def write_at(descriptor: int, memory: memoryview, offset: int) -> None:
    while memory:
        count = os.pwrite(descriptor, memory, offset)
        memory, offset = memory[count:], offset + count
