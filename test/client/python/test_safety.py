"""Order, lifetimes, gaps and forks, on OpenCL and on the simulated CUDA driver."""

import ctypes
import gc
import os
import signal
import threading
import weakref
from pathlib import Path
from types import SimpleNamespace

import copyplan
import devices
import numpy as np
import pytest
import simulated
from layouts import noise
from processes import in_forked_child, in_fresh_process

RECORD = [("x", "f4"), ("between", "i4"), ("y", "f4"), ("after", "u1")]
# Without `between`, this is just what a C compiler would make of the rest.
ALIGNED = np.dtype([("x", "u1"), ("between", "u1"), ("y", "f8")], align=True)


class Lease:
    """Dropping it overwrites its memory, as the next user of a pool would."""

    def __init__(self, memory):
        self.__array_interface__ = memory.__array_interface__
        weakref.finalize(self, memory.fill, 9)


def test_a_strided_source_is_packed_after_the_streams_earlier_work(gpu):
    values = np.arange(200 * 300, dtype="int32").reshape(200, 300)
    first, second = gpu.array(values), gpu.array(np.zeros((300, 200), "int32"))
    host = copyplan.pinned_empty(values.shape, "int32", device=gpu.device)
    host[...] = -1
    gpu.sleep(0.1)
    with copyplan.download_async(first, host):
        copyplan.upload(host.T, second)
    assert (second.get() == values.T).all()


@pytest.mark.parametrize("dtype", [RECORD, ALIGNED], ids=["packed", "aligned"])
@pytest.mark.parametrize("count", [1, 1000])
def test_fields_that_a_view_leaves_out_are_kept(gpu, dtype, count):
    random = np.random.default_rng(1)
    table, model = noise(random, (count,), dtype), noise(random, (count,), dtype)
    whole = gpu.array(model)
    part = gpu.part(whole, model, model[["x", "y"]])
    between = table["between"].copy()
    copyplan.download(part, table[["x", "y"]])
    assert (table["between"] == between).all()
    assert all(table[name].tobytes() == model[name].tobytes() for name in "xy")

    table = noise(random, (count,), dtype)
    copyplan.upload(table[["x", "y"]], part)
    back = whole.get()
    assert all(back[name].tobytes() == table[name].tobytes() for name in "xy")
    assert dtype is ALIGNED or (back["between"] == model["between"]).all()  # A device view names no base.


def test_gaps_are_kept_within_nested_fields(gpu):
    inner = np.dtype({"names": ["a"], "formats": ["u1"], "offsets": [1], "itemsize": 3})
    memory = np.zeros(14, "uint8")
    out = memory.view([("pair", inner, 2), ("b", "u1")])
    model = np.full(14, 7, "uint8").view(out.dtype)
    copyplan.download(gpu.array(model), out)
    assert memory.tolist() == [0, 7, 0, 0, 7, 0, 7] * 2


def test_copies_that_cannot_keep_gaps_refuse_them(gpu):
    view = np.zeros(10, RECORD)[["x", "y"]]
    model = np.ones(10, RECORD)
    device = gpu.part(gpu.array(model), model, model[["x", "y"]])
    bare = SimpleNamespace(__array_interface__=view.__array_interface__)
    for words, copy in {
        "out has gaps": lambda: copyplan.download_async(device, view),
        r"outs\[0\] has gaps": lambda: copyplan.download_pieces(device, [view]),
        r"outs\[1\] has gaps": lambda: copyplan.download_pieces(device, [bytearray(), memoryview(view)]),
        "no dtype": lambda: copyplan.download(device, bare),
    }.items():
        with pytest.raises(copyplan.BadInputError, match=words):
            copy()
    assert not view["x"].any()


def test_a_compilers_padding_is_no_gap(gpu):
    model = noise(np.random.default_rng(2), (100,), ALIGNED)
    back = copyplan.download_async(gpu.array(model), np.zeros(100, ALIGNED)).wait()
    assert back["y"].tobytes() == model["y"].tobytes()


def test_an_array_at_the_null_address_is_refused(gpu):
    interface = {"version": 3, "shape": (4,), "typestr": "|u1", "data": (0, False), "strides": (-1,)}
    with pytest.raises(copyplan.BadInputError, match="source has no memory"):
        copyplan.upload(SimpleNamespace(__array_interface__=interface), gpu.array(np.zeros(4, "uint8")))
    with pytest.raises(copyplan.BadInputError, match="out has no memory"):
        copyplan.upload(bytes(4), SimpleNamespace(__cuda_array_interface__=interface))


