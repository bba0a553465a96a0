#!/usr/bin/env python3
"""Times copyplan.load and copyplan.save of a 2.2 GB model beside their peers, and compares the results.

Usage: bench_files.py FOLDER

It needs a GPU, PyTorch, safetensors 0.9 and InstantTensor, and 5 GB in FOLDER, which should be on a disk.
Each loader has a process of its own, in which CUDA has started before anything is timed.
"""

import contextlib
import hashlib
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

OURS = "copyplan"
SAFETENSORS = "safetensors prefetch"
DIRECT = "InstantTensor default"  # It bypasses the page cache, so it runs only on the evicted file.
PEERS = (SAFETENSORS, "InstantTensor BUFFERED", "InstantTensor MMAP", DIRECT)


def llama_shapes() -> dict[str, tuple[int, ...]]:
    width, inner, keys, words = 2048, 5632, 256, 32000
    layer = {"q": (width, width), "k": (keys, width), "v": (keys, width), "o": (width, width)}
    layer |= {"gate": (inner, width), "up": (inner, width), "down": (width, inner)}
    shapes: dict[str, tuple[int, ...]] = {"embed": (words, width), "norm": (width,), "head": (words, width)}
    for number in range(22):
        shapes |= {f"layers.{number}.{name}": shape for name, shape in layer.items()}
        shapes |= {f"layers.{number}.norm{which}": (width,) for which in (1, 2)}
    return shapes


def write_model(path: Path) -> None:
    header, sizes = {}, []
    for name, shape in llama_shapes().items():
        sizes.append(2 * math.prod(shape))
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [sum(sizes[:-1]), sum(sizes)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    noise = memoryview(os.urandom(max(sizes) + len(sizes)))
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for shift, size in enumerate(sizes):
            file.write(noise[shift : shift + size])
        file.flush()
        os.fsync(file.fileno())  # Only clean pages can be evicted.
    # The kernel reorders its lists at a page's first two reads. No contestant should pay for that.
    for _ in range(2):
        with path.open("rb", buffering=0) as file:
            buffer = bytearray(1 << 20)
            while file.readinto(buffer):
                pass


def evict(path: Path) -> None:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Contestant:
    """One library, in its own process."""

    def __init__(self, name: str) -> None:
        self.torch: Any = __import__("torch")
        self.name = name
        self.library: Any = __import__(
            "safetensors.torch" if name == SAFETENSORS else name.split()[0].lower()
        )
        self.state: dict[str, Any] = {}
        self.torch.ones(1, device="cuda").item()

    def _load(self, path: str) -> Any:
        if self.name == OURS:
            return self.library.load(path, device="cuda:0")
        if self.name == SAFETENSORS:
            with self.library.safe_open(path, framework="pt", device=0) as file, file.prefetch() as loader:
                return dict(loader)
        backend = self.name.split()[1]
        backends = {"BUFFERED": self.library.BackendPolicy.BUFFERED, "MMAP": self.library.Backend.MMAP}
        with self.library.safe_open(path, framework="pt", device=0, backend=backends.get(backend)) as file:
            return dict(file.tensors())

    def _timed(self, work: Callable[[], object]) -> float:
        self.torch.cuda.synchronize()
        start = time.perf_counter()
        work()
        self.torch.cuda.synchronize()
        return time.perf_counter() - start

    def load(self, path: str) -> float:
        self.state = {}
        return self._timed(lambda: self.state.update(self._load(path)))

    def save(self, path: str) -> float:
        save = self.library.save if self.name == OURS else self.library.torch.save_file
        return self._timed(lambda: save(self.state, path))

    def digest(self) -> str:
        sums = []
        for name, tensor in sorted(self.state.items()):
            words = tensor.flatten().view(self.torch.int64)
            places = self.torch.arange(1, 2 * len(words), 2, device=words.device)
            sums.append((name, tensor.dtype, tuple(tensor.shape), (words * places).sum().item()))
        return hashlib.sha256(repr(sums).encode()).hexdigest()[:12]

    def serve(self) -> None:
        replies = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)  # A library may print.
        for line in sys.stdin:
            method, *arguments = json.loads(line)
            print(json.dumps(getattr(self, method)(*arguments)), file=replies, flush=True)


class Worker:
    def __init__(self, name: str) -> None:
        self.name = name
        self._process = subprocess.Popen(
            [sys.executable, sys.argv[0], "--serve", name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, *request: object) -> Any:
        """None once its process has failed."""
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(request, default=str), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline() or "null")


class Contest:
    def __init__(self, folder: Path) -> None:
        self.workers = [Worker(name) for name in (OURS, *PEERS)]
        self.model = folder / "model.safetensors"
        write_model(self.model)
        self._size = self.model.stat().st_size
        self.missed = [worker.name for worker in self.workers if worker.ask("digest") is None]

    def _report(self, row: str, target: float, results: dict[str, tuple[list[float], str | None]]) -> None:
        times = {name: statistics.median(taken) for name, (taken, digest) in results.items() if digest}
        print(row)
        for name, (taken, digest) in results.items():
            rates = " ".join(f"{self._size / seconds / 1e9:.2f}" for seconds in taken if seconds)
            print(
                f"  {name:24} {1000 * times.get(name, math.nan):7.1f} ms  {digest or 'FAILED'}  GB/s: {rates}"
            )
        ratio = min((times[name] for name in times if name != OURS), default=0) / times.get(OURS, math.inf)
        equal = len({digest for _, digest in results.values()}) == 1
        print(
            f"  {ratio:.2f}x the best peer, for at least {target}x; results {'equal' if equal else 'DIFFER'}"
        )
        sys.stdout.flush()
        if ratio < target or not equal:
            self.missed.append(row)

    def loads(self, row: str, target: float, rounds: int, *, evicted: bool = False) -> None:
        times: dict[Worker, list[float]] = {
            worker: [] for worker in self.workers if evicted or worker.name != DIRECT
        }
        for _ in range(rounds):
            for worker in times:
                if evicted:
                    evict(self.model)
                times[worker].append(worker.ask("load", self.model))
        self._report(row, target, {worker.name: (times[worker], worker.ask("digest")) for worker in times})

    def saves(self, rounds: int) -> None:
        ours, peer = self.workers[:2]
        saved = self.model.with_name("saved.safetensors")
        times: dict[Worker, list[float]] = {ours: [], peer: []}
        digests = {}
        for _ in range(rounds):
            for worker in times:
                worker.ask("load", self.model)
                times[worker].append(worker.ask("save", saved))
                peer.ask("load", saved)  # The real library reads both.
                digests[worker] = peer.ask("digest")
                saved.unlink(missing_ok=True)
        names = {ours: OURS, peer: "safetensors save_file"}
        self._report("save", 2.5, {names[worker]: (times[worker], digests[worker]) for worker in times})


def main(arguments: list[str]) -> str | None:
    if arguments[:1] == ["--serve"]:
        Contestant(arguments[1]).serve()
        return None
    if len(arguments) != 1:
        return __doc__
    with tempfile.TemporaryDirectory(dir=arguments[0]) as folder:
        contest = Contest(Path(folder))
        contest.loads("load, cached, the first in its process", 1.2, 1)
        contest.loads("load, cached, repeated", 1.1, 3)
        contest.saves(3)
        contest.loads("load, evicted from the page cache", 0.95, 3, evicted=True)
    return f"Missed: {'; '.join(contest.missed)}" if contest.missed else None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
