"""Uploads the batches that a DataLoader's workers have finished, before the loop asks for them.

A thread stands between the workers' queue and the loader's iterator, where PyTorch puts its thread for
`pin_memory`, and passes every result on unchanged. The iterator itself runs only in the caller's thread, so
it draws its samples, hands out its tasks and raises its errors just when it would without us.
"""

import collections
import contextlib
import dataclasses
import itertools
import queue
import sys
import threading
import time
import weakref
from typing import Any

from .._adapters import Adapter
from .._adapters.pytorch.jobs import LEAST_JOB_BYTES
from .._adapters.pytorch.shared_memory import SharedBatch
from .._adapters.pytorch.tensors import is_plain
from .._movers import Movers
from .containers import is_container
from .moving import move_tree
from .trees import Kind, Tree

# While the thread waits for a worker, it looks this often whether it should stop.
_POLL_SECONDS = 0.02
# A worker may hang in the middle of sending, and leaving a loop must not.
_JOIN_TIMEOUT_SECONDS = 2

# A short training step is bound by Python until its backward pass, which runs without the GIL. Uploading
# takes the GIL dozens of times, so with a batch in hand it starts this far into such a step.
_SHARE_BEFORE_BACKWARD = 0.45
_SHORT_STEP_SECONDS = 0.025

Upload = tuple[Any, list[Any]]  # What `move_tree` returns.


def has_workers(batches: object) -> bool:
    loaders = sys.modules.get("torch.utils.data.dataloader")
    is_pytorchs = type(batches) is getattr(loaders, "_MultiProcessingDataLoaderIter", None)
    return is_pytorchs and hasattr(batches, "_data_queue") and hasattr(batches, "_task_info")


@dataclasses.dataclass
class _Arrival:
    batch: Any
    is_tried: bool = False
    upload: Upload | None = None


