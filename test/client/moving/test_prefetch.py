"""How `prefetch` treats its source and its thread."""

import gc
import itertools
import multiprocessing
import os
import subprocess
import sys
import threading
import weakref

import copyplan
import numpy as np
import pytest
from copyplan._moving import lookahead
from devices import eventually
from processes import in_forked_child

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:This DataLoader will create")


@pytest.fixture(autouse=True)
def _without_earlier_passes():
    """A DataLoader's error keeps its iterator, and ours, in a cycle."""
    gc.collect()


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


def test_a_source_is_advanced_only_when_a_batch_is_asked_for(queue):
    endless = (np.full(1, i) for i in itertools.count())
    for batch in copyplan.prefetch(endless, queue):
        held = weakref.ref(batch)
        del batch
        assert held() is None
        break
    assert next(endless) == 1


def test_a_source_that_refills_a_list_keeps_its_ids_with_their_arrays(queue):
    def refilled():
        ids = []
        for i in range(6):
            ids[:] = [i]
            yield {"ids": ids, "x": np.full(1, i)}

    pairs = [(batch["ids"][0], batch["x"].get()[0]) for batch in copyplan.prefetch(refilled(), queue)]
    assert pairs == [(i, i) for i in range(6)]


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch")


@pytest.fixture
def uploaded_ahead(monkeypatch):
    """The batches that the thread has moved."""
    batches, real = [], lookahead.move_tree
    monkeypatch.setattr(lookahead, "move_tree", lambda *call: (real(*call), batches.append(int(call[1])))[0])
    return batches


@pytest.mark.parametrize("depth", [1, 3])
def test_it_keeps_its_depth_ahead_of_workers_and_a_break_ends_it(torch, queue, uploaded_ahead, depth):
    loader = torch.utils.data.DataLoader(range(100), num_workers=2, prefetch_factor=4)
    for batch in copyplan.prefetch(loader, queue, depth=depth):
        i = batch.get()[0]
        assert eventually(lambda i=i: len(uploaded_ahead) == i + 1 + depth)
        assert not eventually(lambda i=i: len(uploaded_ahead) > i + 1 + depth, seconds=0.05)
        held = weakref.ref(batch)
        del batch
        assert eventually(lambda held=held: held() is None)
        if i == 2:
            break
    assert not is_fetching()
    assert sorted(uploaded_ahead) == list(range(3 + depth))


@pytest.mark.parametrize("persistent", [False, True])
def test_a_data_loader_is_whole_after_a_break(torch, persistent):
    loader = torch.utils.data.DataLoader(range(12), 2, num_workers=1, persistent_workers=persistent)
    batches = copyplan.prefetch(loader, "cpu")
    for _ in batches:
        break
    assert len(multiprocessing.active_children()) == persistent
    assert torch.cat(list(batches)).tolist() == list(range(12))


def test_a_pass_that_is_left_open_does_not_disturb_persistent_workers(torch, uploaded_ahead):
    loader = torch.utils.data.DataLoader(range(12), num_workers=2, persistent_workers=True)
    for later in (loader, copyplan.prefetch(loader, "cpu")):
        left_open = iter(copyplan.prefetch(loader, "cpu"))
        assert next(left_open) == 0
        assert list(map(int, later)) == list(range(12))
        assert eventually(lambda: not is_fetching())
    assert uploaded_ahead.count(11) == 1


def test_a_loaders_iterator_loses_no_batch_to_a_break(torch, uploaded_ahead):
    batches = iter(torch.utils.data.DataLoader(range(8), num_workers=1))
    for _ in copyplan.prefetch(batches, "cpu"):
        assert eventually(lambda: len(uploaded_ahead) == 3)
        break
    assert list(map(int, batches)) == list(range(1, 8))


def test_workers_may_run_out_at_different_times(torch):
    class Shards(torch.utils.data.IterableDataset):
        def __iter__(self):
            worker = torch.utils.data.get_worker_info().id
            return iter(range(100 * worker, 100 * worker + [1, 9, 0][worker]))

    loader = torch.utils.data.DataLoader(Shards(), num_workers=3)
    assert list(map(int, copyplan.prefetch(loader, "cpu"))) == [0, *range(100, 109)]


def test_a_loaders_timeout_holds(torch):
    gate = multiprocessing.Event()
    loader = torch.utils.data.DataLoader(
        range(2), num_workers=1, collate_fn=lambda _: gate.wait(), timeout=0.1
    )
    batches = iter(copyplan.prefetch(loader, "cpu"))
    with pytest.raises(RuntimeError, match="timed out"):
        next(batches)
    gate.set()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_forked_child_cannot_go_on_with_its_parents_pass_but_may_start_its_own(torch, workers):
    batches = iter(copyplan.prefetch(torch.utils.data.DataLoader(range(9), num_workers=workers), "cpu"))
    next(batches)

    def child():
        with pytest.raises(copyplan.Error, match="forked child"):
            list(batches)
        assert list(copyplan.prefetch([1, 2], "cpu")) == [1, 2]

    in_forked_child(child)
    assert list(map(int, batches)) == list(range(1, 9))


@pytest.mark.usefixtures("torch")
def test_a_program_may_end_within_a_pass():
    program = """if True:
        import torch, copyplan
        batches = iter(copyplan.prefetch(torch.utils.data.DataLoader(range(99), num_workers=1), "cpu"))
        print(int(next(batches)))
    """
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert (ended.returncode, ended.stdout) == (0, "0\n"), ended.stderr


def test_a_worker_that_dies_is_reported(torch):
    loader = torch.utils.data.DataLoader(range(2), num_workers=1, collate_fn=lambda _: os._exit(3))
    with pytest.raises(RuntimeError, match="exited unexpectedly"):
        list(copyplan.prefetch(loader, "cpu"))
