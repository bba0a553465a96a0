"""A loop of `to` whose uploads overlap with the device's work.

The source is always advanced by the caller, when a batch is asked for. Advancing it any sooner would change
what it yields if it draws random numbers, refills a buffer or depends on the loop's body.
"""

import os
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from .._adapters import Adapter, Timing
from .._errors import BadInputError, Error
from .._frameworks import untraced
from .._movers import Movers
from .lookahead import Lookahead, has_workers
from .moving import move_tree, target_for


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

    def __iter__(self) -> "Pass":
        return Pass(self._movers, iter(self._source), self._device, self._depth)


class Pass:
    """Not a generator, which would end at the first error although a DataLoader can go on after one."""

    def __init__(self, movers: Movers, batches: Iterator[Any], device: object, depth: int) -> None:
        self._movers = movers
        self._batches = batches
        self._device = device
        self._process = os.getpid()
        self._in_use: list[Adapter] = []  # The adapter of the batch that the loop is using, if there is one.
        self._lookahead = None
        if has_workers(batches):
            self._lookahead = Lookahead(movers, batches, target_for(device, Timing.AHEAD), depth)
        # This also runs at exit, since PyTorch aborts if Python ends a thread that is inside it.
        self._finish = weakref.finalize(self, _finish, self._process, self._in_use, self._lookahead)

    def __iter__(self) -> "Pass":
        return self

    @untraced
    def __next__(self) -> Any:
        if os.getpid() != self._process:
            raise Error(
                "a forked child cannot go on with its parent's prefetch: start a new loop in the child"
            )
        _end_use(self._in_use)
        try:
            # Whoever takes the batch out of this list has the last reference, and so frees its memory.
            fetched = [next(self._batches)]
        except StopIteration:
            self.close()
            raise
        if self._lookahead is not None and (upload := self._lookahead.take(fetched)) is not None:
            target, (batch, arrays) = self._lookahead.target, upload
        else:
            target = target_for(self._device, Timing.PREFETCH)
            batch, arrays = move_tree(self._movers, fetched.pop(), target)
        target.begin_use(arrays)
        self._in_use.append(target)
        return batch

    def close(self) -> None:
        """Ends the pass, as dropping it does."""
        self._finish()
        self._batches, self._lookahead = iter(()), None  # A DataLoader's workers end with its iterator.


def _end_use(in_use: list[Adapter]) -> None:
    if in_use:
        in_use.pop().end_use()


def _finish(process: int, in_use: list[Adapter], lookahead: Lookahead | None) -> None:
    if os.getpid() == process:  # A forked child has neither the thread nor the device.
        if lookahead is not None:
            lookahead.stop()
        _end_use(in_use)
