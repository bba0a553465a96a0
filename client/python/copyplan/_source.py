"""The handle of the library's client. The library decides where profiles come from, and when to probe."""

import ctypes
import os
import warnings
from collections.abc import Callable, Sequence

from . import _bundle, _native
from ._errors import BadInputError

Path = str | os.PathLike[str]


class Source:
    """Opens the library's client at first use, so that the environment may be set after the import."""

    def __init__(self, paths: Sequence[Path | None], timeout: float, refresh: float, *, probe: bool) -> None:
        """`paths` are the socket, the database and the profile."""
        self._paths = [os.fsencode(path or "") for path in paths]
        self._intervals = (timeout, refresh)
        self._probe = probe
        self._opened: dict[None, _OpenClient] = {}

    def __call__(self) -> _native.Handle:
        return self._open().handle

    def ask(self, create: Callable[..., None], free: Callable[..., None], *json: bytes) -> _native.Handle:
        """Makes a plan, a question or a diagnosis. Only these may probe."""
        client = self._open()
        try:
            return _native.Handle(create, free, client.handle, *json)
        finally:
            while warning := _native.client_take_warning(client.handle):
                warnings.warn(f"copyplan: {_native.text(warning)}", RuntimeWarning, stacklevel=3)

    def close(self) -> None:
        self._opened = {}

    def _open(self) -> "_OpenClient":
        # Where threads race, setdefault gives them all the same one.
        return self._opened.get(None) or self._opened.setdefault(
            None, _OpenClient(self._paths, self._intervals, probe=self._probe)
        )


class _OpenClient:
    def __init__(self, paths: Sequence[bytes], intervals: tuple[float, float], *, probe: bool) -> None:
        if any(b"\0" in path for path in paths):
            raise BadInputError("a path holds a NUL character")
        options = _native.ClientOptions(*paths, *intervals)
        self.handle = _native.Handle(_native.client_open, _native.client_free, ctypes.byref(options))
        if probe:
            # As the library has just read it, so that the command will see the same devices.
            entries = [name + b"=" + value for name, value in os.environb.items()]
            environment = (ctypes.c_char_p * (len(entries) + 1))(*entries)
            _native.client_allow_probing(self.handle, os.fsencode(_bundle.COMMAND), environment)
