"""To and from the real safetensors and NumPy, through existing arrays: on OpenCL and simulated CUDA."""

import os
from pathlib import Path

import copyplan
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from samples import NUMPY_DTYPES, described, model, noise, write_sparse

SHAPES = ((1,), (7, 3, 5), (301, 1001))


def as_read_by_library(path):
    return dict(safetensors.deserialize(Path(path).read_bytes()))


@pytest.mark.parametrize("seed", range(2))
def test_safetensors_in_both_directions(gpu, tmp_path, seed):
    state = model(seed, shapes=SHAPES)
    safetensors.numpy.save_file(state, tmp_path / "theirs.safetensors")
    out = {name: gpu.array(np.zeros_like(array)) for name, array in state.items()}
    assert copyplan.load(tmp_path / "theirs.safetensors", out=out) is out
    assert described(out) == described(state)

    copyplan.save(out, tmp_path / "ours.safetensors", metadata={"format": "np"})
    assert as_read_by_library(tmp_path / "ours.safetensors") == as_read_by_library(
        tmp_path / "theirs.safetensors"
    )
    with safetensors.safe_open(tmp_path / "ours.safetensors", "np") as file:
        assert file.metadata() == copyplan.read_metadata(tmp_path / "ours.safetensors") == {"format": "np"}


def test_tied_weights_need_only_one_name(gpu, tmp_path):
    weights, path = noise((5, 3)), tmp_path / "tied.safetensors"
    safetensors.numpy.save_file({"embedding": weights}, path)
    tied, other = (gpu.array(np.zeros_like(weights)) for _ in range(2))
    copyplan.load(path, out={"head": tied, "embedding": tied})
    assert np.array_equal(tied.get(), weights)
    with pytest.raises(copyplan.BadInputError, match="no tensor 'head'"):
        copyplan.load(path, out={"head": other, "embedding": tied})


def test_one_file_takes_arrays_of_two_streams_and_the_host(gpu, tmp_path):
    state = model(3, NUMPY_DTYPES, SHAPES)
    places = [gpu.array, gpu.another().array, np.copy]
    mixed = {name: places[i % 3](array) for i, (name, array) in enumerate(state.items())}
    copyplan.save(mixed, tmp_path / "mixed.safetensors")
    assert described(safetensors.numpy.load_file(tmp_path / "mixed.safetensors")) == described(state)


@pytest.mark.parametrize("part", [np.s_[::2, 1:], np.s_[::-1, ::3], np.s_[3], np.s_[:, 2]], ids=str)
@pytest.mark.parametrize("transposed", [False, True])
def test_arrays_with_gaps(gpu, tmp_path, part, transposed):
    whole = noise((40, 33), "int32")

    def view_of(array):
        return array[part].T if transposed else array[part]

    on_device = gpu.array(whole)
    for array in (gpu.part(on_device, whole, view_of(whole)), view_of(whole)):
        copyplan.save({"a": array}, tmp_path / "a.safetensors")
        copyplan.save(array, tmp_path / "a.npy")
        assert np.array_equal(safetensors.numpy.load_file(tmp_path / "a.safetensors")["a"], view_of(whole))
        assert np.array_equal(np.load(tmp_path / "a.npy"), view_of(whole))

    expected, on_host = np.zeros_like(whole), np.zeros_like(whole)
    view_of(expected)[...] = view_of(whole)
    on_device = gpu.array(on_host)
    for out in (gpu.part(on_device, on_host, view_of(on_host)), view_of(on_host)):
        copyplan.load(tmp_path / "a.npy", out=out)
    assert np.array_equal(on_device.get(), expected)
    assert np.array_equal(on_host, expected)


def test_a_large_file_that_is_not_cached(gpu, tmp_path):
    """Large enough for the trials of direct reads and of mapped writes."""
    size, path = 400_000_001, tmp_path / "big.safetensors"
    start = write_sparse(path, size)
    marks = {place: 1 + place % 251 for place in [*range(0, size, 3_000_017), size - 1]}
    with path.open("r+b", buffering=0) as file:
        for place, value in marks.items():
            os.pwrite(file.fileno(), bytes([value]), start + place)
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    state = copyplan.load(path, out={"big": gpu.array(np.zeros(size, "uint8"))})
    assert copyplan.last_outcome().strategy == "pageable/staged"
    copyplan.save(state["big"], tmp_path / "big.npy")
    saved = np.load(tmp_path / "big.npy", mmap_mode="r")
    assert np.count_nonzero(saved) == len(marks)
    assert saved[list(marks)].tolist() == list(marks.values())
    (tmp_path / "big.npy").unlink()
