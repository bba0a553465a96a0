"""The idioms of PyTorch, CuPy and Numba that can cost a copy its memory, its order or its context."""

import importlib.util
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import copyplan
import interrupts
import numpy as np
import pytest
import test_simulated
from devices import eventually
from processes import expect_success, in_forked_child, start_fresh
from test_simulated import copy_every_way
from test_tensors import UNUSABLE, storage_watch

torch = pytest.importorskip("torch", reason="needs PyTorch and an NVIDIA GPU")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")

SIZE = 8 << 20
SLEEP_CYCLES = 100_000_000


def beside_a_torch_graph():
    counter = torch.zeros(1000, device="cuda").add_(1)
    device = torch.zeros(1024, 1024, dtype=torch.int32, device="cuda")
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    held = [copyplan.pinned_empty(SIZE), copyplan.download_async(device)]

    def work():
        held.clear()
        copy_every_way(device)
        with torch.cuda.stream(side):
            copy_every_way(device)

    with ThreadPoolExecutor(1) as pool, torch.cuda.graph(graph):
        counter.add_(1)
        pool.submit(work).result()
    graph.replay()
    assert (counter.cpu() == 2).all()


# Those of test_simulated call nothing but the driver, and here that is the real one.
APART = {
    "torch graph": beside_a_torch_graph,
    "capture": test_simulated.beside_a_capture,
    "reset": test_simulated.after_a_reset,
    "first context": test_simulated.after_the_first_context_has_gone,
}
if importlib.util.find_spec("numba"):
    APART["numba"] = test_simulated.after_numba_has_closed


@pytest.fixture(scope="module")
def started():
    """All at once, because each spends seconds on imports."""
    processes = {name: start_fresh(case) for name, case in APART.items()}
    yield processes
    for process in processes.values():
        process.kill()


@pytest.mark.parametrize("name", APART)
def test_copies_tickets_and_pinned_arrays_outlive_captures_and_contexts(started, name):
    expect_success(started[name])


@pytest.mark.parametrize("pinned", [False, True])
def test_offloading_by_assigning_data(pinned):
    values = torch.rand(SIZE)
    weights = torch.nn.Parameter(values.pin_memory() if pinned else values.clone())
    for start, out in (
        (copyplan.upload_async, torch.zeros(SIZE, device="cuda")),
        (copyplan.download_async, torch.zeros(SIZE, pin_memory=pinned)),
    ):
        watch = storage_watch(weights)
        torch.cuda._sleep(SLEEP_CYCLES)
        ticket = start(weights, out)
        weights.data = out
        assert not watch.expired()
        assert torch.equal(ticket.wait().cpu(), values)


def test_a_ticket_holds_the_storage_of_its_destination():
    out = torch.zeros(SIZE, device="cuda")
    watch = storage_watch(out)
    ticket = copyplan.upload_async(torch.ones(SIZE), out)
    out.data = torch.zeros(1, device="cuda")
    assert not watch.expired()
    ticket.wait()
    assert watch.expired()


@pytest.mark.parametrize("pinned", [False, True])
def test_a_strided_source_is_packed_after_the_streams_earlier_work(pinned):
    values = torch.rand(1000, 2000)
    host = torch.zeros(1000, 2000, pin_memory=pinned)
    with torch.cuda.stream(torch.cuda.Stream()):
        first, second = values.cuda(), torch.zeros(2000, 1000, device="cuda")
        torch.cuda._sleep(SLEEP_CYCLES)
        with copyplan.download_async(first, host):
            copyplan.upload(host.T, second)
        assert torch.equal(second.cpu(), values.T)


@pytest.mark.parametrize("named", ["another", "default"])
@pytest.mark.parametrize("kind", ["torch", "cupy", "interface"])
def test_a_copy_comes_after_both_the_arrays_stream_and_the_named_one(kind, named):
    cupy = pytest.importorskip("cupy", reason="needs CuPy")
    own, other = cupy.cuda.Stream(non_blocking=True), torch.cuda.Stream() if named == "another" else 0
    tensor = torch.zeros(1000, dtype=torch.uint8, device="cuda")
    array = cupy.asarray(tensor)
    torch.cuda.synchronize()
    with own, torch.cuda.stream(torch.cuda.ExternalStream(own.ptr)):
        interface = SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__)
        device = {"torch": tensor, "cupy": array, "interface": interface}[kind]
        torch.cuda._sleep(SLEEP_CYCLES)
        tensor.fill_(1)
        assert (copyplan.download_async(device, stream=other).wait() == 1).all()
        torch.cuda._sleep(SLEEP_CYCLES)
        tensor.fill_(5)
        copyplan.upload(np.full(1000, 2, "uint8"), device, stream=other)
        assert (tensor.cpu() == 2).all()


def test_fields_that_a_view_leaves_out_are_kept():
    table = np.zeros(1000, [("x", "u1"), ("between", "u1"), ("y", "u1")])
    view, memory = table[["x", "y"]], torch.ones(3000, dtype=torch.uint8, device="cuda")
    interface = {**view.__array_interface__, "data": (memory.data_ptr(), False), "stream": 1}
    copyplan.download(SimpleNamespace(__cuda_array_interface__=interface, dtype=view.dtype), view)
    assert table.tolist() == [(1, 0, 1)] * 1000


@pytest.mark.parametrize("kind", ["wrapper", "wrapper's view", "freed", "short", "conjugated", "negated"])
def test_a_tensor_without_plain_memory_is_refused_by_name(kind):
    words, make = UNUSABLE[kind]
    tensor = make("cuda:0")
    with pytest.raises(copyplan.BadInputError, match=f"^source .*{words}"):
        copyplan.download(tensor)
    with pytest.raises(copyplan.BadInputError, match=f"^out .*{words}"):
        copyplan.upload(torch.ones(4), tensor)
    torch.cuda.synchronize()


def test_interrupts_come_out_and_leave_nothing_behind():
    values = torch.rand(1 << 20)
    device, host = values.cuda(), values.clone()

    def downloads():
        for _ in range(1000):
            copyplan.download_async(device).wait()

    def registrations():
        for _ in range(1000):
            with copyplan.registered(host):
                copyplan.upload(host, device)

    for loop in (downloads, registrations):
        for delay in np.random.default_rng(1).uniform(1e-5, 4e-3, 100):
            assert interrupts.after(delay, loop)
    assert eventually(lambda: not host.is_pinned())
    assert torch.equal(copyplan.download(device), values)


def test_a_copy_in_a_forked_child_is_refused():
    host = torch.ones(4)
    device = copyplan.upload(host)

    def child():
        for copy in (lambda: copyplan.upload(host), lambda: copyplan.download(device)):
            with pytest.raises(copyplan.Error, match="before a fork"):
                copy()

    in_forked_child(child)


def test_dropping_a_pinned_array_waits_for_no_stream():
    pinned, stream = copyplan.pinned_empty(SIZE), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10 * SLEEP_CYCLES)
    del pinned
    assert not stream.query()
    stream.synchronize()
