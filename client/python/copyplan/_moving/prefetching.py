"""An iterable whose batches a thread fetches and uploads ahead of their use."""

import atexit
import contextvars
import queue
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any

from .._adapters import Adapter, Timing
from .._errors import BadInputError
from .._movers import Movers
from .moving import move_tree, target_for

# A source may block for ever, and leaving a loop must not. Its thread then ends when the source returns.
_JOIN_TIMEOUT_SECONDS = 2

# A short training step is bound by Python until its backward pass, which runs without the GIL. Fetching takes
# the GIL dozens of times, so with a batch in hand it starts this far into such a step.
_SHARE_BEFORE_BACKWARD = 0.45
_SHORT_STEP_SECONDS = 0.025

_running: set["_Fetcher"] = set()


class Prefetcher:
    """Each loop over it is a new pass over its source."""

    def __init__(self, movers: Movers, source: Iterable[Any], device: object, depth: int) -> None:
        if not isinstance(depth, int) or depth < 1:
            raise BadInputError(f"depth is {depth!r}, not a number of batches from 1 up")
        self._movers = movers
        self._source = source
        self._device = device
        self._depth = depth

    def __len__(self) -> int:
        return len(self._source)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Any]:
        # A DataLoader with persistent workers has one iterator for all passes.
        for earlier in list(_running):
            if earlier.source is self._source and earlier.stopped:
                earlier.join()
        # Here, not in the thread: a DataLoader forks, draws its seed and sets a signal handler.
        batches = iter(self._source)
        target = target_for(self._device, Timing.PREFETCH)
        fetcher = _Fetcher(self._movers, self._source, batches, target, self._depth)
        del batches
        try:
            fetcher.start()
            while (fetched := fetcher.take()) is not None:
                target.begin_use(fetched.pop())
                try:
                    yield fetched.pop()  # So that this frame does not hold it.
                finally:
                    target.end_use()
        finally:
            fetcher.stop()


class _Fetcher(threading.Thread):
    def __init__(
        self, movers: Movers, source: object, batches: Iterator[Any], target: Adapter, depth: int
    ) -> None:
        super().__init__(name="copyplan-prefetch", daemon=True)
        self._movers = movers
        self.source = source
        self.stopped = False
        self._batches: Iterator[Any] = batches
        self._destination = target
        self._variables = contextvars.copy_context()
        self._ready: queue.SimpleQueue[list[Any] | BaseException | None] = queue.SimpleQueue()
        # For each batch that has been taken, the time at which to fetch another.
        self._fetch_times: queue.SimpleQueue[float] = queue.SimpleQueue()
        self._last_taken = 0.0
        self._depth = depth
        _running.add(self)

    def run(self) -> None:
        try:
            self._variables.run(self._fetch_all)
            self._ready.put(None)
        except BaseException as error:
            self._ready.put(error)
        finally:
            self._batches = iter(())  # A DataLoader's workers end with its iterator.
            self._destination.leave_thread()
            _running.discard(self)

    def _fetch_all(self) -> None:
        self._destination.enter_thread()
        for count, batch in enumerate(self._batches, 1):
            if self.stopped:
                return
            self._ready.put(list(move_tree(self._movers, batch, self._destination)))
            del batch
            if count >= self._depth and (early := self._fetch_times.get() - time.monotonic()) > 0:
                time.sleep(early)
            if self.stopped:
                return

    def take(self) -> list[Any] | None:
        """A batch and its new arrays, or None after the last."""
        fetched = self._ready.get()
        if isinstance(fetched, BaseException):
            try:
                raise fetched
            finally:
                del fetched  # Its traceback holds this frame.
        now = time.monotonic()
        step, self._last_taken = now - self._last_taken, now
        can_wait = step < _SHORT_STEP_SECONDS and not self._ready.empty()
        self._fetch_times.put(now + _SHARE_BEFORE_BACKWARD * step if can_wait else now)
        return fetched

    def stop(self) -> None:
        self.stopped = True
        self._fetch_times.put(0)
        # The garbage collector may close a loop's iterator from any thread.
        if self.is_alive() and self is not threading.current_thread():
            self.join(_JOIN_TIMEOUT_SECONDS)
        if not self.is_alive():
            _running.discard(self)
        while not self._ready.empty():
            self._ready.get()


@atexit.register
def _stop_all() -> None:
    """Python ends a thread that outlives it at its next turn, and within PyTorch that aborts."""
    for fetcher in list(_running):
        fetcher.stop()
