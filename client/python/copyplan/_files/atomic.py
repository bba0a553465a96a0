"""Replaces a checkpoint so that, whenever the process or the power fails, it is all old or all new.

Files are written under temporary names. New shards then take names that no index lists, so one step switches
every reader over: renaming the file or the index into place, or removing the single file that hides an index.
"""

import contextlib
import errno
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from . import shards
from .access import Access, grant
from .checkpoint import Checkpoint, exists
from .journal import Journal, hidden_path

_TEMPORARY_TAG = re.compile(r"\.[0-9a-f]{12}-\d+(?=\.tmp$)")

Writer = Callable[[int, str], None]  # It takes a descriptor, and the path to name in errors.


class NewFile(NamedTuple):
    tensors: Sequence[str]
    write: Writer


def save_file(path: str, file: NewFile, durable: bool) -> None:
    with _Save(path, [file.tensors], durable).running() as save:
        save.write(0, file.write, path)
        with _naming(path), save.committing() as old:
            save.switch(old, save.single)


def save_shards(
    path: str, files: Sequence[NewFile], order: Iterable[str], metadata: dict[str, Any], durable: bool
) -> None:
    """`path` is that of the index, which lists the tensors in `order`."""
    _make_folder(os.path.realpath(os.path.dirname(path)), durable)
    single = path.removesuffix(".index.json")
    with _Save(single, [*(file.tensors for file in files), None], durable).running() as save:
        for number, shown in enumerate(shards.shard_paths(single, len(files))):
            save.write(number, files[number].write, shown)
        with _naming(path), save.committing() as old:
            paths, counts = old.next_shards(len(files), tagged=save.journal.is_nested)
            holders = {name: shard for shard, file in zip(paths, files, strict=True) for name in file.tensors}
            index = shards.make_index(shards.Index({name: holders[name] for name in order}, metadata, counts))
            save.write(-1, lambda descriptor, _: write_at(descriptor, memoryview(index), 0), path)
            save.place_shards(paths)
            save.switch(old, f"{save.single}.index.json")


class _Save:
    def __init__(self, single: str, files: Sequence[Sequence[str] | None], durable: bool) -> None:
        """`files` has the tensors of each new file, or None for an index, which comes last."""
        self._shown, self._files = single, files
        self._folder = os.path.realpath(os.path.dirname(single))
        self.single = os.path.join(self._folder, os.path.basename(single))
        self.journal = Journal(self.single)
        tag = os.urandom(6).hex()
        self._temporaries = [hidden_path(self.single, f".{tag}-{number}") for number in range(len(files))]
        self._accesses: list[Access | None] = []
        self._noted: set[str] = set()
        self._unsynced: list[str] = []
        self._syncs = durable

    @contextlib.contextmanager
    def running(self) -> Iterator["_Save"]:
        with contextlib.closing(self.journal):
            try:
                with _naming(self._shown):
                    self.journal.open()
                with self.journal.turn():
                    if self.journal.is_alone():
                        self._clear(self.journal.paths())  # Now, because this save may need the room.
                    old = self._find_old()
                    old.require_replaceable()
                    with _naming(self._shown):
                        self._accesses = list(map(old.access_for, self._files))
                        self._note(self._temporaries)
                yield self
            finally:
                # What cannot be cleared away now stays in the journal, for the next save.
                with contextlib.suppress(OSError), self.journal.turn():
                    self._finish()

    def _find_old(self) -> Checkpoint:
        old = Checkpoint(self.single)
        self._syncs |= bool(old.forms)  # Under a new name nothing is at stake, so nothing waits for the disk.
        return old

    def _note(self, paths: Sequence[str]) -> None:
        """For files that are to go unless the index lists them."""
        self._noted.update(paths)
        self.journal.add(paths)
        if paths and self._syncs and self.journal.descriptor is not None:
            _sync(self.journal.descriptor)

    def write(self, number: int, write: Writer, shown: str) -> None:
        temporary, access = self._temporaries[number], self._accesses[number]
        with _naming(shown):
            # The library maps only what it may read too. Nobody else may open it before it has its access.
            descriptor = os.open(temporary, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600 if access else 0o666)
            try:
                if access:
                    grant(descriptor, access)
                write(descriptor, shown)
                if self._syncs:
                    _sync(descriptor)
                else:
                    self._unsynced.append(temporary)
            finally:
                os.close(descriptor)

    @contextlib.contextmanager
    def committing(self) -> Iterator[Checkpoint]:
        """Gives the checkpoint that is there now, which another save may have made since this one began."""
        with self.journal.turn():
            old = self._find_old()
            if self.journal.is_nested and len(old.forms) > 1:
                # Each save might remove the form that the other has just written.
                raise OSError(errno.EBUSY, "The interrupted save is changing between shards and one file")
            for temporary in self._unsynced if self._syncs else ():
                _sync_path(temporary)
            yield old

    def place_shards(self, paths: Sequence[str]) -> None:
        self._note(paths)
        for temporary, path in zip(self._temporaries[:-1], paths, strict=True):
            os.replace(temporary, path)
        self._sync_folder()

    def switch(self, old: Checkpoint, path: str) -> None:
        other_forms = [form for form in old.forms if form != path]
        self._note([*old.shards, *other_forms])
        os.replace(self._temporaries[-1], path)
        self._sync_folder()
        for form in other_forms:
            os.unlink(form)
            self._sync_folder()

    def _sync_folder(self) -> None:
        if self._syncs:
            _sync_path(self._folder)

    def _finish(self) -> None:
        noted = self.journal.paths()
        self._clear(noted if self.journal.is_alone() else self._noted)
        # If a change of form was left half done, the journal tells `load` that the single file counts.
        forms = (self.single, f"{self.single}.index.json")
        if noted.isdisjoint(forms) or not all(map(exists, forms)):
            self.journal.leave()

    def _clear(self, paths: set[str]) -> None:
        """Removes only this checkpoint's temporary files and unlisted shards, whatever a journal says."""
        # These go first. If locks do not reach another host, a save there then fails before it switches.
        _remove(path for path in paths if self._is_temporary(path))
        found = {path for path in paths if shards.is_shard_of(self.single, path) and exists(path)}
        if found and (unlisted := found - Checkpoint(self.single).shards):
            _sync_path(self._folder)  # A killed save may have switched without that.
            _remove(unlisted)

    def _is_temporary(self, path: str) -> bool:
        return _TEMPORARY_TAG.subn("", path) == (hidden_path(self.single), 1)


@contextlib.contextmanager
def _naming(path: str) -> Iterator[None]:
    """Errors name the user's path, and not a hidden file."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, path) from None


def _make_folder(folder: str, durable: bool) -> None:
    if not os.path.isdir(folder):
        _make_folder(os.path.dirname(folder), durable)
        os.makedirs(folder, exist_ok=True)
        if durable:
            _sync_path(os.path.dirname(folder))


def _remove(paths: Iterable[str]) -> None:
    for path in paths:
        with contextlib.suppress(FileNotFoundError, PermissionError):
            os.unlink(path)


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network file systems sync no folder.
            raise


def _sync_path(path: str) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except PermissionError:  # One may write to a folder that one may not list.
        os.sync()
        return
    try:
        _sync(descriptor)
    finally:
        os.close(descriptor)


def write_at(descriptor: int, memory: memoryview, offset: int) -> None:
    while memory:
        count = os.pwrite(descriptor, memory, offset)
        memory, offset = memory[count:], offset + count
