"""Loads that make their own arrays, on OpenCL and the host."""

import json
import os
import resource

import copyplan
import numpy as np
import pytest
import safetensors.numpy
from samples import NUMPY_DTYPES, described, model, noise, raw_file, tensor


@pytest.fixture(params=["opencl", "numpy"])
def place(request):
    return (
        {"device": request.getfixturevalue("queue")} if request.param == "opencl" else {"framework": "numpy"}
    )


def test_every_dtype_and_a_subset(place, tmp_path):
    state, path = model(1), tmp_path / "model.safetensors"
    safetensors.numpy.save_file(state, path)
    loaded = copyplan.load(path, **place)
    assert described(loaded) == described(state)
    assert {type(array).__module__ for array in loaded.values()} == {
        "pyopencl.array" if "device" in place else "numpy"
    }

    names = list(state)[::-3]
    some = copyplan.load(os.fsencode(path), names=iter(names), **place)
    assert list(some) == names
    assert described(some) == described({name: state[name] for name in names})
    assert list(copyplan.load(path, names=names[0], **place)) == names[:1]
    assert copyplan.load(path, names=[], **place) == {}


def test_dtypes_below_a_byte_stay_packed(place, tmp_path):
    header = {
        "a": tensor(0, 6, "F4", [3, 4]),
        "b": tensor(6, 12, "F6_E2M3", [2, 4]),
        "c": tensor(12, 15, "F6_E3M2", [2, 2]),
    }
    content = raw_file(header, bytes(range(15)))
    assert len(safetensors.deserialize(content)) == 3
    (tmp_path / "packed").write_bytes(content)
    packed = np.arange(15, dtype="uint8")
    expected = {"a": packed[:6].reshape(3, 2), "b": packed[6:12].reshape(2, 3), "c": packed[12:]}
    assert described(copyplan.load(tmp_path / "packed", **place)) == described(expected)


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize(
    "dtype", ["f4", ">i2", ">c8", "M8[s]", "U3", [("x", ">f8"), ("y", "u1")], [("\u03b2", "i4")]], ids=str
)
@pytest.mark.parametrize("order", "CF")
def test_npy(place, tmp_path, dtype, order):
    for shape in [(), (0, 2), (5, 30, 7)]:
        array = np.array(noise(shape, "uint8").astype(dtype), order=order)
        np.save(tmp_path / "theirs.npy", array)
        loaded = copyplan.load(tmp_path / "theirs.npy", **place)
        assert loaded.dtype == array.dtype.newbyteorder("=")
        assert np.array_equal(loaded.get() if "device" in place else loaded, array)
        if array.dtype.names != ("\u03b2",):
            copyplan.save(loaded, tmp_path / "ours.npy")
            again = np.load(tmp_path / "ours.npy")
            assert np.array_equal(again, array)
            assert np.isfortran(again) == np.isfortran(array)


def test_big_endian_arrays_are_saved_as_little_endian(tmp_path):
    array = np.arange(6, dtype=">i4")
    copyplan.save({"a": array}, tmp_path / "a.safetensors")
    assert (
        safetensors.numpy.load_file(tmp_path / "a.safetensors")["a"].tolist()
        == array.tolist()
        == list(range(6))
    )


def test_shards(place, tmp_path):
    state, folder = model(2, NUMPY_DTYPES), tmp_path / "new" / "model"
    copyplan.save(state, folder, shard_size="1MB", metadata={"format": "pt"})
    index_path = folder / "model.safetensors.index.json"
    index = json.loads(index_path.read_text())
    files = {name: safetensors.numpy.load_file(folder / name) for name in set(index["weight_map"].values())}
    assert len(files) > 2
    assert all(len(part) == 1 or sum(a.nbytes for a in part.values()) <= 10**6 for part in files.values())
    assert described({name: files[shard][name] for name, shard in index["weight_map"].items()}) == described(
        state
    )
    assert copyplan.read_metadata(folder) == {
        "format": "pt",
        "total_size": sum(a.nbytes for a in state.values()),
    }
    for path in (folder, index_path):
        loaded = copyplan.load(path, **place)
        assert list(loaded) == list(state)
        assert described(loaded) == described(state)

    first, *_, last = state
    (folder / index["weight_map"][last]).unlink()
    assert list(copyplan.load(folder, names=[first], **place)) == [first]
    with pytest.raises(copyplan.BadInputError, match=f"lacks '{index['weight_map'][last]}'"):
        copyplan.load(folder, **place)

    (folder / "config.json").write_text("{}")
    copyplan.save(state, folder)
    assert sorted(os.listdir(folder)) == ["config.json", "model-00001-of-00001.safetensors", index_path.name]


