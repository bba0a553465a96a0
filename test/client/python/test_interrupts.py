"""KeyboardInterrupt at every step of a call: it comes out, and nothing dangles or leaks."""

import sys

import interrupts
import numpy as np
import pytest
import simulated
from devices import eventually

SIZE = 300_000


def actions(client, gpu, device, host):
    def registered():
        with client.registered(host, device=gpu.device):
            client.upload(host, device)

    def in_a_block():
        with client.upload_async(host, device):
            pass

    return {
        "wait": lambda: client.download_async(device).wait(),
        "drop": lambda: client.download_async(device, host),
        "block": in_a_block,
        "registered": registered,
        "pinned": lambda: client.pinned_empty(1000, device=gpu.device).size,
        "strided": lambda: client.upload(np.frombuffer(host, "uint8")[::-1], device),
        "pieces": lambda: client.download_pieces(device, [host]),
    }


def by_timer(action):
    def loop():
        for _ in range(10_000):
            action()

    for delay in np.random.default_rng(1).uniform(1e-6, 2e-3, 100):
        yield interrupts.after(delay, loop)


@pytest.mark.parametrize("interrupt", [interrupts.at_each_step, by_timer])
@pytest.mark.parametrize("name", actions(None, None, None, None))
def test_an_interrupt_comes_out_and_leaves_nothing_behind(staging, gpu, name, interrupt):
    staging.close()  # A client keeps freed pinned buffers, so they are counted without one.
    pinned = simulated.PRESENT and simulated.live("pinned_bytes")
    staging.prepare(gpu.device)
    host = bytearray(b"\x07" * SIZE)
    device = gpu.array(np.full(SIZE, 7, "uint8"))
    action = actions(staging, gpu, device, host)[name]
    action()
    references = sys.getrefcount(host)
    registered = simulated.PRESENT and simulated.live("registered_bytes")

    count = 0
    for caught in interrupt(action):
        count += 1
        if name == "registered" and simulated.PRESENT:  # Even while the traceback lives.
            assert eventually(lambda: simulated.live("registered_bytes") <= registered)
        caught.__traceback__ = None
        if not simulated.PRESENT:
            device.finish()  # Or PyOpenCL's list of events grows, and with it the number of steps.
    assert count > 5

    assert sys.getrefcount(host) == references
    action()
    assert (staging.download(device) == 7).all()
    assert host == b"\x07" * SIZE
    host.clear()  # Refused if a view of it has leaked.
    staging.close()
    assert not simulated.PRESENT or eventually(lambda: simulated.live("pinned_bytes") <= pinned)


@pytest.mark.parametrize("method", ["done", "wait", "outcome"])
def test_an_interrupted_ticket_can_still_be_waited_for(staging, gpu, method):
    device = gpu.array(np.full(SIZE, 7, "uint8"))
    tickets = [staging.download_async(device)]
    for _ in interrupts.at_each_step(lambda: getattr(tickets[0], method)()):
        assert eventually(tickets[0].done)
        assert (tickets[0].wait() == 7).all()
        tickets[0] = staging.download_async(device)
