"""What only CUDA has, on the simulated driver: streams in the interface, captures and contexts."""

import ctypes
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import copyplan
import numpy as np
import pytest
import simulated
from devices import SimulatedCuda
from processes import in_fresh_process
from simulated import Stream, call, created

pytestmark = simulated.needed

SIZE = 1 << 20
GLOBAL_CAPTURE = 0


@pytest.mark.parametrize("named", ["another", "default"])
@pytest.mark.parametrize("form", ["blocking", "asynchronous", "pieces"])
def test_a_copy_comes_after_both_the_interfaces_stream_and_the_named_one(gpu, form, named):
    other = Stream() if named == "another" else 0
    host, device = np.zeros(1000, "uint8"), gpu.array(np.zeros(1000, "uint8"))
    download, upload = {
        "blocking": (copyplan.download, copyplan.upload),
        "asynchronous": (copyplan.download_async, copyplan.upload_async),  # Dropping the ticket waits.
        "pieces": (
            lambda source, out, stream: copyplan.download_pieces(source, [out], stream=stream),
            lambda source, out, stream: copyplan.upload_pieces([source], out, stream=stream),
        ),
    }[form]
    device.fill_late(1)
    download(device, host, stream=other)
    assert (host == 1).all()
    device.fill_late(5)
    upload(host + 1, device, stream=other)
    assert (device.get() == 2).all()


def test_a_staged_upload_in_another_stream_has_arrived_for_the_arrays_own(staging, gpu):
    device = gpu.array(np.zeros(SIZE, "uint8"))
    staging.upload(np.ones(SIZE, "uint8"), device, stream=Stream())
    assert copyplan.last_outcome().strategy == "pageable/staged"
    assert device.get().all()


def test_no_other_threads_work_lands_inside_a_download(staging, gpu):
    device, done = gpu.array(np.zeros(40 * SIZE, "uint8")), threading.Event()

    def train():
        simulated.use_primary_context()
        for step in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            device.fill_late(step % 256, seconds=0)
            gpu.stream.finish()

    with ThreadPoolExecutor() as pool:
        training = pool.submit(train)
        try:
            assert [np.ptp(staging.download(device)) for _ in range(5)] == [0] * 5
        finally:
            done.set()
    training.result()


def test_dropping_a_pinned_array_waits_for_no_stream(gpu):
    pinned = copyplan.pinned_empty(SIZE)
    release = gpu.hold()
    del pinned
    assert gpu.stream.is_busy()
    release()
    gpu.stream.finish()


def square(stream):
    return simulated.Array(np.zeros((1024, 1024), "int32"), stream)


def copy_every_way(device):
    values = np.arange(1024 * 1024, dtype="int32").reshape(device.shape)
    assert (np.asarray(copyplan.download(copyplan.upload(values.T, device))) == values.T).all()
    pinned = copyplan.pinned_empty(values.shape, "int32")
    pinned[...] = values
    copyplan.upload_async(pinned, device)
    del pinned
    with copyplan.registered(np.zeros_like(values)) as back:
        assert (copyplan.download_async(device, back).wait() == values).all()


def beside_a_capture():
    gpu = SimulatedCuda()
    device, capturing = square(gpu.stream), Stream()
    held = [copyplan.pinned_empty(SIZE), copyplan.download_async(gpu.array(np.ones(SIZE, "uint8")))]
    call("cuStreamBeginCapture_v2", capturing.handle, GLOBAL_CAPTURE)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(held.clear).result()
        pool.submit(copy_every_way, device).result()
    call("cuStreamEndCapture", capturing.handle, ctypes.byref(ctypes.c_void_p()))


def after_a_reset():
    gpu = SimulatedCuda()
    copy_every_way(square(gpu.stream))
    held = [copyplan.pinned_empty(SIZE), copyplan.download_async(gpu.array(np.ones(SIZE, "uint8")))]
    gpu.stream.finish()
    call("cuDevicePrimaryCtxReset_v2", 0)
    gpu = SimulatedCuda()
    held.clear()
    copy_every_way(square(gpu.stream))


def after_the_first_context_has_gone():
    call("cuInit", 0)
    for _ in range(2):
        context = created("cuCtxCreate_v2", 0, 0)
        copy_every_way(square(Stream()))
        call("cuCtxDestroy_v2", context)
    copy_every_way(square(SimulatedCuda().stream))


def after_numba_has_closed():
    """For test_gpu_safety, whose import of PyTorch must stay out of this process."""
    from numba import cuda

    copy_every_way(cuda.to_device(np.zeros((1024, 1024), "int32")))
    cuda.close()
    # Numba itself cannot open the device again.
    copy_every_way(square(SimulatedCuda().stream))


@pytest.mark.parametrize("case", [beside_a_capture, after_a_reset, after_the_first_context_has_gone])
def test_copies_tickets_and_pinned_arrays_work(case):
    in_fresh_process(case)
