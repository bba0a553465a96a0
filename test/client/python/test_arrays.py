"""Copies between host arrays and PyOpenCL, through every protocol and layout."""

import array
import ctypes
import gc
import mmap
import sys
import threading
from types import SimpleNamespace

import copyplan
import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest
from exports import favouring_staging
from layouts import noise, random_view

pytestmark = pytest.mark.usefixtures("probed")


class OnlyDlpack:
    def __init__(self, data):
        self.__dlpack__ = data.__dlpack__
        self.__dlpack_device__ = data.__dlpack_device__


def test_any_strides_copy_exactly_and_touch_nothing_else(gpu):
    random = np.random.default_rng(1)
    for _ in range(150):
        shape = tuple(random.choice([1, 2, 3, 7, 20], random.integers(1, 4)))
        dtype = random.choice(["uint8", "int16", "int64", "S3"])
        host, select_host = random_view(random, shape, dtype)
        model, select_device = random_view(random, shape, dtype)
        whole = gpu.array(model)
        part = gpu.part(whole, model, select_device(model))

        copyplan.upload(select_host(host), part)
        select_device(model)[...] = select_host(host)
        assert whole.get().tobytes() == model.tobytes()

        host = noise(random, host.shape, dtype)
        expected = host.copy()
        select_host(expected)[...] = select_device(model)
        copyplan.download(part, select_host(host))
        assert host.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    "source",
    [
        np.arange(12.0).reshape(3, 4).T,
        np.broadcast_to(np.arange(5), (4, 5)),
        np.array(3.5),
        np.zeros((0, 3), "float32"),
        np.array([True, False]),
        np.arange(4, dtype=">i4"),
        np.array(["ab", "cde"]),
        np.array([1, 2], "datetime64[ns]"),
        np.array([(1, 2.5)], [("a", "u1"), ("b", "f8")]),
        np.arange(3_000_001, dtype="int32"),
    ],
    ids=lambda source: f"{source.dtype}{source.shape}",
)
def test_new_arrays_keep_shape_and_dtype(queue, source):
    back = copyplan.download(copyplan.upload(source, stream=queue))
    assert (back.shape, back.dtype, back.tobytes()) == (source.shape, source.dtype, source.tobytes())
    assert back.flags.writeable


def test_long_rows_in_reverse_order_copy_exactly(queue):
    values = noise(np.random.default_rng(2), (3, 20_001), "int16")
    device = copyplan.upload(values[::-1], cla.empty(queue, values.shape, values.dtype))
    assert (device.get() == values[::-1]).all()
    out = np.zeros_like(values)
    copyplan.download(device, out[::-1])
    assert (out == values).all()


def test_a_large_new_array_starts_on_a_huge_page(queue):
    assert copyplan.download(cla.empty(queue, 5 << 20, "uint8")).ctypes.data % (2 << 20) == 0


def test_buffers_and_dlpack_carry_dtype_and_strides(queue):
    values = np.arange(12, dtype="float32")
    for source in (
        array.array("f", values),
        (ctypes.c_float * 12)(*values),
        values.tobytes(),
        OnlyDlpack(values),
    ):
        assert (copyplan.upload(source, cla.empty(queue, 12, "float32")).get() == values).all()
    for wrap in (memoryview, OnlyDlpack):
        assert (copyplan.upload(wrap(values[::-2]), stream=queue).get() == values[::-2]).all()
        out = np.zeros((12, 2), "float32")
        copyplan.download(cla.to_device(queue, values), wrap(out[:, 1]))
        assert (out == np.stack([0 * values, values], axis=1)).all()


def test_plain_bytes_match_any_array_of_their_size(queue, tmp_path):
    image = np.arange(600, dtype="int32").reshape(20, 30)
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, image.nbytes)
    copyplan.upload(image.T, buffer, stream=queue)
    assert copyplan.download(buffer, bytearray(image.nbytes), stream=queue) == image.T.tobytes()

    image.tofile(tmp_path / "image")
    with (tmp_path / "image").open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        copyplan.upload(mapped, buffer, stream=queue)
    assert copyplan.download(buffer, stream=queue).tobytes() == image.tobytes()