def test_a_ticket_lets_go_of_its_source_once_it_is_done(gpu):
    source = np.ones(1000, "uint8")
    watched = weakref.ref(source)
    ticket = copyplan.upload_async(source, gpu.array(0 * source))
    del source
    assert watched() is not None
    assert ticket.wait().get().all()
    assert watched() is None
    assert ticket.done() and ticket.outcome().strategy


def test_a_ticket_in_a_reference_cycle_waits_before_its_memory_goes(gpu):
    device = gpu.array(np.zeros(1000, "uint8"))
    memory = copyplan.pinned_empty(1000, device=gpu.device)
    memory[:] = 1
    source = Lease(memory)
    gpu.sleep(0.1)
    cycle = [copyplan.upload_async(source, device)]
    cycle.append(cycle)
    del source, cycle
    gc.collect()
    assert (device.get() == 1).all()


def test_every_copy_in_a_forked_child_is_refused(gpu):
    host = copyplan.pinned_empty(1000, device=gpu.device)
    device = gpu.array(host)
    release = gpu.hold()
    ticket = copyplan.download_async(device, host)
    waiter = threading.Thread(target=ticket.wait)
    waiter.start()
    assert devices.eventually(ticket._lock.locked)  # The child then inherits it held.

    def child():
        for copy in (
            ticket.wait,
            ticket.done,
            lambda: copyplan.upload(host, device),
            lambda: copyplan.Client().download(device),
            lambda: copyplan.download_async(device),
            lambda: copyplan.upload_pieces([host], device),
            lambda: copyplan.pinned_empty(10, device=gpu.device),
            lambda: copyplan.prepare(gpu.device),
            lambda: copyplan.registered(bytearray(10), device=gpu.device).__enter__(),
        ):
            with pytest.raises(copyplan.Error, match="before a fork"):
                copy()

    try:
        in_forked_child(child)
    finally:
        release()
    waiter.join()
    assert (copyplan.download(device) == host).all()


def _new_gpu():
    if simulated.PRESENT:
        return devices.SimulatedCuda()
    import pyopencl

    return devices.OpenCl(pyopencl.create_some_context(interactive=False))


def fork_after_only_the_framework_has_started():
    device = _new_gpu().array(np.ones(1000, "uint8"))

    def child():
        with pytest.raises(copyplan.Error, match="before a fork|NOT_INITIALIZED"):
            copyplan.download(device)

    in_forked_child(child)


def other_threads_sleep():
    others = [task for task in Path("/proc/self/task").iterdir() if int(task.name) != os.getpid()]
    return all("State:\tS" in (task / "status").read_text() for task in others)


def stop_for_good(thread):
    """Wherever it waits, it stays in a signal handler, as if it never got a core again."""
    libc = ctypes.CDLL(None)
    libc.signal(signal.SIGUSR1, libc.pause)
    assert libc.tgkill(os.getpid(), thread, signal.SIGUSR1) == 0


def fork_while_the_frameworks_threads_wake():
    """Signalling a condition variable blocks if one waiter is still to wake, and another has come since."""
    copyplan._forks._DRIVER_TIMEOUT_SECONDS = 0.1
    os.environ["POCL_MAX_PTHREAD_COUNT"] = "2"
    device = _new_gpu().array(np.ones(1000, "uint8"))
    import pyopencl

    if device.queue.device.platform.name == "Portable Computing Language":
        assert devices.eventually(other_threads_sleep)
        stop_for_good(max(map(int, os.listdir("/proc/self/task"))))
    assert devices.eventually(other_threads_sleep)
    pyopencl.enqueue_marker(device.queue).wait()
    assert devices.eventually(other_threads_sleep)

    def child():
        with pytest.raises(copyplan.Error, match="before a fork"):
            copyplan.download(device)

    in_forked_child(child)
    os._exit(0)  # The driver would block here too, as it tells its threads to end.


@pytest.mark.skipif(simulated.PRESENT, reason="needs OpenCL")
def test_a_child_is_refused_even_if_its_driver_blocks():
    in_fresh_process(fork_while_the_frameworks_threads_wake)


def fork_before_anything_has_started():
    def child():
        assert copyplan.download(_new_gpu().array(np.ones(1000, "uint8"))).all()

    in_forked_child(child)


@pytest.mark.parametrize(
    "case", [fork_after_only_the_framework_has_started, fork_before_anything_has_started]
)
def test_a_child_may_copy_only_if_it_started_the_driver_itself(case):
    in_fresh_process(case)
