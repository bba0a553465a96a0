"""Copies for PyTorch and CuPy. COPYPLAN_SOCKET, COPYPLAN_DB or COPYPLAN_PROFILE may name the profile."""

import threading
from types import SimpleNamespace

import copyplan
import numpy as np
import pytest
from layouts import noise, random_view

torch = pytest.importorskip("torch", reason="needs PyTorch and an NVIDIA GPU")
cupy = pytest.importorskip("cupy", reason="needs CuPy and an NVIDIA GPU")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")

LARGE = 64 << 20
SLEEP_CYCLES = 100_000_000


@pytest.fixture(scope="module", autouse=True)
def _prepared():
    copyplan.plan(1, device=0, goal="cpu")  # A plainer one would get only the core curves.
    copyplan.prepare()


def test_the_callers_own_devices_name_the_same_gpu():
    ids = {
        copyplan.plan(1, device=device).device.id for device in (0, torch.device("cuda"), cupy.cuda.Device(0))
    }
    assert ids == {f"cuda-{torch.cuda.get_device_properties(0).uuid}"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.bool, torch.complex64])
@pytest.mark.parametrize("shape", [(), (0, 3), (17, 5), (3001, 2999)])
def test_tensors_go_up_and_down(dtype, shape):
    host = (torch.rand(shape) * 2).floor().to(dtype)
    device = copyplan.upload(host)
    assert device.is_cuda
    assert torch.equal(device.cpu(), host)
    back = copyplan.download(device)
    assert back.dtype == dtype
    assert torch.equal(back, host)


def test_a_large_copy_follows_the_plan():
    host = noise(np.random.default_rng(1), (LARGE,), "uint8")
    device = copyplan.upload(host)
    outcome = copyplan.last_outcome()
    assert (outcome.strategy, outcome.fallback) == (copyplan.plan(LARGE, device=0).best.strategy, None)
    assert (device.get() == host).all()
    assert (copyplan.download(device) == host).all()


def test_any_strides_copy_exactly_and_touch_nothing_else():
    random = np.random.default_rng(2)
    for _ in range(200):
        shape = tuple(random.choice([1, 2, 3, 7, 40], random.integers(1, 4)))
        dtype = random.choice(["uint8", "int16", "int64"])
        host, select_host = random_view(random, shape, dtype)
        model, select_device = random_view(random, shape, dtype)
        whole = cupy.asarray(model)

        copyplan.upload(select_host(host), select_device(whole))
        select_device(model)[...] = select_host(host)
        assert (whole.get() == model).all()

        host = noise(random, host.shape, dtype)
        expected = host.copy()
        select_host(expected)[...] = select_device(model)
        copyplan.download(select_device(whole), select_host(host))
        assert (host == expected).all()


def test_strided_tensors():
    host = torch.rand(300, 200)
    device = torch.zeros(200, 400, device="cuda")
    copyplan.upload(host.T, device[:, 50:350])
    assert torch.equal(device.cpu(), torch.nn.functional.pad(host.T, (50, 50)))
    assert torch.equal(copyplan.download(device.T[50:350]), host)


@pytest.mark.parametrize("size", [1000, LARGE])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_copies_are_ordered_in_the_current_stream_of_pytorch(size, asynchronous):
    twos = torch.full((size,), 2, dtype=torch.uint8)
    with torch.cuda.stream(torch.cuda.Stream()):
        device = torch.zeros(size, dtype=torch.uint8, device="cuda")
        torch.cuda._sleep(SLEEP_CYCLES)
        device.fill_(1)
        ones = copyplan.download_async(device).wait() if asynchronous else copyplan.download(device)
        assert (ones == 1).all()

        torch.cuda._sleep(SLEEP_CYCLES)
        device.fill_(5)
        ticket = (copyplan.upload_async if asynchronous else copyplan.upload)(twos, device)
        assert ((device + 1).cpu() == 3).all()
        del ticket


