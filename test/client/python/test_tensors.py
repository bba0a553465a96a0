"""What PyTorch's tensors need beyond other arrays. A build of PyTorch without CUDA is enough."""

import copyplan
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")


class Wrapper(torch.Tensor):
    """As DTensor and the quantisation libraries make theirs."""

    @staticmethod
    def __new__(cls, device, offset=0):
        return torch.Tensor._make_wrapper_subclass(cls, (4,), (1,), offset, device=device)

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        raise NotImplementedError


def shrunk(device, nbytes):
    view = torch.ones(8, device=device)[4:]
    view.untyped_storage().resize_(nbytes)
    return view


def fake(device):
    from torch._subclasses.fake_tensor import FakeTensorMode

    return FakeTensorMode().from_tensor(torch.ones(4, device=device))


UNUSABLE = {
    "wrapper": ("is a Wrapper that has no memory", Wrapper),
    "wrapper's view": ("no memory", lambda device: Wrapper(device, 4)),
    "freed": ("has no memory.*32 bytes, and its storage has 0", lambda device: shrunk(device, 0)),
    "short": ("has no memory.*32 bytes, and its storage has 31", lambda device: shrunk(device, 31)),
    "fake": ("is a FakeTensor that has no memory", fake),
    "meta": ("is on meta", lambda device: torch.ones(4, device="meta")),
    "zeros": ("no memory", lambda device: torch._efficientzerotensor(4, device=device)),
    "lazy": ("has no memory.*lazy module", lambda device: torch.nn.UninitializedParameter(device=device)),
    "sparse": ("is sparse", lambda device: torch.ones(4).to_sparse().to(device)),
    "conjugated": ("lazy view", lambda device: torch.ones(4, dtype=torch.complex64, device=device).conj()),
    "negated": ("lazy view", lambda device: torch.ones(4, dtype=torch.complex64, device=device).conj().imag),
}


def storage_watch(tensor):
    from torch.multiprocessing.reductions import StorageWeakRef

    return StorageWeakRef(tensor.untyped_storage())


@pytest.mark.parametrize("kind", UNUSABLE)
def test_a_tensor_without_plain_memory_is_refused_by_name(gpu, kind):
    words, make = UNUSABLE[kind]
    tensor, device = make("cpu"), gpu.array(np.ones(4, "float32"))
    with pytest.raises(copyplan.BadInputError, match=f"^source .*{words}"):
        copyplan.upload(tensor, device)
    with pytest.raises(copyplan.BadInputError, match=f"^out .*{words}"):
        copyplan.download_async(device, tensor)
    with pytest.raises(copyplan.BadInputError, match=f"^array .*{words}"), copyplan.registered(tensor):
        pass


def test_a_tensor_inside_a_transform_is_refused(gpu):
    device = gpu.array(np.ones(4, "float32"))
    with pytest.raises(copyplan.BadInputError, match="no memory"):
        torch.vmap(lambda row: copyplan.upload(row, device))(torch.ones(3, 4))


def test_views_and_plain_subclasses_are_copied(gpu):
    class Tagged(torch.Tensor):
        pass

    whole, device = torch.arange(24.0).reshape(4, 6), gpu.array(np.zeros((3, 2), "float32"))
    for tensor in (whole[1:, 4:], whole[1:, 4:].as_subclass(Tagged), torch.nn.Parameter(whole[2:, 3:].T)):
        assert copyplan.upload(tensor, device).get().tolist() == tensor.tolist()


def test_a_ticket_and_a_registration_hold_the_storage_not_the_tensor(gpu):
    device = gpu.array(np.zeros(1 << 20, "float32"))
    weights = torch.nn.Parameter(torch.ones(1 << 20))
    watch = storage_watch(weights)
    ticket = copyplan.upload_async(weights, device)
    weights.data = torch.zeros(1 << 20)
    assert not watch.expired()
    assert ticket.wait().get().all()
    assert watch.expired()

    watch = storage_watch(weights)
    with copyplan.registered(weights, device=gpu.device):
        weights.data = torch.zeros(1)
        assert not watch.expired()
    assert watch.expired()