def test_it_needs_no_numpy(queue, monkeypatch):
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 5)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "numpy", None)
        pinned = copyplan.pinned_empty(5, device=queue)
        pinned[:] = b"hello"
        assert copyplan.download(copyplan.upload(pinned, buffer, stream=queue), stream=queue) == b"hello"
        copyplan.upload(memoryview(b"o.l.l.e.h")[::-2], buffer, stream=queue)
        assert copyplan.download(buffer, stream=queue) == b"hello"


def test_mismatches_are_refused_by_name(queue):
    device = cla.to_device(queue, np.ones((2, 3), "float32"))
    good = np.zeros((2, 3), "float32")
    frozen = good.copy()
    frozen.flags.writeable = False
    overlapping = np.lib.stride_tricks.as_strided(good, (2, 3), (4, 4))
    elsewhere = SimpleNamespace(__dlpack__=None, __dlpack_device__=lambda: (10, 0))
    for words, copy in {
        r"shape \(3, 2\), and out has \(2, 3\)": lambda: copyplan.upload(good.T, device),
        "dtype int32, and out has float32": lambda: copyplan.upload(good.view("int32"), device),
        "dtype big-endian float32": lambda: copyplan.upload(good.view(">f4"), device),
        "23 bytes, and out has 24": lambda: copyplan.upload(bytes(23), device),
        "out is read-only": lambda: copyplan.download(device, frozen),
        "is read-only": lambda: copyplan.download(device, bytes(24)),
        "read-only": lambda: copyplan.download(device[0, 0], np.float32(1)),
        "share memory": lambda: copyplan.download(device, overlapping),
        "source is on a device": lambda: copyplan.upload(device, good),
        "source is on the host": lambda: copyplan.download(good, device),
        "out is on the host": lambda: copyplan.upload(good, good),
        "Python objects": lambda: copyplan.upload(np.array([None]), stream=queue),
        "holds Python objects": lambda: copyplan.upload(memoryview(np.array([None])), stream=queue),
        "masked": lambda: copyplan.upload(np.ma.masked_equal(good, 0), device),
        "source is a list": lambda: copyplan.upload([1, 2], device),
        "device type 10": lambda: copyplan.upload(elsewhere, device),
        "CommandQueue": lambda: copyplan.upload(good, device.base_data),
        "contiguous": lambda: copyplan.upload_async(np.zeros((2, 6), "float32")[:, :3], device),
        r"sources\[1\].*outside": lambda: copyplan.upload_pieces([bytes(20), bytes(5)], device),
        "overlap": lambda: copyplan.upload_pieces([bytes(8), bytes(8)], device, [4, 0]),
        "2 sources and 1 offsets": lambda: copyplan.upload_pieces([bytes(8), bytes(8)], device, [0]),
        r"outs\[0\] is read-only": lambda: copyplan.download_pieces(device, [bytes(8)]),
    }.items():
        with pytest.raises(copyplan.BadInputError, match=words):
            copy()
    assert (device.get() == 1).all()
    assert not good.any()


def test_the_cuda_array_interface_is_checked_before_any_driver_is_needed():
    interface = {"version": 3, "shape": (4,), "typestr": "<f4", "data": (4096, True), "stream": 1}
    device = SimpleNamespace(__cuda_array_interface__=interface)
    with pytest.raises(copyplan.BadInputError, match="out is read-only"):
        copyplan.upload(np.zeros(4, "float32"), device)
    with pytest.raises(copyplan.BadInputError, match="dtype float32, and out has float64"):
        copyplan.download(device, np.zeros(4))


