"""`load` and `save`: arrays between files and devices, as safetensors, alone or in shards, and as .npy."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from .._frameworks import untraced
from .._movers import Movers
from . import loading, saving
from .loading import read_metadata
from .stored import Path

__all__ = ["FileMethods", "read_metadata"]


class FileMethods:
    _movers: Movers

    @untraced
    def load(
        self,
        path: Path,
        device: object = None,
        *,
        names: Iterable[str] | None = None,
        framework: Literal["torch", "cupy", "jax", "numba", "numpy"] | None = None,
        out: Any = None,
        progress: bool | None = None,
    ) -> Any:
        """Reads a safetensors file, an index of shards or its folder as a dict, or a .npy file as an array.

        `device` is whatever the framework calls one, or a PyOpenCL queue; by default the current GPU. For
        text or a number, `framework` says whose arrays to make; by default one that has been imported.
        `names` picks tensors. `out` is an array, or a dict of them, to fill instead of new ones. `progress`
        turns the progress line on or off; by default it shows on a terminal.
        """
        return loading.load(self._movers, path, device, names, framework, out, progress)

    @untraced
    def save(
        self,
        state: Any,
        path: Path,
        *,
        metadata: Mapping[str, Any] | None = None,
        shard_size: int | str | None = None,
        durable: bool = False,
        progress: bool | None = None,
    ) -> None:
        """Writes a dict of arrays as safetensors, or one array as .npy.

        The arrays may be on any devices, or on the host. With `shard_size`, such as "5GB", `path` is a folder
        for the shards and their index. However the call ends, `path` has all of the old checkpoint or all of
        the new one. A save that replaces one waits for the disk, and with `durable` so does any other.
        """
        saving.save(self._movers, state, path, metadata, shard_size, durable, progress)
