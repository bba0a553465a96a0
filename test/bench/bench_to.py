"""Usage: bench_to.py [--rounds N] [fork] [small] [layout] [strided] [cast] [text] [images] [module]

Times `copyplan.to` and `copyplan.prefetch` beside PyTorch's own ways, in turn, and compares the results.
It needs an NVIDIA GPU and torchvision. Fails if a target is missed.
"""

import argparse
import contextlib
import itertools
import os
import statistics
import sys
import time

import copyplan
import torch
from torch import nn

DEVICE = "cuda"
WORKERS = 8
BATCH = 256

missed = []


def report(work, baseline, ours, target=None):
    ratio = baseline / ours
    verdict = "" if target is None else f"target {target}x {'met' if ratio >= target else 'MISSED'}"
    scale, unit = (1e3, "ms") if baseline > 2e-3 else (1e6, "µs")
    print(f"{work:46}{baseline * scale:9.2f}{ours * scale:9.2f} {unit} {ratio:6.2f}x  {verdict}", flush=True)
    if target is not None and ratio < target:
        missed.append(work)


def require(condition, work):
    if not condition:
        sys.exit(f"{work}: the results differ")


def timed(work):
    """Until the GPU has finished."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = work()
    torch.cuda.synchronize()
    return time.perf_counter() - start, result


def medians(rows):
    return [statistics.median(column) for column in zip(*rows, strict=True)]


def per_call(ways, calls, turns=15):
    """The median time of a call for each way, from loops taken in turn."""

    def loop(way):
        for _ in range(calls):
            way()

    samples = [[timed(lambda way=way: loop(way))[0] / calls for way in ways] for _ in range(1 + turns)]
    return medians(samples[1:])


def language_model():
    """200 tensors of 2.2 GB in all, shaped as a small Llama's."""
    layer = [(2048, 2048), (256, 2048), (256, 2048), (2048, 2048), (5632, 2048), (5632, 2048), (2048, 5632)]
    shapes = [(32000, 2048)] * 2 + (layer + [(2048,)] * 2) * 22
    return nn.ParameterList(torch.rand(shape, dtype=torch.bfloat16, device=DEVICE) for shape in shapes)


def module(rounds):
    def round_trips(move):
        """Each way has a model of its own, since freeing small pages takes longer than freeing huge ones."""
        model = language_model()
        expected = [parameter.detach().clone() for parameter in model]
        move(model, "cpu")
        while True:
            # New values each round, or recycled memory would pass without a copy.
            for tensor in (*model, *expected):
                tensor.detach().view(torch.int16).add_(1)
            seconds, _ = timed(lambda: move(move(model, DEVICE), "cpu"))
            for parameter, reference in zip(model, expected, strict=True):
                require(not parameter.is_cuda and torch.equal(parameter.cuda(), reference), "module")
            yield seconds

    samples = zip(round_trips(nn.Module.to), round_trips(copyplan.to), strict=True)
    report("2 GB module, there and back", *medians(itertools.islice(samples, rounds)), 12)


def fork(rounds):
    def time_forks():
        for _ in range(rounds):
            start = time.perf_counter()
            child = os.fork()
            seconds = time.perf_counter() - start
            if child == 0:
                os._exit(0)
            os.waitpid(child, 0)
            yield seconds

    times = []
    for allocate in (
        lambda size: torch.empty(size, dtype=torch.uint8, pin_memory=True),
        copyplan.pinned_empty,
    ):
        pinned = allocate(2 << 30)
        times.append(statistics.median(time_forks()))
        del pinned
    report("a fork beside 2 GiB pinned, in at most 20 ms", *times, round(times[0] / 0.02, 2))


def small(_):
    tensor = torch.rand(512)
    there = tensor.to(DEVICE)
    require(torch.equal(copyplan.to(tensor, DEVICE), there), "2 KB")
    require(torch.equal(copyplan.upload(tensor), there), "2 KB")
    own, to, upload = per_call(
        [lambda: tensor.to(DEVICE), lambda: copyplan.to(tensor, DEVICE), lambda: copyplan.upload(tensor)], 500
    )
    report("2 KB tensor", own, to, 0.9)
    report("2 KB tensor, by upload", own, upload)
    own, to, download = per_call(
        [lambda: there.to("cpu"), lambda: copyplan.to(there, "cpu"), lambda: copyplan.download(there)], 500
    )
    report("2 KB tensor, back", own, to, 0.9)
    report("2 KB tensor, back by download", own, download)

    batch = {f"field{i}": torch.rand(8 + i, 16) for i in range(50)}

    def compare(work, source, device, target):
        ways = [
            lambda: {key: each.to(device) for key, each in source.items()},
            lambda: copyplan.to(source, device),
        ]
        times = per_call(ways, 20)
        for tensor in source.values():
            tensor += 1
        theirs, ours = (way() for way in ways)
        require(all(torch.equal(ours[key], theirs[key]) for key in source), work)
        report(work, *times, target)

    # From its 21st call on, with no `prepare`.
    compare("dict of 50 small tensors", batch, DEVICE, 3)
    print("  the last went by", copyplan.last_outcome(), flush=True)
    compare("dict of 50 small tensors, back", copyplan.to(batch, DEVICE), "cpu", None)


def layout(_):
    images = torch.rand(250, 3, 224, 224).contiguous(memory_format=torch.channels_last)
    ways = [lambda: images.to(DEVICE), lambda: copyplan.to(images, DEVICE)]
    times = per_call(ways, 1, turns=9)
    images += 1
    theirs, ours = (way() for way in ways)
    require(torch.equal(ours, theirs) and ours.stride() == theirs.stride(), "channels_last")
    report("150 MB in channels_last", *times, 3)


