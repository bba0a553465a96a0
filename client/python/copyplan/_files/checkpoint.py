"""What a save finds at its path: a file, or shards with their index, or both, or nothing."""

import errno
import functools
import os
import stat
from collections.abc import Iterable

from .._errors import BadInputError
from . import shards
from .access import Access, access_of
from .stored import StoredFile, printable


def _mode(path: str, follow: bool = True) -> int:
    """0 for an absent file. Unlike os.path.exists, it does not take a failing disk for that."""
    try:
        return os.stat(path, follow_symlinks=follow).st_mode
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENAMETOOLONG):
            raise
        return 0


def exists(path: str) -> bool:
    return bool(_mode(path, follow=False))


def _most_private(paths: Iterable[str]) -> str | None:
    found = [(mode.bit_count(), path) for path in set(paths) if (mode := _mode(path))]
    return min(found)[1] if found else None


class Checkpoint:
    """NAME.safetensors and NAME.safetensors.index.json are two forms of one checkpoint. The first wins."""

    def __init__(self, single: str) -> None:
        self._single, self._index = single, f"{single}.index.json"
        forms = (single, self._index) if self._index.endswith(shards.INDEX_SUFFIX) else (single,)
        self.forms = list(filter(exists, forms))
        self._listed = shards.Index({}, {}, [])
        if self._index in self.forms:
            try:
                with StoredFile(self._index) as file:
                    self._listed = shards.read_index(file)
            except (FileNotFoundError, BadInputError):
                pass  # A dangling link or a damaged index lists nothing.
        self.shards = {path for path in set(self._listed.paths.values()) if shards.is_shard_of(single, path)}

    def require_replaceable(self) -> None:
        for path in (*self.forms, *self.shards):
            if not (mode := _mode(path)):
                continue
            is_link = stat.S_ISLNK(_mode(path, follow=False))
            # /dev/stdout is such a link, and replacing it would harm other programs.
            if not stat.S_ISREG(mode) or (is_link and os.readlink(path).startswith("/proc/")):
                raise BadInputError(f"{printable(path)}: it exists, and is not a regular file")
            if not is_link and not os.access(path, os.W_OK, effective_ids=True):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)

    def access_for(self, tensors: Iterable[str] | None) -> Access | None:
        """For a new file with these tensors, that of the files that hold them now. None means the index."""
        if not self.forms:
            return None
        paths = self._listed.paths
        model = _most_private([self._single])
        if tensors is not None:
            model = (
                model or _most_private(paths[name] for name in tensors if name in paths) or self._any_shard
            )
        model = model or _most_private([self._index])
        return access_of(model) if model else None

    @functools.cached_property
    def _any_shard(self) -> str | None:
        return _most_private(self._listed.paths.values())

    def next_shards(self, count: int, *, tagged: bool) -> tuple[list[str], list[int]]:
        """Paths for new shards, and the counts of shards whose plain names must not be used again.

        A reader opens the shards some time after it has read the index. If a name ever came back, that reader
        could take one shard from each of two saves. So the names are plain only if they are known to be new.
        """
        plain = shards.shard_paths(self._single, count)
        used = [*self._listed.earlier_counts, len(self.shards)] if self.forms else []
        were_plain = self.forms == [self._index] and self.shards == set(
            shards.shard_paths(self._single, len(self.shards))
        )
        if tagged or (self.forms and not were_plain) or count in used or any(map(exists, plain)):
            return shards.shard_paths(self._single, count, f"-{os.urandom(6).hex()}"), []
        return plain, used
