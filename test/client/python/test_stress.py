"""Threads, shapes and interrupts at once, with every byte compared. COPYPLAN_TEST_SEED picks another run."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import interrupts
import numpy as np
from layouts import noise, random_view

SEED = int(os.environ.get("COPYPLAN_TEST_SEED", "1"))
THREADS = 3
ROUNDS = 60


class Worker:
    """Each kind of copy gives a way up, a way down, and what of the host and the device they cover."""

    def __init__(self, client, gpu, index):
        self.client, self.gpu = client, gpu.another()
        self.random = np.random.default_rng([SEED, index])
        self.is_interrupted = index == 0  # Signals go to the main thread.

    def run(self):
        for _ in range(ROUNDS):
            self.random.choice([self.strided, self.asynchronous, self.pieces])()

    def attempt(self, copy):
        """An interrupted copy may have moved any part of its bytes, so it is made again."""
        delay = 10 ** self.random.uniform(-5, -2.5)
        if not self.is_interrupted or interrupts.after(delay, copy):
            copy()

    def size(self):
        return int(2 ** self.random.uniform(0, 21))

    def strided(self):
        shape = tuple(self.random.choice([1, 2, 7, 20], self.random.integers(1, 4)))
        dtype = self.random.choice(["uint8", "int16", "int64", "S3"])
        host, select_host = random_view(self.random, shape, dtype)
        model, select_device = random_view(self.random, shape, dtype)
        whole = self.gpu.array(model)
        part = self.gpu.part(whole, model, select_device(model))
        self.attempt(lambda: self.client.upload(select_host(host), part))
        select_device(model)[...] = select_host(host)
        assert whole.get().tobytes() == model.tobytes()

        host = noise(self.random, host.shape, dtype)
        expected = host.copy()
        select_host(expected)[...] = select_device(model)
        self.attempt(lambda: self.client.download(part, select_host(host)))
        assert host.tobytes() == expected.tobytes()

    def asynchronous(self):
        values = noise(self.random, (self.size(),), "uint8")
        device = self.gpu.array(~values)
        memory, waits = self.random.choice(["ordinary", "pinned", "registered"]), self.random.random() < 0.5
        host = (
            self.client.pinned_empty(len(values), device=self.gpu.device) if memory == "pinned" else ~values
        )

        def copy(start, *arrays):
            block = self.client.registered(host, device=self.gpu.device)
            with block if memory == "registered" else contextlib.nullcontext():
                if waits:
                    start(*arrays).wait()
                else:
                    start(*arrays)

        host[:] = values
        self.attempt(lambda: copy(self.client.upload_async, host, device))
        assert (device.get() == values).all()
        host[:] = ~values
        self.attempt(lambda: copy(self.client.download_async, device, host))
        assert (host == values).all()

    def pieces(self):
        values = noise(self.random, (self.size(),), "uint8")
        cuts = np.sort(self.random.integers(0, len(values), self.random.integers(1, 40)))
        device = self.gpu.array(~values)
        self.attempt(lambda: self.client.upload_pieces(np.split(values, cuts), device))
        assert (device.get() == values).all()
        outs = [~piece for piece in np.split(values, cuts)]
        self.attempt(lambda: self.client.download_pieces(device, outs))
        assert (np.concatenate(outs) == values).all()


def test_every_byte_arrives_amid_threads_and_interrupts(staging, gpu):
    def work(index):
        Worker(staging, gpu, index).run()

    with ThreadPoolExecutor(THREADS) as pool:
        others = [pool.submit(work, index) for index in range(1, THREADS)]
        work(0)
        for other in others:
            other.result()
