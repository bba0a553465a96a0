"""`to` against PyTorch's `.to()`, on a GPU or the simulated driver."""

import dataclasses
import itertools
import random as seeded

import copyplan
import numpy as np
import pytest
import simulated

torch = pytest.importorskip("torch", reason="needs PyTorch")

from copyplan._adapters.pytorch.batches import plain_tensors  # noqa: E402
from copyplan._adapters.pytorch.tensors import is_plain  # noqa: E402
from trees import (  # noqa: E402
    DTYPES,
    TORCH_ONLY_DTYPES,
    assert_alike,
    assert_same_tensor,
    random_tensor,
    random_tree,
    random_view,
)

pytestmark = pytest.mark.usefixtures("cuda")

LARGE = 1 << 20  # Elements.


@pytest.mark.parametrize("non_blocking", [False, True])
@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_random_trees_move_as_each_tensor_would(client, cuda, device, non_blocking):
    strategies = set()
    for seed in range(25):
        random = seeded.Random(f"{device} {non_blocking} {seed}")

        def leaf(random=random):
            tensor = random_tensor(random, DTYPES + TORCH_ONLY_DTYPES)
            is_there = random.random() < 0.15
            tensor = random_view(random, tensor.to("cuda" if is_there == (device == "cuda") else "cpu"))
            if tensor.is_floating_point() and random.random() < 0.1:
                tensor = torch.nn.Parameter(tensor)
            return tensor, tensor.to(device)

        with torch.set_grad_enabled(seed % 2 == 0):
            source, expected = random_tree(random, leaf)
            if seed % 3 == 0:
                cuda(0.005)
            moved = client.to(source, random.choice([device, torch.device(device)]), non_blocking)
        torch.cuda.current_stream().synchronize()
        assert_alike(moved, expected, assert_same_tensor)
        strategies.add(getattr(copyplan.last_outcome(), "strategy", None))
    assert "pageable/staged" in strategies or (device, non_blocking) == ("cpu", True)


def test_many_small_tensors_are_packed_and_each_gets_its_own_memory():
    batch = {f"field{i}": torch.arange(i + 1) for i in range(50)}
    # A new one has no profile, and no memory of earlier copies that lost to the plain call on a busy host.
    with copyplan.Client() as client:
        outcomes = []
        for _ in range(34):
            there = client.to(batch, "cuda:0")
            outcomes.append(copyplan.last_outcome())
        assert "pageable/packed" in {outcome.strategy for outcome in outcomes}, outcomes
        assert_alike(client.to(there, "cpu"), batch, assert_same_tensor)
    assert len({tensor.untyped_storage().data_ptr() for tensor in there.values()}) == 50


@pytest.mark.filterwarnings("ignore:.*prototype")
def test_a_batch_keeps_just_the_plain_tensors():
    freed = torch.ones(8)[4:]
    freed.untyped_storage().resize_(0)
    complex_ones = torch.ones(1, dtype=torch.complex64)
    quantized = torch.quantize_per_tensor(torch.ones(2), 1, 0, torch.qint8)
    others = [freed, complex_ones.conj(), complex_ones.conj().imag, quantized, torch.eye(2).to_sparse()]
    others += [torch.ones(0), torch.ones(9)[3:3], torch.ones(2, device="meta")]
    others.append(torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]))
    plain = [torch.ones(2, 3)[1], torch.nn.Parameter(torch.ones(()))]
    for other in others:
        found = plain_tensors(torch, [plain[0], other, plain[1]])
        kept = [each for each in (plain[0], other, plain[1]) if is_plain(torch, each)]
        assert list(map(id, found.tensors)) == list(map(id, kept))
        assert (found.layouts.sizes[0], found.layouts.shapes[0]) == (12, (3,))
        assert found.addresses[0] == plain[0].data_ptr()


