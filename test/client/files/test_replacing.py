"""A save over a checkpoint is all or nothing, whatever ends it and whatever runs beside it."""

import contextlib
import errno
import fcntl
import itertools
import os
import random
import shutil
import signal
import threading
import time
from functools import partial

import copyplan
import numpy as np
import pytest
from checkpoints import (
    INDEX,
    SINGLE,
    at_call,
    followed,
    forked,
    listed,
    loaded,
    save,
    status_of,
    strays,
    watching_calls,
)

# The number of shards before and after, where 0 is a single file.
CHANGES = pytest.mark.parametrize(("before", "after"), [(3, 3), (3, 2), (0, 2), (2, 0), (0, 0)])
# What a reader may raise when a save overtakes it.
OVERTAKEN = (FileNotFoundError, copyplan.BadInputError)


@pytest.fixture
def no_disk(monkeypatch):
    """Only a power cut could tell, and thousands of saves would otherwise wait for the disk."""
    monkeypatch.setattr(os, "fsync", lambda _: None)


def killed_at(number, work):
    """False if it made fewer calls."""

    def doomed():
        with at_call(number, lambda: os.kill(os.getpid(), signal.SIGKILL)):
            work()

    status = status_of(forked(doomed))
    assert status in (0, -signal.SIGKILL)
    return status != 0


def folders(tmp_path, shards):
    for number in itertools.count():
        folder = tmp_path / str(number)
        folder.mkdir()
        if shards is not None:
            save(folder, 1, shards)
        yield number, folder
        shutil.rmtree(folder)


@CHANGES
def test_killed_at_each_call(tmp_path, no_disk, before, after):
    users = {"config.json", f".{SINGLE}.0123456789ab.tmp", "model-00007-of-00009.safetensors.bak"}
    values = []
    for number, folder in folders(tmp_path, before):
        for name in users:
            (folder / name).touch()
        killed = killed_at(number, partial(save, folder, 2, after))
        values.append(loaded(folder))
        assert followed(folder) == values[-1]
        save(folder, 3, (before, after)[number % 2])
        assert (loaded(folder), followed(folder), strays(folder)) == (3, 3, users)
        if not killed:
            break
    assert values == sorted(values)
    assert set(values) == {1, 2}


def test_a_first_save_that_is_killed_leaves_nothing_in_the_way(tmp_path, no_disk):
    for number, folder in folders(tmp_path, None):
        killed_at(number, partial(save, folder, 2, 2))
        if (folder / INDEX).exists():
            assert loaded(folder) == 2
            break
        with pytest.raises(copyplan.BadInputError):
            loaded(folder)
        save(folder, 3, 2)
        assert listed(folder) == [f"model-0000{each}-of-00002.safetensors" for each in (1, 2)]
        assert not strays(folder)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.EIO, "failing disk")], ids=repr)
@CHANGES
def test_an_error_at_each_call(tmp_path, no_disk, before, after, error):
    def fail():
        raised.append(error)
        raise error

    for number, folder in folders(tmp_path, before):
        raised, returned = [], False
        with contextlib.suppress(type(error)), at_call(number, fail):
            save(folder, 2, after)
            returned = True
        assert loaded(folder) == followed(folder) in ((2,) if returned else (1, 2))
        if not raised:
            break


def save_for_ever(folder, first):
    for value, shards in enumerate(itertools.cycle([3, 3, 2, 3, 0, 6]), first):
        save(folder, value, shards)


def test_killed_at_random(tmp_path):
    save(tmp_path, 0, 3)
    start = time.monotonic()
    save(tmp_path, 0, 3)
    seconds, generator = time.monotonic() - start, random.Random(0)
    for turn in range(1, 201):
        started, start_signal = os.pipe()

        def work(turn=turn, start_signal=start_signal):
            os.write(start_signal, b"x")
            save_for_ever(tmp_path, 10**6 * turn)

        child = forked(work)
        os.close(start_signal)
        os.read(started, 1)
        os.close(started)
        time.sleep(generator.uniform(0, min(6 * seconds, 0.05)))
        os.kill(child, signal.SIGKILL)
        assert status_of(child) == -signal.SIGKILL
        assert loaded(tmp_path) == followed(tmp_path)
    save(tmp_path, 0, 3)
    assert not strays(tmp_path)


def test_loads_beside_two_loops_of_saves(tmp_path, no_disk):
    save(tmp_path, 0, 3)
    children = [forked(partial(save_for_ever, tmp_path, first)) for first in (10**6, 10**9)]
    try:
        for read in (loaded, followed):
            values = set()
            while len(values) < 30:
                assert not any(os.waitid(os.P_PID, c, os.WEXITED | os.WNOHANG | os.WNOWAIT) for c in children)
                with contextlib.suppress(*OVERTAKEN):
                    values.add(read(tmp_path))
    finally:
        for child in children:
            os.kill(child, signal.SIGKILL)
            status_of(child)