def strided(_):
    """Views with gaps along two axes, on the device and then on the host."""

    def compare(work, source, out, copy, calls):
        times = per_call([lambda: out.copy_(source), lambda: copy(source, out)], calls, turns=9)
        source += 1
        require(torch.equal(copy(source, out).cpu(), source.cpu()), work)
        report(work, *times)

    for name, shape, calls in [("4 KB", (16, 16, 16), 100), ("256 MB", (1000, 1000, 256), 1)]:
        for side, other in [(DEVICE, "cpu"), ("cpu", DEVICE)]:
            view = torch.rand(shape, device=side)[::2, 1:, : shape[2] // 2]
            dense = torch.rand(view.shape, device=other)
            host, device = (dense, view) if side == DEVICE else (view, dense)
            compare(f"{name} with gaps on {side}, up", host, device, copyplan.upload, calls)
            compare(f"{name} with gaps on {side}, down", device, host, copyplan.download, calls)


def cast(_):
    pixels = torch.randint(256, (100_000_000,), dtype=torch.uint8)
    ways = [lambda: pixels.to(DEVICE, torch.float32), lambda: copyplan.to(pixels, DEVICE, torch.float32)]
    times = per_call(ways, 1, turns=9)
    pixels += 1
    theirs, ours = (way() for way in ways)
    require(ours.dtype is theirs.dtype and torch.equal(ours, theirs), "uint8 as float32")
    report("100 MB of uint8 as float32", *times, 10)


class Samples(torch.utils.data.Dataset):
    """Costs the workers only their collating, as a decoded and cached data set does."""

    def __init__(self, **fields):
        self.fields = fields

    def __len__(self):
        return 1_000_000 * BATCH

    def __getitem__(self, index):
        return {name: values[index % len(values)] for name, values in self.fields.items()}


class TextModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(30_000, 256)
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True), 2)
        self.head = nn.Linear(256, 1000)

    def forward(self, tokens):
        return self.head(self.encoder(self.embedding(tokens)).mean(1))


def with_pinning(samples):
    for batch in torch.utils.data.DataLoader(samples, BATCH, num_workers=WORKERS, pin_memory=True):
        yield {key: tensor.to(DEVICE, non_blocking=True) for key, tensor in batch.items()}


def with_prefetch(samples):
    yield from copyplan.prefetch(torch.utils.data.DataLoader(samples, BATCH, num_workers=WORKERS), DEVICE)


WAYS = (with_pinning, with_prefetch)


class Training:
    def __init__(self, name, model, samples):
        self._name = name
        self._model = model.to(DEVICE, memory_format=torch.channels_last)
        self._optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
        first = torch.utils.data.default_collate([samples[i] for i in range(BATCH)])
        self._train([{key: tensor.to(DEVICE) for key, tensor in first.items()}] * 3, [])
        self._sums = {way: [] for way in WAYS}  # Of each input, as the model got it.
        self._times = {way: [] for way in WAYS}

    def _train(self, batches, sums):
        for batch in batches:
            with torch.autocast(DEVICE, torch.bfloat16):
                loss = nn.functional.cross_entropy(self._model(batch["input"]), batch["label"])
            self._optimizer.zero_grad()
            loss.backward()
            self._optimizer.step()
            sums.append(batch["input"].view(torch.int32).sum(dtype=torch.int32))

    def time_steps(self, way, batches, *, untimed, steps):
        self._train(itertools.islice(batches, untimed), self._sums[way])
        seconds, _ = timed(lambda: self._train(itertools.islice(batches, steps), self._sums[way]))
        self._times[way].append(seconds / steps)

    def report(self, target):
        """The ratio is the median over the turns."""
        require(torch.equal(*map(torch.stack, self._sums.values())), self._name)
        ratios = sorted(theirs / ours for theirs, ours in zip(*self._times.values(), strict=True))
        baseline = statistics.median(self._times[with_pinning])
        report(f"a training step of {self._name}", baseline, baseline / statistics.median(ratios), target)
        print("  by turn:", *(f"{ratio:.2f}" for ratio in ratios), flush=True)


def in_turns(count):
    return [way for turn in range(count) for way in WAYS[:: (-1) ** turn]]


def text(rounds):
    """The workers are always ahead of this model, so both loaders can live on, and take short turns."""
    tokens, mask = torch.randint(30_000, (301, 128)), torch.ones(301, 128).bool()
    samples = Samples(input=tokens, mask=mask, label=torch.randint(1000, (301,)))
    training = Training("a small text model", TextModel(), samples)
    loaders = {way: way(samples) for way in WAYS}
    for way in in_turns(30 * rounds):
        training.time_steps(way, loaders[way], untimed=2, steps=10)
    training.report(0.98)


def images(rounds):
    """Each turn has a new loader: one that had rested would have batches in stock, and hide its own pace."""
    from torchvision.models import resnet18, resnet50

    samples = Samples(input=torch.rand(301, 3, 224, 224), label=torch.randint(1000, (301,)))
    for name, make, target in [("ResNet-50", resnet50, 0.98), ("ResNet-18", resnet18, 1.2)]:
        training = Training(name, make(), samples)
        for way in in_turns(rounds):
            with contextlib.closing(way(samples)) as batches:
                # The workers deliver in waves.
                training.time_steps(way, batches, untimed=WORKERS + 1, steps=3 * WORKERS)
        training.report(target)


def main():
    # A fork copies the page tables of all that earlier parts have left, so it comes first.
    parts = {part.__name__: part for part in (fork, small, layout, strided, cast, text, images, module)}
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)}")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n{'':46}  PyTorch copyplan")
    for name in arguments.parts or parts:
        parts[name](arguments.rounds)
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
