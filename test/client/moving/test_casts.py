"""`to` with a dtype against `.to()` with one, on a GPU or the simulated driver."""

import itertools

import copyplan
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")

from copyplan._adapters.pytorch import casts  # noqa: E402
from test_modules import contents, model_with_everything  # noqa: E402
from trees import DTYPES, TORCH_ONLY_DTYPES, assert_alike, assert_same_tensor  # noqa: E402

pytestmark = pytest.mark.usefixtures("cuda")

LARGE = 1 << 21  # Elements.


def any_bits(dtype):
    """These include infinities, NaNs, subnormals, ties, and numbers beyond every other type's range."""
    size = torch.empty(0, dtype=dtype).element_size()
    generator = torch.Generator().manual_seed(size)
    raw = torch.randint(
        2 if dtype is torch.bool else 256, (size << 18,), dtype=torch.uint8, generator=generator
    )
    return raw.view(dtype)


def assert_same_values(actual, expected, case):
    assert (actual.dtype, actual.is_cuda) == (expected.dtype, expected.is_cuda), case
    assert actual.stride() == expected.stride(), case
    first, second = (each.cpu() for each in (actual, expected))
    if first.dtype in TORCH_ONLY_DTYPES:
        first, second = first.float(), second.float()
    assert ((first == second) | (first.isnan() & second.isnan())).all(), case


@pytest.mark.filterwarnings("ignore:Casting complex")
@pytest.mark.parametrize("non_blocking", [False, True])
@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_every_cast_gives_the_values_of_pytorchs_own(client, device, non_blocking):
    dtypes = [each for each in DTYPES + TORCH_ONLY_DTYPES if each is not torch.complex128]
    for old in dtypes:
        source = any_bits(old).to("cpu" if device == "cuda" else "cuda")
        for new in dtypes:
            expected = source.to(device, new, non_blocking)
            actual = client.to(source, device, new, non_blocking)
            torch.cuda.current_stream().synchronize()
            assert_same_values(actual, expected, (old, new))


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_the_narrower_dtype_crosses_the_link(client, copied_blocks, device):
    pairs = [(torch.uint8, torch.int64), (torch.bfloat16, torch.float32), (torch.int32, torch.int64)]
    pairs += [pair[::-1] for pair in pairs] + [(torch.uint8, torch.float32)]
    for old, new in pairs:
        source = torch.ones(LARGE, dtype=old).to("cpu" if device == "cuda" else "cuda")
        moved = client.to(source, device, new)
        assert torch.cuda.current_stream().query()
        assert copied_blocks.pop() == LARGE * min(source.element_size(), moved.element_size())


def test_a_non_blocking_cast_does_not_wait(client, cuda, held):
    client.prepare(0)
    pixels = torch.ones(LARGE, dtype=torch.uint8)
    cuda(0.05)  # A first cast behind other work loads the kernel and fills the allocator's cache.
    assert client.to(pixels, "cuda", torch.float32, non_blocking=True).to("cpu").eq(1).all()
    torch.cuda.current_stream().synchronize()
    with held():
        moved = client.to(pixels, "cuda", torch.float32, non_blocking=True)
    assert moved.to("cpu").eq(1).all()


def test_all_arrays_of_a_nest_are_cast_in_groups(client, monkeypatch):
    monkeypatch.setattr(casts, "_GROUP_BYTES", LARGE)
    there = torch.ones(3).to("cuda")
    sources = [torch.full((size,), 7, dtype=torch.uint8) for size in (LARGE, 0, 5, LARGE, LARGE // 2)]
    sources += [there, torch.arange(3).to("cuda"), np.arange(4, dtype="int16")]
    sources += [sources[0].reshape(1024, -1).T, sources[0].reshape(1024, -1)[:, ::2]]
    for dtype in (torch.float32, np.float32, "float32"):
        moved = client.to(sources, "cuda", dtype)
        assert moved[5] is there
        assert_alike(
            moved, [torch.as_tensor(each).to("cuda", torch.float32) for each in sources], assert_same_tensor
        )
    array, tensor = client.to([np.arange(3), there], "cpu", torch.float16)
    assert (array.dtype, tensor.dtype) == (np.float16, torch.float16)
    with pytest.raises(copyplan.BadInputError, match="dtype float33"):
        client.to(sources, "cuda", "float33")


def test_gradients_flow_back_through_a_cast(client):
    for old, new in itertools.permutations([torch.bfloat16, torch.float32]):
        leaf = torch.ones(LARGE, dtype=old, requires_grad=True)
        client.to(leaf, "cuda", new).cpu().mul(3).sum().backward()
        assert leaf.grad.dtype is old
        assert (leaf.grad == 3).all()


def test_a_module_casts_only_its_floating_point_tensors(client, copied_blocks):
    ours, theirs = model_with_everything(), model_with_everything()
    for device, dtype in [("cuda", torch.float16), ("cpu", torch.float32), ("cuda", torch.float64)]:
        assert client.to(ours, device, dtype) is ours
        assert_alike(contents(ours), contents(theirs.to(device, dtype)), assert_same_tensor)
        assert ours.head.weight is ours.embedding.weight
        assert max(copied_blocks) == ours.head.weight.numel() * (4 if dtype is torch.float64 else 2)
    assert ours.norm.num_batches_tracked.dtype is torch.int64
    with pytest.raises(TypeError, match="only accepts floating point"):
        client.to(ours, "cpu", torch.int32)


def test_an_objects_own_call_gets_the_dtype(client):
    class Features(dict):
        def to(self, device, dtype=None):
            return device.type, dtype

    assert client.to([Features(ids=torch.arange(3))], "cuda", torch.float16) == [("cuda", torch.float16)]
