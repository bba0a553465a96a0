"""Checkpoints whose every value tells which save wrote it, and ways to stop a save at any system call."""

import contextlib
import fcntl
import json
import os
import traceback

import copyplan
import numpy as np
import pytest
import safetensors.numpy

SINGLE, INDEX = "model.safetensors", "model.safetensors.index.json"
NAMES = list("abcdef")
_CALLS = [(fcntl, "fcntl")] + [
    (os, name)
    for name in (
        *(
            "open",
            "close",
            "stat",
            "lstat",
            "fstat",
            "access",
            "listdir",
            "mkdir",
            "pread",
            "write",
            "pwrite",
        ),
        *("fsync", "fchmod", "fchown", "getxattr", "setxattr", "replace", "rename", "link", "unlink"),
    )
]


def save(folder, value, shards, **options):
    """With no shards, as one file."""
    state = {name: np.full(100, value, "int64") for name in NAMES}
    if shards:
        copyplan.save(state, folder, shard_size=800 * len(NAMES) // shards, **options)
    else:
        copyplan.save(state, folder / SINGLE, **options)


def value_of(state):
    assert sorted(state) == NAMES
    values = set(np.concatenate(list(state.values())).tolist())
    assert len(values) == 1, f"saves {values} are mixed"
    return values.pop()


def loaded(folder):
    return value_of(copyplan.load(folder, framework="numpy"))


def listed(folder):
    """The files that transformers reads."""
    if (folder / SINGLE).is_file():
        return [SINGLE]
    return sorted(set(json.loads((folder / INDEX).read_text())["weight_map"].values()))


def followed(folder, between=lambda: None):
    state = {}
    for name in listed(folder):
        state |= safetensors.numpy.load((folder / name).read_bytes())
        between()
    return value_of(state)


def strays(folder):
    files = listed(folder)
    return set(os.listdir(folder)) - {*files, *([] if files == [SINGLE] else [INDEX])}


@contextlib.contextmanager
def watching_calls(watch):
    """Calls `watch(name, arguments)` before each file-system call, except those that it makes itself."""
    busy = []

    def watched(name, call):
        def wrapper(*arguments, **options):
            if not busy:
                busy.append(True)
                try:
                    watch(name, arguments)
                finally:
                    busy.clear()
            return call(*arguments, **options)

        return wrapper

    with pytest.MonkeyPatch.context() as patch:
        for module, name in _CALLS:
            patch.setattr(module, name, watched(name, getattr(module, name)))
        yield


def at_call(number, action):
    calls = iter(range(10**9))
    return watching_calls(lambda *_: next(calls) == number and action())


def forked(work):
    """The child's id."""
    if child := os.fork():
        return child
    try:
        work()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def status_of(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
