"""`to`, `prefetch` and layouts with PyOpenCL."""

import itertools
import random as seeded
import threading
from concurrent.futures import ThreadPoolExecutor

import copyplan
import numpy as np
import pytest
from exports import favouring_staging

pyopencl = pytest.importorskip("pyopencl", reason="needs PyOpenCL")
pytest.importorskip("pyopencl.array")


@pytest.mark.parametrize("non_blocking", [False, True])
def test_random_trees_of_tensors_arrive_as_by_their_own_call(queue, non_blocking):
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    from trees import DTYPES, assert_alike, random_tensor, random_tree, random_view

    def check(array, tensor):
        expected = tensor.numpy()
        assert (array.dtype, array.shape) == (expected.dtype, expected.shape)
        assert np.array_equal(array if isinstance(array, np.ndarray) else array.get(), expected)

    for seed in range(25):
        random = seeded.Random(f"{non_blocking} {seed}")

        def leaf(random=random):
            tensor = random_view(random, random_tensor(random, DTYPES))
            expected = tensor.to("cpu", copy=True).resolve_conj().resolve_neg()
            return random.choice([tensor, expected.numpy()]), expected

        source, expected = random_tree(random, leaf)
        there = copyplan.to(source, queue, non_blocking)
        assert_alike(there, expected, lambda array, tensor: (array.queue, check(array, tensor)))
        assert_alike(copyplan.to(there, "cpu"), expected, check)
    with pytest.raises(copyplan.BadInputError, match="bfloat16"):
        copyplan.to(torch.ones(1, dtype=torch.bfloat16), queue)
    with pytest.raises(copyplan.BadInputError, match="a Linear can only go"):
        copyplan.to([torch.nn.Linear(1, 1)], queue)


def test_fortran_order_is_kept_and_moves_as_one_block(queue):
    grid = np.arange(24.0).reshape(2, 3, 4).T
    for there in (
        copyplan.to(grid, queue),
        copyplan.upload(grid, device=queue),
        copyplan.upload_async(grid, stream=queue).wait(),
    ):
        assert there.strides == grid.strides
        for back in (there.get(), copyplan.download_async(there).wait(), copyplan.to(there, "cpu")):
            assert back.strides == grid.strides
            assert np.array_equal(back, grid)


def test_a_download_keeps_any_order_of_axes(queue):
    cube = np.arange(24.0).reshape(2, 3, 4)
    back = copyplan.download_async(copyplan.to(cube, queue).transpose((1, 2, 0))).wait()
    assert back.strides == cube.transpose(1, 2, 0).strides
    assert np.array_equal(back, cube.transpose(1, 2, 0))


def test_arrays_stay_in_their_context_and_move_to_another(queue):
    there = copyplan.to(np.arange(10), queue)
    assert copyplan.to(there, pyopencl.CommandQueue(queue.context)) is there
    other = pyopencl.CommandQueue(pyopencl.Context([queue.device]))
    moved = copyplan.to(there[2::3], other)
    assert moved.context == other.context
    assert moved.get().tolist() == [2, 5, 8]


def test_non_blocking_does_not_wait_for_the_queue(queue):
    own, values = pyopencl.CommandQueue(queue.context), np.arange(1 << 20)
    gate = pyopencl.UserEvent(queue.context)
    pyopencl.enqueue_barrier(own, wait_for=[gate])
    try:
        moved = copyplan.to([values, values + 0], own, non_blocking=True)
    finally:
        gate.set_status(pyopencl.command_execution_status.COMPLETE)
    assert all(array.queue == own and np.array_equal(array.get(), values) for array in moved)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Of forking beside threads.
def test_a_data_loaders_batches_do_not_wait_for_the_queue(queue):
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    own, values = pyopencl.CommandQueue(queue.context), torch.arange(1 << 20).reshape(2, -1)
    gate = pyopencl.UserEvent(queue.context)
    pyopencl.enqueue_barrier(own, wait_for=[gate])
    try:
        moved = list(copyplan.prefetch(torch.utils.data.DataLoader(values, None, num_workers=1), own))
    finally:
        gate.set_status(pyopencl.command_execution_status.COMPLETE)
    assert all(array.queue == own for array in moved)
    assert np.array_equal([array.get() for array in moved], values)


def test_prefetch_follows_a_read_that_is_still_in_the_queue(queue):
    own, reads = pyopencl.CommandQueue(queue.context), []

    def downloads():
        for value in (1, 2):
            there, host = pyopencl.array.to_device(own, np.full(1000, value)), np.zeros(1000, int)
            gate = pyopencl.UserEvent(queue.context)
            reads.append(pyopencl.enqueue_copy(own, host, there.data, is_blocking=False, wait_for=[gate]))
            threading.Timer(0.1, gate.set_status, [pyopencl.command_execution_status.COMPLETE]).start()
            yield host

    assert [set(batch.get()) for batch in copyplan.prefetch(downloads(), own)] == [{1}, {2}]


def test_a_nest_without_end_is_refused_and_a_shared_part_is_moved_once(queue):
    loop = []
    loop.append(loop)
    with pytest.raises(copyplan.BadInputError, match="contains itself"):
        copyplan.to(loop, queue)
    doubled = np.arange(3)
    for _ in range(100):
        doubled = [doubled, doubled]
    moved = copyplan.to(doubled, queue)
    assert moved[0] is moved[1] is not doubled[0]
    with pytest.raises(copyplan.BadInputError, match="more than 100 levels"):
        copyplan.to([doubled], queue)


@pytest.mark.parametrize("device", [None, True, 1.5, np.float32])
def test_what_is_no_device_is_named(device):
    with pytest.raises(copyplan.BadInputError, match=f"device is {device!r}"):
        copyplan.to(np.ones(1), device)


def test_out_must_be_on_the_device_that_is_named(queue):
    with pytest.raises(copyplan.BadInputError, match="not on the device 'cuda:1'"):
        copyplan.upload(np.ones(3), copyplan.to(np.ones(3), queue), device="cuda:1")


def test_no_other_threads_kernel_lands_inside_a_download(queue, tmp_path):
    array = pyopencl.array.zeros(queue, 6 << 20, np.int32)
    client = copyplan.Client(profile=favouring_staging(queue.device.name, tmp_path))
    done = threading.Event()

    def train():
        for step in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            pyopencl.enqueue_fill_buffer(queue, array.data, np.int32(step), 0, array.nbytes).wait()

    with client, ThreadPoolExecutor() as pool:
        client.prepare(queue)
        pool.submit(train)
        try:
            assert [np.ptp(client.to(array, "cpu")) for _ in range(10)] == [0] * 10
        finally:
            done.set()


def test_dtype_applies_to_every_array_wherever_it_is(queue):
    pixels = np.arange(250, dtype="uint8").reshape(10, 25).T
    there = copyplan.to(pixels, queue)
    for dtype in (np.float32, "float32"):
        for moved in copyplan.to([pixels, there], queue, dtype):
            assert moved.dtype == np.float32
            assert np.array_equal(moved.get(), pixels)
    assert copyplan.to(there, queue, np.uint8) is there
    for wrong in ("float33", object, 3):
        with pytest.raises(copyplan.BadInputError, match="dtype"):
            copyplan.to(pixels, queue, wrong)
