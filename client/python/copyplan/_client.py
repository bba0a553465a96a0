"""The public face: a source of profiles, and everything that can be asked or done with it."""

import contextlib
import ctypes
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeVar, overload

from . import _allocation, _bundle, _native, _plans
from ._allocation import Shape
from ._copies import Ticket
from ._errors import BadInputError, NoSuchDeviceError, NotReadyError
from ._movers import Movers, selector_of
from ._plans import Answer, Plan, Size
from ._transfers import ArrayCopy, contiguous_view, copy_pieces

T = TypeVar("T")
Path = str | os.PathLike[str]

_DIRECTIONS = {"h2d": _native.H2D, "d2h": _native.D2H, "roundtrip": _native.ROUNDTRIP}


class Question:
    """A request prepared for every size. It follows re-probes by itself."""

    def __init__(self, handle: _native.Handle) -> None:
        self._handle = handle

    def ask(self, nbytes: int) -> Answer:
        raw = _native.Answer()
        _native.question_ask(self._handle, _native.as_size(nbytes, "nbytes"), ctypes.byref(raw))
        return Answer(
            _native.text(raw.strategy),
            raw.threads,
            raw.chunk_bytes,
            raw.seconds,
            raw.warmup_seconds,
            bool(raw.extrapolated),
        )


class _Source:
    """Opens the library's client at first use, so that the environment may be set after the import."""

    def __init__(self, paths: Mapping[str, Path | None], timeout: float, refresh: float) -> None:
        self._paths = {name: os.fspath(path) for name, path in paths.items() if path}
        self._intervals = (timeout, refresh)
        self._opened: dict[None, _native.Handle] = {}

    def __call__(self) -> _native.Handle:
        if not self._opened:
            paths = [os.fsencode(self._paths.get(name, "")) for name in ("socket", "database", "profile")]
            if any(b"\0" in path for path in paths):
                raise BadInputError("a path holds a NUL character")
            options = _native.ClientOptions(*paths, *self._intervals)
            self._opened.setdefault(
                None, _native.Handle(_native.client_open, _native.client_free, ctypes.byref(options))
            )
        return self._opened[None]

    def close(self) -> None:
        self._opened = {}

    def probe(self, device: str | None) -> bool:
        """False if the source is a named daemon or a file, which a probe from here would not change."""
        variables = {"socket": "COPYPLAN_SOCKET", "database": "COPYPLAN_DB", "profile": "COPYPLAN_PROFILE"}
        named = self._paths or {
            name: os.environ[key] for name, key in variables.items() if os.environ.get(key)
        }
        if next(iter(named), "database") != "database":
            return False
        _bundle.ensure_profile(device, named.get("database"))
        return True