def test_metadata_that_was_read_can_be_saved(tmp_path):
    state, single = {"a": np.zeros(2)}, tmp_path / "single.safetensors"
    copyplan.save(state, tmp_path / "old", shard_size=9, metadata={"format": "pt"})
    metadata = copyplan.read_metadata(tmp_path / "old") | {"total_parameters": 2}
    copyplan.save(state, single, metadata=metadata)
    assert copyplan.read_metadata(single) == {"format": "pt"}

    metadata["merged_from"] = ["x", "y"]
    copyplan.save({"a": np.zeros(2, "int8")}, tmp_path / "new", shard_size=9, metadata=metadata)
    assert copyplan.read_metadata(tmp_path / "new") == metadata | {"total_size": 2}
    with safetensors.safe_open(tmp_path / "new" / "model-00001-of-00001.safetensors", "np") as file:
        assert file.metadata() == {"format": "pt"}


def test_more_shards_than_descriptors(place, tmp_path, monkeypatch):
    state = {str(number): np.full(1, number) for number in range(1100)}
    monkeypatch.setattr(os, "fsync", lambda _: None)
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, before[1]))
    try:
        for _ in range(2):
            copyplan.save(state, tmp_path, shard_size=8)
        assert len(os.listdir(tmp_path)) == 1101
        assert described(copyplan.load(tmp_path, **place)) == described(state)
        out = {name: np.zeros_like(array) for name, array in state.items()}
        assert described(copyplan.load(tmp_path, out=out)) == described(state)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_jax_narrows_no_value(tmp_path):
    device, path = pytest.importorskip("jax").devices("cpu")[0], tmp_path / "wide.safetensors"
    state = {"steps": np.arange(3), "halves": np.array([0.5, np.nan]), "ids": np.array([2**40])}
    copyplan.save(state | {"tenth": np.array([0.1])}, path)
    for name in ("steps", "halves"):
        assert np.array_equal(copyplan.load(path, device, names=[name])[name], state[name], equal_nan=True)
    for name in ("ids", "tenth"):
        with pytest.raises(copyplan.BadInputError, match=f"'{name}' is .*64.*jax_enable_x64"):
            copyplan.load(path, device, names=[name])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_hub_cache_of_links(tmp_path, encoding):
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    safetensors.numpy.save_file({"a": np.arange(3)}, tmp_path / "blob1")
    (tmp_path / "blob2").write_text('{\r\n"weight_map": {"a": "part.safetensors"}}\r\n', encoding)
    (snapshot / "part.safetensors").symlink_to("../blob1")
    (snapshot / "model.safetensors.index.json").symlink_to("../blob2")
    assert copyplan.load(snapshot, framework="numpy")["a"].tolist() == [0, 1, 2]


def test_pytorch_on_the_host(tmp_path):
    torch = pytest.importorskip("torch")
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 2), torch.nn.BatchNorm2d(4)).to(
        memory_format=torch.channels_last
    )
    state = {**module.state_dict(), "tied": module[0].weight, "half": torch.rand(5).bfloat16()}
    state["lazy"] = torch.rand(3, dtype=torch.complex64).conj()
    copyplan.save(state, tmp_path / "module.safetensors")
    for device in ("cpu", torch.device("cpu")):
        loaded = copyplan.load(tmp_path / "module.safetensors", device)
        assert loaded.keys() == state.keys()
        assert all(
            loaded[name].dtype == value.dtype and loaded[name].equal(value) for name, value in state.items()
        )

    module[0].reset_parameters()
    copyplan.load(tmp_path / "module.safetensors", out=module.state_dict())
    assert module[0].weight.equal(loaded["0.weight"])

    array = np.asfortranarray(noise((2, 3, 4), "int16"))
    np.save(tmp_path / "array.npy", array)
    assert np.array_equal(copyplan.load(tmp_path / "array.npy", "cpu").numpy(), array)
    with pytest.raises(copyplan.BadInputError, match="state_dict"):
        copyplan.save(module, tmp_path / "module.safetensors")
