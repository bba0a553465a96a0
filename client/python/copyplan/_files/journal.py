"""A hidden file beside a checkpoint, in which saves list the files that they would leave behind if killed.

It spares the next save a search of the folder, and any guess about whose a file is. Its locks, which end with
their process, tell whether another save is running, and let saves take turns at changing the folder.
"""

import contextlib
import errno
import fcntl
import os
import stat
import struct
import threading
import zlib
from collections.abc import Iterable, Iterator

_FLOCK = struct.Struct("hhqqi4x")
_RUNNING_BYTE, _TURN_BYTE = 0, 1
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EINVAL)

_in_turn: set[tuple[int, str]] = set()  # Threads, each with its journal's path.


def hidden_path(path: str, tag: str = "") -> str:
    """The journal of the checkpoint at `path` or, with a tag, one of its temporary files."""
    folder, name = os.path.split(path)
    # The checksum tells long names apart after they have been cut.
    return os.path.join(folder, f".{name[:50]}.{zlib.crc32(os.fsencode(name)):08x}{tag}.tmp")


class Journal:
    """A save also works where the journal is another user's, or cannot be locked. It is then never alone."""

    def __init__(self, checkpoint: str) -> None:
        self._path = hidden_path(checkpoint)
        self._key = (threading.get_ident(), self._path)
        self.descriptor: int | None = None
        # A signal handler may save in the middle of its own thread's turn, and would wait for ever.
        self.is_nested = self._key in _in_turn
        self._has_locks = not self.is_nested

    def open(self) -> None:
        while self.descriptor is None:
            try:
                self.descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            except PermissionError:
                return
            with contextlib.ExitStack() as unless_joined:
                unless_joined.callback(self.close)
                if self._join(self.descriptor):
                    unless_joined.pop_all()

    def _join(self, descriptor: int) -> bool:
        """False if the last save to end has removed the journal since it was opened here."""
        try:
            with self.turn():
                if not os.path.samestat(os.fstat(descriptor), os.lstat(self._path)):
                    return False
                self._lock(fcntl.F_RDLCK, _RUNNING_BYTE)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ESTALE):
                raise
            return False
        self._share(descriptor)
        return True

    def _share(self, descriptor: int) -> None:
        """Whoever may replace the checkpoint may also clear up after this save."""
        folder = os.stat(os.path.dirname(self._path))
        writers = 0 if folder.st_mode & stat.S_ISVTX else folder.st_mode & 0o022
        if writers:
            with contextlib.suppress(OSError):
                os.fchmod(descriptor, 0o600 | writers | writers << 1)
                os.fchown(descriptor, -1, folder.st_gid)

    def close(self) -> None:
        if self.descriptor is not None:
            with contextlib.suppress(OSError):  # A child that was forked meanwhile would keep the lock.
                self._lock(fcntl.F_UNLCK, _RUNNING_BYTE)
            descriptor, self.descriptor = self.descriptor, None
            os.close(descriptor)

    def _lock(self, kind: int, byte: int, command: int = fcntl.F_OFD_SETLKW) -> int | None:
        """These locks belong to the open file, so they also work between threads."""
        if self.descriptor is None or not self._has_locks:
            return None
        try:
            answer = fcntl.fcntl(self.descriptor, command, _FLOCK.pack(kind, os.SEEK_SET, byte, 1, 0))
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            self._has_locks = False
            return None
        return int(_FLOCK.unpack(answer)[0])

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """The methods below are called within this."""
        try:
            _in_turn.add(self._key)
            self._lock(fcntl.F_WRLCK, _TURN_BYTE)
            yield
        finally:
            self._lock(fcntl.F_UNLCK, _TURN_BYTE)
            if not self.is_nested:
                _in_turn.discard(self._key)

    def is_alone(self) -> bool:
        return self._lock(fcntl.F_WRLCK, _RUNNING_BYTE, fcntl.F_OFD_GETLK) == fcntl.F_UNLCK

    def add(self, paths: Iterable[str]) -> None:
        if self.descriptor is not None:
            # Each name starts with the separator, because the one before it may have been cut short.
            text = b"".join(b"\0" + os.fsencode(os.path.basename(path)) for path in paths)
            os.lseek(self.descriptor, 0, os.SEEK_END)
            while text:
                text = text[os.write(self.descriptor, text) :]

    def paths(self) -> set[str]:
        if self.descriptor is None:
            return set()
        names = os.fsdecode(os.pread(self.descriptor, os.fstat(self.descriptor).st_size, 0)).split("\0")
        return {os.path.join(os.path.dirname(self._path), name) for name in names if name and "/" not in name}

    def leave(self) -> None:
        """Removes the journal, unless another save is known to be running."""
        if self.descriptor is not None and not self.is_nested and (self.is_alone() or not self._has_locks):
            os.unlink(self._path)
        # Within the turn, so that of two saves that end together, the second finds itself alone.
        self._lock(fcntl.F_UNLCK, _RUNNING_BYTE)