@pytest.mark.parametrize("counts", [[3], [3, 3], [2, 3], [2, 6, 3], [0, 3], [0, 2, 3], [2, 2, 3]], ids=str)
def test_no_shards_name_comes_back_while_a_reader_is_held_up(tmp_path, counts):
    save(tmp_path, 1, 3)
    with pytest.raises(FileNotFoundError):
        followed(tmp_path, lambda: [save(tmp_path, 2, shards) for shards in counts])


@pytest.mark.parametrize("most_open", [1, 128])
@pytest.mark.parametrize("anew", [False, True])
def test_a_save_at_each_call_of_a_load(tmp_path, no_disk, monkeypatch, anew, most_open):
    def replace(folder):
        if anew:
            shutil.rmtree(folder)
        save(folder, 2, 3)

    monkeypatch.setattr("copyplan._files.loading._MOST_OPEN_SHARDS", most_open, raising=False)
    values = set()
    for number, folder in folders(tmp_path, 3):
        with contextlib.suppress(*OVERTAKEN), at_call(number, partial(replace, folder)):
            values.add(loaded(folder))
        if loaded(folder) == 1:
            break
    assert values == {1, 2}


@pytest.mark.parametrize(
    ("before", "after", "inner"), [(None, 2, 2), (2, 2, 2), (0, 0, 0), (0, 2, 0), (0, 2, 2), (2, 0, 2)]
)
def test_a_signal_handler_saves_at_each_call_of_a_save(tmp_path, no_disk, before, after, inner):
    def handler():
        handled.append(True)
        try:
            save(folder, 3, inner)
        except OSError as error:
            assert error.errno == errno.EBUSY
            assert before != after

    for number, folder in folders(tmp_path, before):
        handled = []
        # The interrupted save may find that a file which it was examining has gone.
        with contextlib.suppress(FileNotFoundError, PermissionError), at_call(number, handler):
            save(folder, 2, after)
        assert loaded(folder) == followed(folder) in (2, 3)
        if not handled:
            break


def test_a_running_save_keeps_its_files(tmp_path):
    save(tmp_path, 1, 3)
    writes = itertools.count()

    def overtake(name, _):
        if name == "pwrite" and next(writes) == 4:
            other = threading.Thread(target=save, args=(tmp_path, 3, 3))
            other.start()
            other.join()
            seen.append(loaded(tmp_path))

    seen = []
    with watching_calls(overtake):
        save(tmp_path, 2, 3)
    assert (seen, loaded(tmp_path), strays(tmp_path)) == ([3], 2, set())


def test_files_that_no_index_lists_are_the_users(tmp_path):
    users = {"model-00001-of-00002.safetensors", "model-0123456789ab-00001-of-00002.safetensors"}
    for name in users:
        (tmp_path / name).write_text("mine")
    for value in (1, 2):
        save(tmp_path, value, 2)
    assert (loaded(tmp_path), strays(tmp_path)) == (2, users)
    assert {(tmp_path / name).read_text() for name in users} == {"mine"}


def test_a_file_system_without_locks(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "no locks")

    monkeypatch.setattr(fcntl, "fcntl", refuse)
    for value, shards in enumerate([2, 2, 0, 3]):
        save(tmp_path, value, shards)
        assert (loaded(tmp_path), strays(tmp_path)) == (value, set())


@CHANGES
def test_the_old_goes_only_once_the_new_is_on_the_disk(tmp_path, before, after):
    save(tmp_path, 1, before)
    folder, old = str(tmp_path.resolve()), set(os.listdir(tmp_path))
    synced, unsynced_names, replaced = set(), [], set()

    def check(name, arguments):
        if name == "fsync":
            synced.add(path := os.readlink(f"/proc/self/fd/{arguments[0]}"))
            if path == folder:
                unsynced_names.clear()
        elif name in ("replace", "rename", "unlink"):
            assert name == "unlink" or arguments[0] in synced
            target = os.path.basename(arguments[-1])
            if target in old or target == INDEX:
                assert not unsynced_names
                replaced.add(target)
            if name != "unlink" or target in (SINGLE, INDEX):
                unsynced_names.append(target)

    with watching_calls(check):
        save(tmp_path, 2, after)
    assert replaced >= old


@pytest.mark.parametrize("shards", [0, 2])
def test_a_save_to_a_new_path_waits_for_the_disk_only_if_durable(tmp_path, monkeypatch, shards):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    save(tmp_path, 1, shards)
    copyplan.save(np.zeros(1), tmp_path / "a.npy")
    assert not synced

    folder = tmp_path / "new" / "deeper"
    if not shards:
        folder.mkdir(parents=True)
    save(folder, 1, shards, durable=True)
    made = [folder, *folder.iterdir(), *([tmp_path, folder.parent] if shards else [])]
    assert synced >= {path.stat().st_ino for path in made}
