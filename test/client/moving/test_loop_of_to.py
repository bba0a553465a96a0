"""Seeded random training loops, which must see the same under `prefetch` as under a loop of `to`."""

import contextlib
import itertools
import random as seeded

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")

from torch.utils.data import DataLoader  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:This DataLoader will create")

COUNT = 6
MODES = [contextlib.nullcontext, torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]


class Source:
    """Its iterator goes on after an error, as a DataLoader's does. Each batch has a random set of traits."""

    def __init__(self, random, keep_busy):
        self.feedback = 0  # The loop's body writes this.
        self._random, self._keep_busy = random, keep_busy
        self._size = random.choice([3, 20_000, 600_000])
        self._tensor, self._array = torch.zeros(self._size), np.zeros(self._size, "float32")
        self._ids, self._batch = [], {}
        self._weight = torch.ones(2, 2, requires_grad=True)

    def __iter__(self):
        self._offset = torch.rand(()).item()
        return map(self._make, range(COUNT))

    def _make(self, index):
        if self._random.random() < 0.1:
            raise KeyError(f"sample {index}")
        self._ids[:] = [index, self.feedback, self._offset]
        self._array[:] = index
        self._batch.clear()
        traits = {
            "refilled tensor": lambda: self._tensor.fill_(index),
            "refilled array": lambda: self._array,
            "refilled list": lambda: self._ids,
            "random": lambda: [torch.rand(self._size), np.random.rand(2), seeded.random()],
            "computed": lambda: self._weight @ self._weight,
            "downloaded": lambda: self._download(self._random.getrandbits(30)),
        }
        self._batch.update((name, make()) for name, make in traits.items() if self._random.random() < 0.6)
        return self._batch

    def _download(self, value):
        if self._keep_busy is None:
            return None
        there = torch.full((self._size,), value, dtype=torch.int32).to("cuda")
        self._keep_busy(0.01)
        pending = there.to("cpu", non_blocking=True)
        return pending.numpy() if value % 2 else pending


class Augmented(torch.utils.data.Dataset):
    def __len__(self):
        return 2 * COUNT

    def __getitem__(self, index):
        if index == 7:
            raise KeyError("sample 7")
        return {"index": index, "x": torch.rand(1000), "noise": seeded.random()}


class LazySampler:
    """It draws each index from the global generator only when that is needed."""

    def __iter__(self):
        return (int(torch.randint(2 * COUNT, ())) for _ in range(2 * COUNT))


def loader(random, workers):
    order = random.choice([{"shuffle": True}, {"sampler": LazySampler()}])
    return DataLoader(Augmented(), 2, num_workers=workers, persistent_workers=workers == 1, **order)


def described(thing):
    if isinstance(thing, torch.Tensor):
        # On the host, a worker's tensor has the mode in which it happened to be received.
        is_inference = thing.is_inference() and (thing.is_cuda or not thing.is_shared())
        traits = (thing.is_cuda, thing.dtype, thing.requires_grad, is_inference)
        return traits, described(thing.detach().cpu().double().numpy())
    if isinstance(thing, np.ndarray):
        return thing.shape, hash(thing.tobytes())
    if isinstance(thing, dict):
        return {name: described(each) for name, each in thing.items()}
    return list(map(described, thing)) if isinstance(thing, list) else thing


def transcript(seed, make_source, moved):
    """All that two epochs see. The first may end early, and a step may change modes or draw numbers."""
    torch.manual_seed(seed), np.random.seed(seed), seeded.seed(seed)
    random, seen = seeded.Random(seed), []
    source = make_source(seeded.Random(f"source {seed}"))
    for steps in (random.randrange(1, COUNT + 2), COUNT + 1):
        with random.choice(MODES)():
            batches = moved(source)
            seen.append(torch.rand(()).item())
            for _ in range(steps):
                try:
                    with random.choice(MODES if random.random() < 0.2 else MODES[:1])():
                        seen.append(described(next(batches, "the end")))
                except KeyError as error:
                    seen.append(str(error).split("sample ")[-1][0])
                source.feedback = torch.nn.functional.dropout(torch.ones(50)).sum().item()
                seen.append((source.feedback, np.random.rand(), seeded.random()))
            del batches
    return seen


def compare(client, device, seeds, make_source):
    for seed, depth in zip(range(seeds), itertools.cycle([2, 1, 3])):
        expected = transcript(
            seed, make_source, lambda source: map(client.to, source, itertools.repeat(device))
        )
        actual = transcript(
            seed, make_source, lambda source, depth=depth: iter(client.prefetch(source, device, depth=depth))
        )
        assert actual == expected, f"seed {seed}"


@pytest.fixture(params=["cpu", "cuda"])
def place(request):
    """A device, and a function that keeps its stream busy."""
    return request.param, request.getfixturevalue("cuda") if request.param == "cuda" else None


def test_any_source(client, place):
    device, keep_busy = place
    compare(client, device, 12, lambda random: Source(random, keep_busy))


@pytest.mark.parametrize("workers", [0, 1, 2])
def test_a_data_loader(client, place, workers):
    compare(client, place[0], 3 if workers else 12, lambda random: loader(random, workers))


@pytest.mark.parametrize("elements", [10, 1 << 20])
@pytest.mark.parametrize("gather", [iter, list])
def test_a_download_that_is_still_in_the_stream_is_waited_for(client, cuda, elements, gather):
    first = seeded.getrandbits(20)  # Pinned memory is used again, and must not have the right values by luck.
    there = [torch.full((elements,), first + i, dtype=torch.int32).to("cuda") for i in range(4)]
    downloads = (cuda(0.05) or each.to("cpu", non_blocking=True) for each in there)
    batches = [batch.cpu() for batch in list(client.prefetch(gather(downloads), "cuda"))]
    assert [batch.unique().tolist() for batch in batches] == [[first + i] for i in range(4)]


def test_a_job_of_many_tensors_waits_for_such_a_download_too(client, cuda):
    value = seeded.getrandbits(20)
    there = torch.full((100,), value, dtype=torch.int32).to("cuda")
    cuda(0.1)
    moved = client.to([there.to("cpu", non_blocking=True), *torch.ones(40, 100)], "cuda")
    assert moved[0].cpu().unique().tolist() == [value]


def test_the_source_runs_in_the_stream_that_is_current_when_it_is_asked(client, cuda):
    first, other = torch.cuda.current_stream(), torch.cuda.Stream()
    batches = iter(client.prefetch((torch.cuda.current_stream().cuda_stream for _ in range(2)), "cuda"))
    try:
        for stream in (first, other):
            torch.cuda.set_stream(stream)
            assert next(batches) == stream.cuda_stream
    finally:
        torch.cuda.set_stream(first)
