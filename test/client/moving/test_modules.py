"""`to` against a module's own `.to()`, on a GPU or the simulated driver."""

import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")

from trees import assert_alike, assert_same_tensor  # noqa: E402

pytestmark = pytest.mark.usefixtures("cuda")
nn = torch.nn


def model_with_everything():
    torch.manual_seed(1)
    model = nn.ModuleDict(
        {
            "embedding": nn.Embedding(3000, 256),
            "head": nn.Linear(256, 3000, bias=False),
            "convolution": nn.Conv2d(8, 16, 3).to(memory_format=torch.channels_last),
            "norm": nn.BatchNorm2d(16),
            "recurrent": nn.LSTM(8, 8),
        }
    )
    model.head.weight = model.embedding.weight
    model.again = model.norm
    model.register_buffer("absent", None)
    model.register_buffer("stepped", torch.arange(10)[::2], persistent=False)
    model.norm.bias.requires_grad_(False)
    for parameter in (model.head.weight, model.convolution.weight):
        parameter.grad = torch.rand_like(parameter)
    return model


def contents(model):
    return [list(model.parameters()), [each.grad for each in model.parameters()], list(model.buffers())]


@pytest.mark.parametrize("non_blocking", [False, True])
def test_a_module_moves_in_place_as_by_its_own_call(client, non_blocking):
    ours, theirs = model_with_everything(), model_with_everything()
    parameters = list(ours.parameters())
    for device in ("cuda", "cuda", "cpu"):
        assert client.to(ours, device, non_blocking) is ours
        torch.cuda.current_stream().synchronize()
        assert_alike(contents(ours), contents(theirs.to(device)), assert_same_tensor)
        assert ours.head.weight is ours.embedding.weight
        assert all(now is before for now, before in zip(ours.parameters(), parameters, strict=True))
        assert ours.recurrent._flat_weights[0] is ours.recurrent.weight_ih_l0
        assert "_apply" not in vars(ours)


def test_a_modules_tensors_are_not_left_to_its_own_call(client, monkeypatch):
    model, own_call, crossed = nn.Sequential(*[nn.Linear(300, 300) for _ in range(8)]), torch.Tensor.to, []

    def counted(tensor, *arguments, **options):
        moved = own_call(tensor, *arguments, **options)
        crossed.extend([moved is not tensor] if tensor.numel() else [])
        return moved

    monkeypatch.setattr(torch.Tensor, "to", counted)
    client.to(client.to(model, "cuda"), "cpu")
    assert crossed == [False] * 32


def test_a_module_that_is_there_keeps_its_buffers(client):
    norm = nn.BatchNorm1d(4).to("cuda")
    buffers = list(norm.buffers())
    client.to(norm, "cuda")
    assert all(now is before for now, before in zip(norm.buffers(), buffers, strict=True))


def test_a_module_in_a_nest_beside_its_own_tensors(client):
    model = model_with_everything()
    moved = client.to({"model": model, "weight": model.head.weight, "mean": model.norm.running_mean}, "cuda")
    assert moved["model"] is model
    assert moved["weight"] is model.head.weight
    assert moved["weight"].is_cuda
    assert moved["mean"].is_cuda


def test_a_module_that_overrides_to_may_refuse(client):
    class Fixed(nn.Linear):
        def to(self, *arguments, **options):
            raise ValueError("it is quantised")

    model = Fixed(1000, 1000)
    with pytest.raises(ValueError, match="quantised"):
        client.to(model, "cuda")
    assert not model.weight.is_cuda
    assert "_apply" not in vars(model)


class KeepsItsTable(nn.Module):
    """As an embedding that is too large for the GPU does."""

    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(4096, 1024), nn.Linear(1024, 1024)


class ByApply(KeepsItsTable):
    def _apply(self, convert, *_):
        self.head._apply(convert)
        return self


class ByFilter(KeepsItsTable):
    def _apply(self, convert, *_):
        return super()._apply(lambda tensor: tensor if tensor is self.table.weight else convert(tensor))


class ByTo(KeepsItsTable):
    def to(self, device):
        self.head.to(device)
        return self


class ByOwnFunction(KeepsItsTable):
    def to(self, device):
        return self._apply(lambda tensor: tensor if len(tensor) == 4096 else tensor.to(device))


class ByAnotherDevice(KeepsItsTable):
    def to(self, device):
        super().to("cpu")
        self.head.to(device)
        return self


@pytest.mark.parametrize(
    ("kind", "is_nested"),
    [(kind, False) for kind in (ByApply, ByFilter, ByTo, ByOwnFunction, ByAnotherDevice)]
    + [(ByApply, True), (ByFilter, True)],
)
def test_a_part_that_a_module_keeps_on_the_host_is_not_uploaded(client, copied_blocks, kind, is_nested):
    part = kind()
    table, head = part.table.weight.data_ptr(), part.head.weight.detach().clone()
    client.to(nn.Sequential(nn.Linear(8, 8), part) if is_nested else part, "cuda")
    assert part.table.weight.data_ptr() == table
    assert part.head.weight.is_cuda
    assert torch.equal(part.head.weight.cpu(), head)
    assert copied_blocks == ([4 << 20] if kind in (ByApply, ByFilter) else [])
