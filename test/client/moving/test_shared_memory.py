"""What `prefetch` does with the shared memory of the batches that it has uploaded."""

import os
from pathlib import Path

import copyplan
import pytest
from copyplan._adapters.pytorch import shared_memory

torch = pytest.importorskip("torch", reason="needs PyTorch")
COUNT = 1 << 20


@pytest.fixture
def unmapped(monkeypatch):
    """The size of each range that was unmapped."""
    sizes, real = [], shared_memory._madvise
    monkeypatch.setattr(shared_memory, "_madvise", lambda *call: sizes.append(call[1]) or real(*call))
    return sizes


def shared(value):
    return torch.full((COUNT,), value, dtype=torch.int32).share_memory_()


def in_use():
    return len(os.listdir("/proc/self/fd")), Path("/proc/self/maps").read_text().count("/torch_")


def hold_and_release(tensors):
    batch = shared_memory.SharedBatch(torch)
    batch.hold(tensors)
    tensors.clear()
    batch.release()


def test_only_what_nobody_uses_is_unmapped_and_nothing_is_left(unmapped):
    kept, viewed = shared(1), shared(2)[5:]
    before = in_use()
    hold_and_release([kept, viewed[1:], torch.ones(COUNT), *shared(3).chunk(2)])
    assert unmapped == [4 * COUNT]
    assert in_use() == before
    assert kept.eq(1).all()
    assert viewed.eq(2).all()


def test_the_last_descriptor_is_closed_by_a_call_that_releases_the_gil(monkeypatch):
    descriptors, mappings = in_use()
    seen, close = [], os.close
    monkeypatch.setattr(os, "close", lambda descriptor: seen.append(in_use()) or close(descriptor))
    hold_and_release([shared(1)])
    assert seen == [(descriptors + 1, mappings)]


def test_a_storage_that_outlives_its_tensors_keeps_its_bytes(tmp_path):
    (tmp_path / "file").write_bytes(bytes(4 * COUNT))
    private = torch.from_file(str(tmp_path / "file"), shared=False, size=COUNT, dtype=torch.int32)
    tensors = [private.fill_(7), shared(7)]
    storages = [tensor.untyped_storage() for tensor in tensors]
    del private
    hold_and_release(tensors)
    for storage in storages:
        assert torch.empty(0, dtype=torch.int32).set_(storage).eq(7).all()


@pytest.mark.usefixtures("cuda")
def test_a_loaders_batches_are_freed_as_it_goes(unmapped):
    samples = torch.arange(12, dtype=torch.int32)[:, None].expand(12, COUNT)
    loader = torch.utils.data.DataLoader(samples, 2, num_workers=1)
    arrived = [batch.cpu() for batch in copyplan.prefetch(loader, "cuda")]
    assert torch.equal(torch.cat(arrived), samples)
    assert unmapped == [8 * COUNT] * 6