def test_a_batch_that_differs_from_the_last_in_one_trait_is_not_taken_for_it(client):
    square = torch.arange(16.0).reshape(4, 4)
    wide = torch.arange(32.0).reshape(4, 8)
    negated = torch.complex(square, square).conj().imag
    others = [torch.rand(3) for _ in range(9)]
    pairs = [(square, other) for other in (square.T, square[:3], square.double(), square + 1)]
    pairs += [(square.T, wide[:, :4]), (wide[:, ::2], negated), (square, square.clone().requires_grad_())]
    for tensor in itertools.chain(*pairs):
        assert_same_tensor(client.to([*others, tensor], "cuda")[-1], tensor.to("cuda"))


def test_channels_last_is_kept(client):
    images = torch.rand(8, 3, 256, 256).contiguous(memory_format=torch.channels_last)
    there = client.to(images, "cuda:0")
    assert there.is_cuda
    assert there.stride() == images.stride()
    assert_same_tensor(client.to(there, "cpu"), images)


def test_what_is_there_stays_itself_and_what_occurs_twice_moves_once(client):
    here, there = torch.rand(LARGE), torch.rand(LARGE).to("cuda")
    settled = [there, "text"]
    source = {"input": here, "label": here, "settled": settled}
    moved = client.to(source, "cuda")
    assert moved["input"] is moved["label"]
    assert moved["settled"] is settled
    assert source["input"] is here
    assert client.to(there, "cuda") is there
    assert client.to(here, "cpu") is here
    first, second = client.to((here, here), "cuda")
    assert first is second
    flat = {"one": there}
    assert client.to(flat, "cuda") is flat


def test_gradients_flow_back_through_a_copy(client):
    leaf = torch.rand(LARGE, requires_grad=True)
    back = client.to(client.to({"x": leaf}, "cuda"), "cpu")["x"]
    (gradient,) = torch.autograd.grad(back.mul_(3).square().sum(), leaf, create_graph=True)
    assert not gradient.is_cuda
    assert torch.allclose(gradient, 18 * leaf)
    gradient.sum().backward()
    assert (leaf.grad == 18).all()


def test_tensors_that_are_more_than_their_bytes_go_by_their_own_call(client):
    class Tagged(torch.Tensor):
        def to(self, *arguments, **options):
            return "its own"

    sequence = torch.nn.utils.rnn.pack_sequence([torch.ones(3), torch.ones(2)])
    sparse = torch.eye(3).to_sparse()
    moved = client.to([torch.ones(LARGE).as_subclass(Tagged), sequence, sparse, torch.ones(LARGE)], "cuda")
    assert moved[0] == "its own"
    assert moved[1].data.is_cuda
    assert not moved[1].batch_sizes.is_cuda
    assert torch.equal(moved[2].cpu().to_dense(), torch.eye(3))
    assert moved[3].is_cuda


class Graph:
    """It moves in place and is no container, like torch_geometric's Batch."""

    def __init__(self):
        self.nodes = torch.ones(3)

    def to(self, device, *names, non_blocking=False):
        self.nodes, self.non_blocking = self.nodes.to(device), non_blocking
        return self


@dataclasses.dataclass
class Padded:
    tokens: object
    lengths: object  # PyTorch wants these on the host.

    def to(self, device):
        return Padded(self.tokens.to(device), self.lengths)


@dataclasses.dataclass
class Delegating:
    tokens: object

    def to(self, device):
        return copyplan.to(self, device)


@pytest.mark.parametrize("way", ["blocking", "non_blocking", "prefetch", "workers"])
def test_an_object_moves_by_its_own_call(client, way):
    batch = [Graph(), Padded(torch.ones(3), torch.ones(1)), Delegating(torch.ones(3)), torch.ones(3)]
    if way == "workers":
        (moved,) = client.prefetch(
            torch.utils.data.DataLoader(batch, 4, num_workers=1, collate_fn=list), "cuda"
        )
    elif way == "prefetch":
        (moved,) = client.prefetch([batch], "cuda")
    else:
        moved = client.to(batch, "cuda", non_blocking=way == "non_blocking")
    graph, padded, delegating, tensor = moved
    assert all(each.is_cuda for each in (graph.nodes, padded.tokens, delegating.tokens, tensor))
    assert not padded.lengths.is_cuda
    assert graph.non_blocking == (way == "non_blocking")
    assert client.to(Graph(), "cuda").nodes.is_cuda