def test_pieces_of_unequal_size(queue):
    random = np.random.default_rng(2)
    pieces = [noise(random, (size,), "uint8") for size in random.integers(0, 500, 300)]
    joined = np.concatenate(pieces)
    whole = cla.to_device(queue, np.zeros(len(joined) + 20, "uint8"))
    copyplan.upload_pieces(pieces, whole[10:])
    assert (whole.get() == np.pad(joined, 10)).all()

    outs = [bytearray(7), bytearray(100)]
    copyplan.download_pieces(whole, outs, [1010, 10])
    assert outs == [joined[1000:1007].tobytes(), joined[:100].tobytes()]


def test_a_copy_waits_for_the_arrays_other_queue_and_releases_the_gil(queue):
    other = cl.CommandQueue(queue.context)
    device = cla.to_device(queue, np.zeros(1000, "uint8"))
    gate = cl.UserEvent(queue.context)
    device.add_event(cl.enqueue_fill_buffer(other, device.data, np.uint8(7), 0, 1000, wait_for=[gate]))
    other.flush()
    # Only a thread that gets the GIL while the download blocks can let it end.
    threading.Timer(0.1, gate.set_status, [cl.command_execution_status.COMPLETE]).start()
    assert (copyplan.download(device) == 7).all()


def test_a_ticket_keeps_its_arrays_alive(queue):
    up = copyplan.upload_async(np.arange(2_000_000), stream=queue)
    gc.collect()
    with copyplan.download_async(up.wait()) as down:
        pass
    assert down.done()
    assert down.outcome().strategy
    assert (down.wait() == np.arange(2_000_000)).all()
    assert copyplan.upload_async(np.zeros(0), stream=queue).wait().shape == (0,)


def test_pinned_memory_is_recognised_and_lives_as_long_as_any_view(queue, tmp_path):
    with copyplan.Client(profile=favouring_staging(queue.device.name, tmp_path)) as client:
        client.prepare(queue)
        row = client.pinned_empty((3, 1_000_000), "float32", device=queue)[1]
        row[:] = 5
        device = client.upload(row, stream=queue)
        assert copyplan.last_outcome().strategy == "pinned/copy"

        ordinary = np.ones(1_000_000, "float32")
        with client.registered(ordinary, device=queue):
            client.download(device, ordinary)
            assert not copyplan.last_outcome().strategy.startswith("pageable/")
        client.upload(ordinary, device)
        assert copyplan.last_outcome().strategy == "pageable/staged"
    gc.collect()
    assert (row == device.get()).all()


def test_a_planned_array_is_usable(queue):
    planned = copyplan.empty((10, 100), "int16", reuse=1000, direction="d2h", device=queue)
    assert (copyplan.download(cla.to_device(queue, np.full((10, 100), 3, "int16")), planned) == 3).all()


def test_without_a_profile_the_copy_happens_and_says_why(queue, tmp_path):
    with copyplan.Client(socket=tmp_path / "absent") as client:
        assert (client.upload(np.arange(500_000), stream=queue).get() == np.arange(500_000)).all()
        outcome = copyplan.last_outcome()
    assert (outcome.strategy, outcome.fallback) == ("pageable/copy", "no_profile")
    assert "absent" in outcome.reason


def test_only_new_device_arrays_are_copied_as_exclusive(queue, tmp_path):
    host, path = np.ones(4 << 20, "uint8"), tmp_path / "array.npy"
    np.save(path, host)
    with copyplan.Client() as client:

        def is_exclusive(_):
            return copyplan._copies._latest.copy[1]() is client._movers.for_device(queue, exclusive=True)

        device = client.upload(host, device=queue)
        assert is_exclusive(device)
        assert is_exclusive(client.to(host, queue))
        assert is_exclusive(client.load(path, queue))
        assert not is_exclusive(client.upload(host, device))
        assert not is_exclusive(client.load(path, out=device))
        assert not is_exclusive(client.download(device))
        assert not is_exclusive(client.save(device, path))