@pytest.mark.parametrize("size", [1000, LARGE])
@pytest.mark.parametrize("protocol", ["cupy", "interface", "dlpack"])
def test_copies_are_ordered_in_the_current_stream_of_cupy(size, protocol):
    def wrapped(array):
        if protocol == "interface":
            return SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__)
        if protocol == "dlpack":
            return SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__)
        return array

    def fill_late(value):
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(SLEEP_CYCLES)
        device.fill(value)

    with cupy.cuda.Stream(non_blocking=True) as stream:
        device = cupy.zeros(size, "uint8")
        fill_late(1)
        assert (copyplan.download(wrapped(device)) == 1).all()
        fill_late(5)
        copyplan.upload(np.full(size, 2, "uint8"), wrapped(device))
        assert (device.get() == 2).all()


def test_a_stream_can_be_named():
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        device = torch.zeros(1000, device="cuda")
        torch.cuda._sleep(SLEEP_CYCLES)
        device.fill_(1)
    assert (copyplan.download(device, stream=stream) == 1).all()


def test_pinned_memory_is_known_to_both_sides():
    ours = copyplan.pinned_empty((1000, 1000), torch.float32).fill_(3)
    assert ours.is_pinned()
    for host in (ours, torch.full((1000, 1000), 3.0).pin_memory()):
        assert (copyplan.upload(host) == 3).all()
        assert copyplan.last_outcome().strategy == "pinned/copy"

    ordinary = torch.ones(LARGE, dtype=torch.uint8)
    copyplan.upload(ordinary)
    assert not ordinary.is_pinned()
    with copyplan.registered(ordinary):
        assert ordinary.is_pinned()
    assert not ordinary.is_pinned()


def test_pieces_of_unequal_size():
    random = np.random.default_rng(3)
    pieces = [noise(random, (size,), "uint8") for size in random.integers(0, 500, 1000)]
    joined = np.concatenate(pieces)
    device = copyplan.upload_pieces(pieces, cupy.empty(len(joined), "uint8"))
    outs = [np.zeros_like(piece) for piece in pieces]
    copyplan.download_pieces(device, outs)
    assert (device.get() == joined).all()
    assert (np.concatenate(outs) == joined).all()


def test_what_a_tensor_means_beyond_its_bytes_is_kept_or_refused():
    weights = torch.ones(4, device="cuda", requires_grad=True)
    loss = (weights * weights).sum()
    with pytest.raises(copyplan.BadInputError, match="requires grad"):
        copyplan.upload(torch.zeros(4), weights)
    with torch.no_grad():
        copyplan.upload(torch.zeros(4), weights)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()
    with pytest.raises(copyplan.BadInputError, match="resolve_conj"):
        copyplan.upload(torch.ones(4, dtype=torch.complex64).conj())
    with pytest.raises(copyplan.BadInputError, match="sparse"):
        copyplan.upload(torch.ones(4).to_sparse())
    with pytest.raises(copyplan.BadInputError, match="share memory"):
        copyplan.upload(torch.ones(4), torch.ones(1, device="cuda").expand(4))


@pytest.mark.parametrize("framework", ["torch", "cupy", "numba"])
def test_another_threads_work_never_lands_inside_an_array_with_uneven_gaps(framework, tmp_path):
    whole = torch.zeros(64, 64, 1024, dtype=torch.int32, device="cuda")
    part = (cupy.from_dlpack(whole) if framework == "cupy" else whole)[::2, :40, :900]
    if framework == "numba":
        part = pytest.importorskip("numba.cuda").as_cuda_array(part)
    stop, spreads = threading.Event(), []

    def keep_counting():
        while not stop.is_set():
            whole.add_(1)
            least, most = whole[::2, :40, :900].clone().aminmax()
            spreads.append((most - least).item())

    worker = threading.Thread(target=keep_counting)
    worker.start()
    try:
        for step in range(20):
            copyplan.upload(np.full(part.shape, step << 20, np.int32), out=part)
            copyplan.save({"part": part}, tmp_path / "part.safetensors")
            saved = copyplan.load(tmp_path / "part.safetensors", framework="numpy")["part"]
            for values in map(np.asarray, (copyplan.download(part), copyplan.to(part, "cpu"), saved)):
                assert values.min() == values.max()
                assert values.min() >> 20 == step
    finally:
        stop.set()
        worker.join()
    assert set(spreads) == {0}