def test_a_tokenizers_batch_moves_as_one_job(client, copied_blocks):
    transformers = pytest.importorskip("transformers", reason="needs transformers")
    for kind in (transformers.BatchEncoding, transformers.BatchFeature):
        batch = kind({"input_ids": torch.arange(LARGE)})
        moved = client.to(batch, "cuda")
        assert type(moved) is kind
        assert moved.input_ids.is_cuda
        assert torch.equal(moved["input_ids"].cpu(), batch["input_ids"])
    assert copied_blocks == [8 * LARGE] * 2


def test_named_results_and_sets_come_back_whole(client):
    top = torch.arange(5.0).topk(2)
    moved, (member,) = client.to([top, frozenset([top.values])], "cuda")
    assert type(moved) is type(top)
    assert moved.values is member
    assert moved.indices.is_cuda


@pytest.mark.parametrize("transform", ["vmap", "grad"])
@pytest.mark.parametrize("moves", ["a constant", "a parameter", "the argument"])
def test_it_works_within_torch_func(client, transform, moves):
    if moves == "the argument" and simulated.PRESENT:
        pytest.skip("a tensor of torch.func's has no storage to simulate")
    outer = torch.rand(LARGE, requires_grad=moves == "a parameter")

    def result(move):
        def function(row):
            there = move([row if moves == "the argument" else outer])[0]
            return (there.cpu() * row).sum()

        rows = torch.arange(2.0 * LARGE).reshape(2, -1) % 7
        return getattr(torch.func, transform)(function)(rows if transform == "vmap" else rows[0])

    expected = result(lambda tensors: [each.to("cuda") for each in tensors])
    assert torch.equal(result(lambda tensors: client.to(tensors, "cuda")), expected)


@pytest.mark.filterwarnings("error")
def test_numpy_arrays_become_tensors_unless_they_hold_no_numbers(client):
    grid = np.arange(LARGE, dtype="float32").reshape(1024, -1)
    frozen = np.broadcast_to(grid, grid.shape)
    arrays = [grid, grid.T, grid[::-1, ::2], grid.astype(">f4"), frozen, np.array(7), np.empty((0, 3))]
    others = [np.array(["a"]), np.array([None]), np.array([1], "M8[s]"), np.ma.array([1]), np.float32(1)]
    moved, left = client.to((arrays, others), torch.device("cuda"))
    assert left is others
    for tensor, array in zip(moved, arrays, strict=True):
        assert tensor.is_cuda
        assert np.array_equal(tensor.cpu().numpy(), array)
    assert moved[1].stride() == (1, 1024)
    with pytest.raises(copyplan.BadInputError, match="no tensor for an array of"):
        client.to(np.zeros(3, [("x", "f4")]), "cuda")


@pytest.mark.parametrize("elements", [0, 512, LARGE])
def test_upload_and_download_keep_a_tensors_values_and_checks(client, elements):
    if torch.ones(1).to("cuda").device.type != "cuda" and elements != 512:
        pytest.skip("only small tensors take the way that can be simulated")
    host = torch.rand(elements)
    there = client.upload(host)
    assert there.is_cuda
    assert_same_tensor(client.download(there), host)
    assert client.upload(host + 1, there) is there
    assert torch.equal(client.download(there, torch.empty(elements)), host + 1)
    for wrong in (host.double(), torch.rand(elements + 1)):
        with pytest.raises(copyplan.BadInputError):
            client.upload(wrong, there)
