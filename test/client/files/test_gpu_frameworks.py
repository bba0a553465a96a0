"""load and save with each framework on a real GPU."""

import importlib

import copyplan
import numpy as np
import pytest
import safetensors
import safetensors.numpy
import simulated
from samples import DTYPES, NUMPY_DTYPES, described, model, noise, raw_file, tensor


@pytest.fixture(scope="module", autouse=True)
def _needs_gpu():
    try:
        simulated.call("cuInit", 0)
    except (AssertionError, TypeError):
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def same_files(first, second):
    return dict(safetensors.deserialize(first.read_bytes())) == dict(
        safetensors.deserialize(second.read_bytes())
    )


def test_pytorch_has_every_dtype(torch, tmp_path):
    theirs, ours = tmp_path / "theirs.safetensors", tmp_path / "ours.safetensors"
    safetensors.numpy.save_file(model(0), theirs)
    expected = importlib.import_module("safetensors.torch").load_file(theirs)
    for device in (None, 0, "cuda", "cuda:0", torch.device("cuda")):
        with torch.cuda.stream(torch.cuda.Stream()):
            loaded = copyplan.load(theirs, device)
        for name, value in expected.items():
            assert (loaded[name].dtype, loaded[name].shape, loaded[name].is_cuda) == (
                value.dtype,
                value.shape,
                True,
            )
            assert loaded[name].cpu().flatten().view(torch.uint8).equal(value.flatten().view(torch.uint8))
    copyplan.save(loaded, ours)
    assert same_files(ours, theirs)

    theirs.write_bytes(raw_file({"a": tensor(0, 6, "F4", [3, 4])}, b"abcdef"))
    loaded = copyplan.load(theirs)
    assert (loaded["a"].dtype, loaded["a"].shape) == (torch.float4_e2m1fn_x2, (3, 2))
    copyplan.save(loaded, ours)
    assert same_files(ours, theirs)


def test_pytorch_uses_only_the_tensors_memory(torch, tmp_path):
    state = {f"w{i}": torch.randn(1500 + i, 1000, device="cuda") for i in range(20)}
    size = sum(value.nbytes for value in state.values())
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    allocated, reserved = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    copyplan.save({**state, "transposed": state["w0"].T}, tmp_path, shard_size="100MB")
    assert torch.cuda.max_memory_allocated() == allocated
    loaded = copyplan.load(tmp_path, names=state)
    assert torch.cuda.max_memory_allocated() - allocated < size + (4 << 20)
    assert torch.cuda.max_memory_reserved() - reserved < size + (24 << 20)  # Its own blocks have 20 MiB.
    assert all(loaded[name].equal(value) for name, value in state.items())
    assert all(value.untyped_storage().nbytes() == value.nbytes for value in loaded.values())
    assert copyplan.load(tmp_path, names="transposed")["transposed"].equal(state["w0"].T)


def test_a_module_is_saved_after_its_kernels_and_loaded_in_place(torch, tmp_path):
    def make():
        return torch.nn.Conv2d(64, 256, 3).cuda().to(memory_format=torch.channels_last)

    first, second = make(), make()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), torch.no_grad():
        torch.cuda._sleep(200_000_000)
        first.bias.fill_(7)
        copyplan.save({"bias": first.bias}, tmp_path / "bias.safetensors")
    assert (safetensors.numpy.load_file(tmp_path / "bias.safetensors")["bias"] == 7).all()
    copyplan.save(first.state_dict(), tmp_path / "module.safetensors")
    copyplan.load(tmp_path / "module.safetensors", out=second.state_dict())
    assert second.weight.equal(first.weight)


def cupy_has(dtype):
    try:
        pytest.importorskip("cupy").empty(1, dtype)
    except ValueError:
        return False
    return True


def test_cupy_refuses_by_name_the_dtypes_that_it_lacks(tmp_path):
    path = tmp_path / "model.safetensors"
    for dtype in [each for each in DTYPES if not cupy_has(each)]:
        safetensors.numpy.save_file({"odd": noise((3,), dtype)}, path)
        with pytest.raises(copyplan.BadInputError, match=f"odd.* has dtype {dtype}, which this CuPy lacks"):
            copyplan.load(path, framework="cupy")
        with pytest.raises(copyplan.BadInputError, match="which this CuPy lacks"):
            copyplan.upload(noise((3,), dtype))


@pytest.mark.parametrize("name", ["cupy", "jax", "numba"])
def test_other_frameworks(name, tmp_path):
    module = pytest.importorskip("numba.cuda" if name == "numba" else name)
    device, to_host, dtypes = {
        "cupy": lambda: (module.cuda.Device(0), module.asnumpy, [each for each in DTYPES if cupy_has(each)]),
        "jax": lambda: (module.devices()[0], np.asarray, [dtype for dtype in DTYPES if dtype.itemsize < 8]),
        "numba": lambda: (module.get_current_device(), lambda array: array.copy_to_host(), NUMPY_DTYPES),
    }[name]()
    theirs, ours = tmp_path / "theirs.safetensors", tmp_path / "ours.safetensors"
    state = model(1, dtypes)
    safetensors.numpy.save_file(state, theirs)
    for loaded in (copyplan.load(theirs, device), copyplan.load(theirs, "cuda:0", framework=name)):
        assert all(name in type(array).__module__ for array in loaded.values())
        assert described({key: to_host(array) for key, array in loaded.items()}) == described(state)
        copyplan.save(loaded, ours)
        assert same_files(ours, theirs)

    array = np.asfortranarray(noise((300, 500), "int32"))
    np.save(tmp_path / "theirs.npy", array)
    copyplan.save(copyplan.load(tmp_path / "theirs.npy", device), tmp_path / "ours.npy")
    assert np.array_equal(np.load(tmp_path / "ours.npy"), array)
