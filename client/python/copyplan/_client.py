"""The public face: a source of profiles, and everything that can be asked or done with it."""

import ctypes
import datetime
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeVar, overload

from . import _allocation, _native, _plans
from ._adapters.pytorch.fast_path import copy_small_tensor
from ._allocation import Shape
from ._copies import Ticket
from ._errors import BadInputError
from ._files import FileMethods
from ._frameworks import untraced
from ._movers import Movers, selector_of
from ._moving import MovingMethods
from ._plans import Answer, Diagnosis, Plan, Size
from ._source import Path, Source
from ._transfers import ArrayCopy, Registration, copy_pieces

T = TypeVar("T")

_DIRECTIONS = {
    "h2d": _native.H2D,
    "d2h": _native.D2H,
    "roundtrip": _native.ROUNDTRIP,
    "duplex": _native.DUPLEX,
}


def _request_json(options: Mapping[str, object]) -> bytes:
    return _plans.request_json({**options, "device": selector_of(options.get("device"))})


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


class Client(FileMethods, MovingMethods):
    """Plans from a daemon's `socket`, a `database` or an exported `profile`.

    With none: COPYPLAN_SOCKET, COPYPLAN_DB or COPYPLAN_PROFILE, else the system's daemon, else the user's own
    database. `timeout` bounds each wait for a daemon, and `refresh` is the time between looks for a newer
    profile (None for never), both in seconds. With `probe`, a question that a database has no valid profile
    for runs a probe first. Threads and forked children may share a client.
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
        paths = (socket, database, profile)
        self._source = Source(paths, timeout, -1 if refresh is None else refresh, probe=probe)
        self._movers = Movers(self._source)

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
        direction: str | None = None,
        device: object = None,
        memory: Literal["pageable", "warm", "fresh", "file", "pinned", "any"] | None = None,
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
        sync: Literal["each", "last"] = "each",
    ) -> Plan:
        """How to move `size`: bytes, text such as "15MB", an array, or with `dtype` a shape or a count.

        The options are those of `copyplan plan`. By default it is an upload from pageable memory, but an
        array tells its own direction, device and memory. `device` is a selector such as "cuda:0", or one of
        this process's own devices: a CUDA ordinal, a framework's device, a PyOpenCL device or queue.
        """
        options = {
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
            "sync": None if sync == "each" else sync,
        }
        request = _request_json(_plans.request_for(size, dtype, options))
        return _plans.plan_from(self._source.ask(_native.plan_create, _native.plan_free, request))

    def diagnose(
        self,
        size: Size,
        *,
        took: float | str | datetime.timedelta,
        first_call_only: bool = False,
        synced: bool = False,
        dtype: object = None,
        **options: object,
    ) -> Diagnosis:
        """Why a copy took as long as it did. `took` is seconds, or text such as "70ms" or "2.7GB/s".

        Takes the size and the options of `plan`. `first_call_only` says that later calls are fast, and
        `synced` that you wait for the device before starting the timer and before stopping it.
        """
        request = _plans.request_for(size, dtype, options)
        seconds = took.total_seconds() if isinstance(took, datetime.timedelta) else took
        observation = {"took": seconds, "first_call_only": bool(first_call_only), "synced": bool(synced)}
        encoded = (_request_json(request), _plans.request_json(observation))
        return _plans.diagnosis_from(
            self._source.ask(_native.diagnosis_create, _native.diagnosis_free, *encoded)
        )

    def question(self, **options: object) -> Question:
        """Prepares a request for every size. Takes the options of `plan`."""
        return Question(
            self._source.ask(_native.question_create, _native.question_free, _request_json(options))
        )

    @overload
    def upload(
        self, source: object, out: None = None, *, stream: object = None, device: object = None
    ) -> Any: ...
    @overload
    def upload(self, source: object, out: T, *, stream: object = None, device: object = None) -> T: ...
    @untraced
    def upload(
        self, source: object, out: object = None, *, stream: object = None, device: object = None
    ) -> Any:
        """Copies a host array to `out` on a device, and returns that. `source` may be changed on return.

        The copy is ordered in `stream`, by default the current one of `out`'s framework, and may wait for the
        work there. A missing `out` is made on `device`, in the source's layout: by PyOpenCL for a queue, by
        PyTorch for a tensor, and else by CuPy.
        """
        if (
            stream is None
            and device is None
            and (done := copy_small_tensor(self._movers, source, out, True)) is not None
        ):
            return done
        return ArrayCopy(source, out, stream, uploads=True, device=device).run(self._movers)

    @overload
    def download(self, source: object, out: None = None, *, stream: object = None) -> Any: ...
    @overload
    def download(self, source: object, out: T, *, stream: object = None) -> T: ...
    @untraced
    def download(self, source: object, out: object = None, *, stream: object = None) -> Any:
        """Copies a device array to `out`, by default a new tensor or NumPy array, and returns that."""
        if stream is None and (done := copy_small_tensor(self._movers, source, out, False)) is not None:
            return done
        return ArrayCopy(source, out, stream, uploads=False).run(self._movers)

    @untraced
    def upload_async(
        self, source: object, out: object = None, *, stream: object = None, device: object = None
    ) -> Ticket[Any]:
        """Starts an upload of one block. Leave `source` unchanged until the ticket is done."""
        return ArrayCopy(source, out, stream, uploads=True, device=device).start(self._movers)

    @untraced
    def download_async(self, source: object, out: object = None, *, stream: object = None) -> Ticket[Any]:
        """Starts a download of one block. The ticket's wait() returns `out`."""
        return ArrayCopy(source, out, stream, uploads=False).start(self._movers)

    @untraced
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

    @untraced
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

        Here and below, `device` is a CUDA ordinal, text such as "cuda:1", a framework's device or a PyOpenCL
        queue. By default it is the current CUDA device.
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
        direction: Literal["h2d", "d2h", "roundtrip", "duplex"] = "h2d",
        device: object = None,
    ) -> Any:
        """An array in pageable or pinned memory, whichever is cheaper over `reuse` transfers."""
        if direction not in _DIRECTIONS:
            raise BadInputError(f"direction is {direction!r}, not one of {', '.join(_DIRECTIONS)}")
        times = _native.as_size(operator.index(reuse), "reuse")
        return self._array(shape, dtype, device, _native.buffer_allocate, _DIRECTIONS[direction], times)

    @untraced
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

    def registered(self, array: T, *, device: object = None) -> Registration[T]:
        """Keeps a contiguous host array pinned within a `with` block. Finish its copies before leaving."""
        return Registration(self._movers, array, device)
