"""How `prefetch` treats its source and its thread."""

import itertools
import multiprocessing
import queue as queues
import threading
import weakref

import copyplan
import numpy as np
import pytest
from devices import eventually


def is_fetching():
    return any(thread.name == "copyplan-prefetch" for thread in threading.enumerate())


def test_batches_come_in_order_on_every_pass_and_have_a_length(queue):
    loader = copyplan.prefetch([{"x": np.full(5, i), "name": str(i)} for i in range(7)] + [None], queue)
    assert len(loader) == 8
    for _ in range(2):
        *batches, last = loader
        assert [(batch["x"].get()[0], batch["name"]) for batch in batches] == [(i, str(i)) for i in range(7)]
        assert last is None
    assert not is_fetching()
    with pytest.raises(TypeError, match="has no len"):
        len(copyplan.prefetch(iter([]), queue))
    with pytest.raises(copyplan.BadInputError, match="depth is 0"):
        copyplan.prefetch([], queue, depth=0)


def test_a_source_may_fill_one_buffer_again_and_again(queue):
    def refilled():
        buffer = np.empty(1 << 18)
        for i in range(10):
            buffer[:] = i
            yield buffer

    assert [set(batch.get()[::1000]) for batch in copyplan.prefetch(refilled(), queue)] == [
        {i} for i in range(10)
    ]


def test_an_error_comes_after_the_batches_before_it(queue):
    def failing():
        yield np.ones(1)
        raise KeyError("a bad sample")

    batches = iter(copyplan.prefetch(failing(), queue))
    assert next(batches).get() == 1
    with pytest.raises(KeyError, match="a bad sample"):
        next(batches)
    assert not is_fetching()


@pytest.mark.parametrize("depth", [1, 3])
def test_it_keeps_its_depth_ahead_and_a_break_ends_it(queue, depth):
    taken = []
    endless = (taken.append(i) or np.ones(1) for i in itertools.count())
    for batch in copyplan.prefetch(endless, queue, depth=depth):
        assert eventually(lambda: len(taken) == 1 + depth)
        assert not eventually(lambda: len(taken) > 1 + depth, seconds=0.05)
        held = weakref.ref(batch)
        del batch
        assert eventually(lambda held=held: held() is None)
        break
    assert not is_fetching()
    assert len(taken) == 1 + depth


def test_a_source_that_blocks_does_not_hold_up_a_break(queue, monkeypatch):
    monkeypatch.setattr("copyplan._moving.prefetching._JOIN_TIMEOUT_SECONDS", 0.01)
    arrivals, asked = queues.SimpleQueue(), threading.Semaphore(0)
    arrivals.put(1)
    for _ in copyplan.prefetch(iter(lambda: asked.release() or arrivals.get(), None), queue):
        assert asked.acquire(timeout=60) and asked.acquire(timeout=60)
        break
    assert is_fetching()
    arrivals.put(2)
    assert eventually(lambda: not is_fetching())


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Of forking beside threads.
@pytest.mark.parametrize("persistent", [False, True])
def test_a_data_loader_is_whole_after_a_break(persistent):
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    loader = torch.utils.data.DataLoader(range(12), 2, num_workers=1, persistent_workers=persistent)
    batches = copyplan.prefetch(loader, "cpu")
    for _ in batches:
        break
    assert len(multiprocessing.active_children()) == persistent
    assert torch.cat(list(batches)).tolist() == list(range(12))


def test_the_source_runs_in_the_callers_grad_mode():
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    for enabled in (False, True):
        with torch.set_grad_enabled(enabled):
            assert list(copyplan.prefetch((torch.is_grad_enabled() for _ in "x"), "cpu")) == [enabled]
