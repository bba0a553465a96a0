#!/usr/bin/env python3
"""Times copyplan.load and copyplan.save of a 2.2 GB model beside their peers, and compares the results.

Usage: bench_files.py [--rounds N] [--without PEER] FOLDER [cached] [save] [evicted]

It needs a GPU, PyTorch, safetensors 0.9 and InstantTensor, and 5 GB in FOLDER, which should be on a disk.
Each loader has a process of its own, in which CUDA has started before anything is timed.
"""

import argparse
import contextlib
import ctypes
import hashlib
import json
import math
import mmap
import os
import shutil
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
MAPPING = "InstantTensor MMAP"
PEERS = (SAFETENSORS, "InstantTensor BUFFERED", MAPPING, DIRECT)
ROWS = ("cached", "save", "evicted")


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


def warm(path: Path) -> None:
    """The kernel reorders its lists at a page's first two reads. No contestant should pay for that."""
    for _ in range(2):
        with path.open("rb", buffering=0) as file:
            buffer = bytearray(1 << 20)
            while file.readinto(buffer):
                pass


def cached_share(path: Path) -> float:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as pages:
        flags = ctypes.create_string_buffer(-(-len(pages) // mmap.PAGESIZE))
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(pages)))
        if ctypes.CDLL(None, use_errno=True).mincore(address, ctypes.c_size_t(len(pages)), flags):
            raise OSError(ctypes.get_errno(), "mincore failed")
    return 1 - flags.raw.count(0) / len(flags)


def evict(path: Path) -> bool:
    """Whether that worked. The kernel keeps the pages that a process has mapped or pinned."""
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return cached_share(path) < 0.005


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
    def __init__(self, folder: Path, without: list[str]) -> None:
        self.workers = [Worker(name) for name in (OURS, *PEERS) if name not in without]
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

    def loads(self, row: str, target: float, rounds: int) -> None:
        times: dict[Worker, list[float]] = {worker: [] for worker in self.workers if worker.name != DIRECT}
        for _ in range(rounds):
            for worker in times:
                times[worker].append(worker.ask("load", self.model))
        self._report(row, target, {worker.name: (times[worker], worker.ask("digest")) for worker in times})

    def evicted_loads(self, rounds: int) -> None:
        """The peer that maps the file keeps it cached, so it goes last and loads once."""
        times: dict[str, list[float]] = {worker.name: [] for worker in self.workers}
        digests = {}
        for worker in self.workers:
            if worker.name not in (MAPPING, DIRECT):
                worker.ask("load", self.model)  # So that setting up is not timed.
        for turn in reversed(range(rounds)):
            for worker in sorted(self.workers, key=lambda each: each.name == MAPPING):
                if turn and worker.name == MAPPING:
                    continue
                if not evict(self.model):
                    print(f"Writing the model again: {cached_share(self.model):.0%} of it stays cached")
                    self._write_anew()
                times[worker.name].append(worker.ask("load", self.model))
                digests[worker.name] = worker.ask("digest")
        results = {name: (taken, digests[name]) for name, taken in times.items()}
        self._report("load, evicted from the page cache", 0.95, results)

    def _write_anew(self) -> None:
        """A new file has pages that nobody holds."""
        copy = Path(shutil.copy(self.model, self.model.with_name("copy")))
        with copy.open("rb") as file:
            os.fsync(file.fileno())
        copy.replace(self.model)
        if not evict(self.model):
            sys.exit(f"{self.model} cannot be evicted from the page cache: is its folder on a disk?")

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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--without", action="append", default=[], choices=PEERS[1:])
    parser.add_argument("folder")
    parser.add_argument("rows", nargs="*", metavar="|".join(ROWS))
    options = parser.parse_args(arguments)
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}")
    rows = options.rows or ROWS
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        contest = Contest(Path(folder), options.without + ([] if "evicted" in rows else [DIRECT]))
        if "cached" in rows:
            warm(contest.model)
            contest.loads("load, cached, the first in its process", 1.2, 1)
            contest.loads("load, cached, repeated", 1.1, options.rounds)
        if "save" in rows:
            contest.saves(options.rounds)
        if "evicted" in rows:
            contest.evicted_loads(options.rounds)
    return f"Missed: {'; '.join(contest.missed)}" if contest.missed else None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