class Lookahead:
    def __init__(self, movers: Movers, batches: Any, target: Adapter, depth: int) -> None:
        self.target = target
        self._movers = movers
        self._depth = depth
        self._batches = weakref.ref(batches)  # Weak, since the workers end with the iterator.
        self._queue = batches._data_queue
        self._last_taken = 0.0
        self._changed = threading.Condition()  # It guards all that follows.
        self._results: collections.deque[Any] = collections.deque()  # The iterator has yet to get these.
        self._arrivals: dict[int, _Arrival] = {}  # By the numbers of their tasks.
        self._wanted = list(itertools.islice(batches._task_info, depth))  # The tasks to upload next.
        self._spent: list[Any] = []  # Batches to free.
        self._start_time = 0.0
        self._modes: object = None  # Those of the thread.
        self._is_asked = self._is_stopped = self._has_ended = False
        self._thread = threading.Thread(target=self._run, name="copyplan-prefetch", daemon=True)
        batches._data_queue = self
        self._thread.start()

    def get(self, timeout: float | None = None) -> Any:
        """What the iterator calls on its queue. A result is a task's number and its batch."""
        with self._changed:
            if not self._results:
                self._is_asked = True
                self._changed.notify_all()
                if not self._changed.wait_for(lambda: self._results or self._has_ended, timeout):
                    raise queue.Empty
            result = self._results.popleft() if self._results else None
            self._withdraw()
        if isinstance(result, Exception):
            raise result
        return self._queue.get(timeout=timeout) if result is None else result

    def take(self, fetched: list[Any]) -> Upload | None:
        """Takes the iterator's latest batch out of the list, unless the caller has to upload it."""
        tasks = self._batches()._task_info  # type: ignore[union-attr]
        modes = self.target.modes()
        with self._changed:
            upload = self._upload_of(fetched[0], tasks)
            self._arrivals = {task: each for task, each in self._arrivals.items() if task in tasks}
            self._wanted = list(itertools.islice(tasks, self._depth))
            if upload is not None and modes != self._modes:
                upload, self._is_stopped = None, True
            if upload is not None:
                self._spent.append(fetched.pop())
            now = time.monotonic()
            step, self._last_taken = now - self._last_taken, now
            can_wait = step < _SHORT_STEP_SECONDS and any(map(self._is_tried, self._wanted[:1]))
            self._start_time = now + _SHARE_BEFORE_BACKWARD * step if can_wait else now
            self._changed.notify_all()
        return upload

    def stop(self) -> None:
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()
        # The garbage collector may drop a loop's iterator in any thread.
        if self._thread is not threading.current_thread():
            self._thread.join(_JOIN_TIMEOUT_SECONDS)

    def _upload_of(self, batch: Any, pending: dict[int, Any]) -> Upload | None:
        for task, arrival in self._arrivals.items():
            if arrival.batch is batch and task not in pending:
                break
        else:
            return None
        if not arrival.is_tried:
            self._wanted, self._start_time = [task], 0.0
            self._changed.notify_all()
            self._changed.wait_for(lambda: arrival.is_tried or self._has_ended)
        return arrival.upload

    def _is_tried(self, task: int) -> bool:
        return task in self._arrivals and self._arrivals[task].is_tried

    def _withdraw(self) -> None:
        """Gives the iterator its own queue back, once it has got all that the thread took from there."""
        batches = self._batches() if self._has_ended and not self._results else None
        if batches is not None and batches._data_queue is self:
            batches._data_queue = self._queue

    def _run(self) -> None:
        try:
            with self.target.in_thread():
                self._modes = self.target.modes()
                while self._await_work():
                    self._work()
        finally:
            with self._changed:
                self._has_ended, self._arrivals = True, {}
                self._withdraw()
                self._changed.notify_all()
            self._free_spent()

    def _await_work(self) -> bool:
        with self._changed:
            self._changed.wait_for(
                lambda: (
                    self._is_stopped
                    or self._is_asked
                    or self._spent
                    or not all(map(self._is_tried, self._wanted))
                )
            )
        if (early := self._start_time - time.monotonic()) > 0:
            time.sleep(early)
        return not self._is_stopped

    def _work(self) -> None:
        with self._changed:
            wanted = list(map(self._arrivals.get, self._wanted))
            arrival = next((each for each in wanted if each is not None and not each.is_tried), None)
            lacks_one = self._is_asked or any(each is None for each in wanted)
            has_spent = bool(self._spent)
        if arrival is not None:
            self._upload(arrival)
        elif has_spent:
            self._free_spent()
        elif lacks_one:
            self._receive()

    def _upload(self, arrival: _Arrival) -> None:
        upload = None
        # The caller then tries for itself, and so gets any error where a loop of `to` would.
        with contextlib.suppress(Exception):
            upload = move_tree(self._movers, arrival.batch, self.target)
        with self._changed:
            arrival.upload, arrival.is_tried = upload, True
            self._changed.notify_all()

    def _receive(self) -> None:
        try:
            # The loop may have left inference mode by the time it gets these tensors.
            with sys.modules["torch"].inference_mode(False):
                result = self._queue.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            return
        except Exception as error:
            result = error  # The iterator can tell whether a worker has died.
        with self._changed:
            if isinstance(result, tuple) and isinstance(result[0], int):
                self._arrivals[result[0]] = _Arrival(result[1])
            else:  # It is an error, or persistent workers have begun another loop's pass.
                self._is_stopped = True
            self._results.append(result)
            self._is_asked = False
            self._changed.notify_all()

    def _free_spent(self) -> None:
        torch = sys.modules["torch"]
        while self._spent:
            shared = SharedBatch(torch)
            shared.hold(_large_tensors(torch, self._spent.pop()))
            shared.release()


def _large_tensors(torch: Any, batch: Any) -> list[Any]:
    tensors = Tree(batch, is_container).leaves[Kind.TENSOR].values()
    return [
        each
        for each in tensors
        if is_plain(torch, each) and each.numel() * each.element_size() >= LEAST_JOB_BYTES
    ]