class Client:
    """Plans from a daemon's `socket`, a `database` or an exported `profile`.

    With none: COPYPLAN_SOCKET, COPYPLAN_DB or COPYPLAN_PROFILE, else the system's daemon, else the user's own
    database. `timeout` bounds each wait for a daemon, and `refresh` is the time between looks for a newer
    profile (None for never), both in seconds. With `probe`, a question that a database has no profile for
    runs a probe first. Threads and forked children may share a client.
    """

    def __init__(
        self,
        *,
        socket: Path | None = None,
        database: Path | None = None,
        profile: Path | None = None,
        timeout: float = 2,
        refresh: float | None = 2,
        probe: bool = True,
    ) -> None:
        paths = {"socket": socket, "database": database, "profile": profile}
        self._source = _Source(paths, timeout, -1 if refresh is None else refresh)
        self._movers = Movers(self._source)
        self._may_probe = probe

    def close(self) -> None:
        """Lets go of the profiles, threads, staging rings and OpenCL contexts. Later calls start anew."""
        self._movers.clear()
        self._source.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def refresh(self) -> None:
        """Looks for newer profiles now."""
        _native.client_refresh(self._source())

    def plan(
        self,
        size: Size,
        *,
        dtype: object = None,
        direction: str = "h2d",
        device: object = None,
        memory: Literal["pageable", "warm", "fresh", "file", "pinned", "any"] = "pageable",
        reuse: int = 1,
        rows: int | None = None,
        pitch: int | str | None = None,
        device_pitch: int | str | None = None,
        pieces: int | None = None,
        gpu_passes: float | None = None,
        cpu_passes: float | None = None,
        compute: float | str | None = None,
        threads: int | None = None,
        pin_budget: int | str | None = None,
        exclude: str | Sequence[str] | None = None,
        goal: Literal["time", "cpu"] = "time",
    ) -> Plan:
        """How to move `size`: bytes, text such as "15MB", or with `dtype` a shape or a count of elements.

        The options are those of `copyplan plan`. `device` is a selector such as "cuda:0", or one of this
        process's own devices: a CUDA ordinal, a device of PyTorch's or CuPy's, a PyOpenCL device or queue.
        """
        options = {
            **_plans.size_options(size, dtype),
            "direction": direction,
            "device": device,
            "memory": memory,
            "reuse": reuse,
            "rows": rows,
            "pitch": pitch,
            "device_pitch": device_pitch,
            "pieces": pieces,
            "gpu_passes": gpu_passes,
            "cpu_passes": cpu_passes,
            "compute": compute,
            "threads": threads,
            "pin_budget": pin_budget,
            "exclude": exclude,
            "goal": goal,
        }
        handle = self._ask(_native.plan_create, _native.plan_free, options)
        return _plans.plan_from(_native.plan_json(handle))

    def question(self, **options: object) -> Question:
        """Prepares a request for every size. Takes the options of `plan`."""
        return Question(self._ask(_native.question_create, _native.question_free, options))

    def _ask(self, create: Callable[..., None], free: Any, options: Mapping[str, object]) -> _native.Handle:
        selector = selector_of(options.get("device"))
        request = _plans.request_json({**options, "device": selector})
        try:
            return _native.Handle(create, free, self._source(), request)
        except (NotReadyError, NoSuchDeviceError):
            if not (self._may_probe and self._source.probe(selector)):
                raise
        return _native.Handle(create, free, self._source(), request)

    @overload
    def upload(self, source: object, out: None = None, *, stream: object = None) -> Any: ...
    @overload
    def upload(self, source: object, out: T, *, stream: object = None) -> T: ...
    def upload(self, source: object, out: object = None, *, stream: object = None) -> Any:
        """Copies a host array to `out` on a device, and returns that. `source` may be changed on return.

        The copy is ordered in `stream`, by default the current one of `out`'s framework. A missing `out` is
        made by PyOpenCL if `stream` is a queue, by PyTorch for a tensor, and else by CuPy.
        """
        return ArrayCopy(source, out, stream, uploads=True).run(self._movers)

    @overload
    def download(self, source: object, out: None = None, *, stream: object = None) -> Any: ...
    @overload
    def download(self, source: object, out: T, *, stream: object = None) -> T: ...
    def download(self, source: object, out: object = None, *, stream: object = None) -> Any:
        """Copies a device array to `out`, by default a new tensor or NumPy array, and returns that."""
        return ArrayCopy(source, out, stream, uploads=False).run(self._movers)

    def upload_async(self, source: object, out: object = None, *, stream: object = None) -> Ticket[Any]:
        """Starts an upload of contiguous arrays. Leave `source` unchanged until the ticket is done."""
        return ArrayCopy(source, out, stream, uploads=True).start(self._movers)

    def download_async(self, source: object, out: object = None, *, stream: object = None) -> Ticket[Any]:
        """Starts a download of contiguous arrays. The ticket's wait() returns `out`."""
        return ArrayCopy(source, out, stream, uploads=False).start(self._movers)

    def upload_pieces(
        self,
        sources: Iterable[object],
        out: T,
        offsets: Iterable[int] | None = None,
        *,
        stream: object = None,
    ) -> T:
        """Copies the bytes of many host arrays into one device array, at byte `offsets` or end to end."""
        copy_pieces(self._movers, sources, out, offsets, stream, uploads=True)
        return out

    def download_pieces(
        self,
        source: object,
        outs: Iterable[object],
        offsets: Iterable[int] | None = None,
        *,
        stream: object = None,
    ) -> None:
        """Fills many host arrays with bytes of one device array, from byte `offsets` or end to end."""
        copy_pieces(self._movers, outs, source, offsets, stream, uploads=False)

    def prepare(self, device: object = None) -> None:
        """Sets up the staging ring now, not once it would have paid for itself.

        Here and below, `device` is a CUDA ordinal, a device of PyTorch's or CuPy's, or a PyOpenCL queue. By
        default it is the current CUDA device.
        """
        _native.mover_prepare(self._movers.for_device(device))

    def pinned_empty(self, shape: Shape, dtype: object = "uint8", *, device: object = None) -> Any:
        """An array in pinned memory: a tensor for a dtype of PyTorch's, else NumPy's."""
        return self._array(shape, dtype, device, _native.buffer_allocate_pinned)

    def empty(
        self,
        shape: Shape,
        dtype: object = "uint8",
        *,
        reuse: int,
        direction: Literal["h2d", "d2h", "roundtrip"] = "h2d",
        device: object = None,
    ) -> Any:
        """An array in ordinary or pinned memory, whichever is cheaper over `reuse` transfers."""
        if direction not in _DIRECTIONS:
            raise BadInputError(f"direction is {direction!r}, not one of {', '.join(_DIRECTIONS)}")
        times = _native.as_size(operator.index(reuse), "reuse")
        return self._array(shape, dtype, device, _native.buffer_allocate, _DIRECTIONS[direction], times)

    def _array(
        self, shape: Shape, dtype: object, device: object, create: Callable[..., None], *options: int
    ) -> Any:
        def allocate(size: int) -> Any:
            mover = self._movers.for_device(device)
            buffer = _native.Handle(
                create, _native.buffer_free, mover, _native.as_size(size, "the size"), *options
            )
            return _allocation.memory_of(buffer, size)

        return _allocation.host_array(shape, dtype, allocate)

    @contextlib.contextmanager
    def registered(self, array: T, *, device: object = None) -> Iterator[T]:
        """Keeps a contiguous host array pinned within a `with` block. Finish its copies before leaving."""
        view = contiguous_view(True, array, "array")
        with contextlib.ExitStack() as stack:
            if view.nbytes:
                mover = self._movers.for_device(device)
                buffer = _native.Handle(
                    _native.buffer_register, _native.buffer_free, mover, view.memory, view.nbytes
                )
                stack.callback(buffer.free)
            yield array
