"""The library's client, and the command that keeps a database fit for it where no daemon does."""

import atexit
import contextlib
import ctypes
import json
import os
import shutil
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from . import _bundle, _native
from ._errors import BadInputError, Error, NotReadyError

Path = str | os.PathLike[str]

_VARIABLES = {"socket": "COPYPLAN_SOCKET", "database": "COPYPLAN_DB", "profile": "COPYPLAN_PROFILE"}
_SYSTEM_SOCKET = "/run/copyplan/copyplan.sock"

# A stale profile goes on answering, so a device that cannot be probed now is not tried at every question.
_STALE_RETRY_SECONDS = 60


class Source:
    """Opens the library's client at first use, so that the environment may be set after the import."""

    def __init__(self, paths: Mapping[str, Path | None], timeout: float, refresh: float) -> None:
        self._paths = {name: os.fspath(path) for name, path in paths.items() if path}
        self._intervals = (timeout, refresh)
        self._opened: dict[None, Connection] = {}

    def __call__(self) -> _native.Handle:
        return self.connection().handle

    def connection(self) -> "Connection":
        if not self._opened:
            self._opened.setdefault(None, Connection(self._paths, self._intervals))
        return self._opened[None]

    def close(self) -> None:
        self._opened = {}


class Connection:
    """The library only reads a database. The command finds the devices, repairs the file and probes."""

    def __init__(self, paths: Mapping[str, str], intervals: tuple[float, float]) -> None:
        self._intervals = intervals
        self.handle = self._open(paths)
        # As the library has just seen them, so that the command means the same devices and the same file.
        self._environment = dict(os.environ)
        named = paths or {name: os.environ[key] for name, key in _VARIABLES.items() if os.environ.get(key)}
        self._database = os.path.abspath(named["database"]) if "database" in named else None
        # A probe from here would not change a named daemon or a file.
        self.can_probe = next(iter(named), "database") == "database"
        # A daemon does this itself, and the command would wait for one that hangs.
        socket = os.environ.get("COPYPLAN_SYSTEM_SOCKET") or _SYSTEM_SOCKET
        self._looked = not named and _listens(socket)
        self._tried_stale: dict[str | None, float] = {}
        self._in_temporary_database = False

    def _open(self, paths: Mapping[str, str]) -> _native.Handle:
        encoded = [os.fsencode(paths.get(name, "")) for name in _VARIABLES]
        if any(b"\0" in path for path in encoded):
            raise BadInputError("a path holds a NUL character")
        options = _native.ClientOptions(*encoded, *self._intervals)
        return _native.Handle(_native.client_open, _native.client_free, ctypes.byref(options))

    def look_for_devices(self) -> None:
        """Once. It starts no driver unless the host has changed."""
        if self._looked:
            return
        # The library may still have an answer, such as when no process can be started.
        with contextlib.suppress(Error):
            self._run(["status"], lambda answer: answer)
        self._looked = True

    def probe(self, device: str | None, *, core_only: bool) -> None:
        """Has the command answer a question, which makes it probe the device first if it must."""
        arguments = ["plan", "1", *([] if core_only else ["--goal=cpu"])]
        self._run([*arguments, *([f"--device={device}"] if device else [])], lambda answer: answer["source"])

    def replace_stale(self, device: str | None, *, core_only: bool) -> bool:
        """Returns whether it tried."""
        if time.monotonic() < self._tried_stale.get(device, float("-inf")) + _STALE_RETRY_SECONDS:
            return False
        with contextlib.suppress(Error):
            self.probe(device, core_only=core_only)
        self._tried_stale[device] = time.monotonic()
        return True

    def _run(self, arguments: list[str], storage_of: Callable[[Any], Any]) -> None:
        environment = {**self._environment, **_held_devices()}
        with _on_all_cpus():
            options = ["--json", *([f"--db={self._database}"] if self._database else [])]
            answer = json.loads(_bundle.run([*arguments, *options], environment))
        storage = storage_of(answer)
        for notice in storage.get("notices", ()) if answer["source"]["kind"] == "database" else ():
            warnings.warn(f"copyplan: {notice}", RuntimeWarning, stacklevel=2)
        if answer["source"]["kind"] == "database" and (problem := storage.get("storage_problem")):
            self._move_to_temporary_database(answer["source"]["path"], problem)
            self._run(arguments, storage_of)
        # Its failure may be about another device, and the question that follows reports its own.
        with contextlib.suppress(Error):
            _native.client_refresh(self.handle)

    def _move_to_temporary_database(self, database: str, problem: str) -> None:
        if self._in_temporary_database:
            raise NotReadyError(f"no profile can be stored, not even in a temporary folder: {problem}")
        try:
            folder = tempfile.mkdtemp(prefix="copyplan-")
        except OSError as error:
            raise NotReadyError(f"no profile can be stored: {problem}; {error}") from error
        atexit.register(_remove_own_folder, folder, os.getpid())
        self._database = os.path.join(folder, "copyplan.db")
        with contextlib.suppress(OSError):
            shutil.copyfile(database, self._database)
        self._in_temporary_database = True
        self._environment = dict(os.environ)
        self.handle = self._open({"database": self._database})
        warnings.warn(
            f"copyplan: {problem}; new profiles last only as long as this process. "
            "To keep them, set XDG_STATE_HOME or COPYPLAN_DB to a place that can be written",
            RuntimeWarning,
            stacklevel=2,
        )


def needs_only_core(options: Mapping[str, object]) -> bool:
    """Whether a short first probe answers the request. It mirrors the planner's function of this name."""
    beyond = ("rows", "pieces", "gpu_passes", "cpu_passes", "compute")
    return (
        options.get("memory") in (None, "pageable", "pinned")
        and options.get("goal") in (None, "time")
        and all(options.get(name) is None for name in beyond)
    )


def _listens(path: str) -> bool:
    import socket  # Only here, since importing it takes milliseconds.

    with socket.socket(socket.AF_UNIX) as connection:
        connection.setblocking(False)
        try:
            connection.connect(path)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return True


def _remove_own_folder(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # Forked children run the exit handlers too.
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def _on_all_cpus() -> Iterator[None]:
    """A child gets the mask of the thread that starts it, which OpenMP may have bound to one core."""
    before = os.sched_getaffinity(0)
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, _native.process_cpus())
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, before)


def _held_devices() -> dict[str, str]:
    """Tells the command where this process has a context, since NVML may list it by another number."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return {}
    count, flags, active, current = (ctypes.c_int() for _ in range(4))
    if driver.cuDeviceGetCount(ctypes.byref(count)) != 0:
        return {}
    ordinals = {current.value} if driver.cuCtxGetDevice(ctypes.byref(current)) == 0 else set()
    for ordinal in range(count.value):
        failed = driver.cuDevicePrimaryCtxGetState(ordinal, ctypes.byref(flags), ctypes.byref(active))
        if not failed and active.value:
            ordinals.add(ordinal)
    if not ordinals and "pyopencl" in sys.modules:
        return {}  # Its contexts do not show here.
    ids = []
    for ordinal in sorted(ordinals):
        identifier = ctypes.create_string_buffer(_native.DEVICE_ID_SIZE)
        _native.cuda_device_id(ordinal, identifier)
        ids.append(_native.text(identifier.value))
    return {"COPYPLAN_CALLER_DEVICES": ",".join(ids)}
