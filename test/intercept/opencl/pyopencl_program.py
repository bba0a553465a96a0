"""Copies as PyOpenCL's users do. Prints a checksum of the results, and then the loader's file name."""

import hashlib
import re
from pathlib import Path

import numpy as np
import pyopencl as cl


def main():
    devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    context = cl.Context([max(devices, key=lambda device: device.type & cl.device_type.GPU)])
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    sent = np.random.default_rng(1).integers(0, 256, (1024, 4096), dtype=np.uint8)
    whole, later, part = np.zeros_like(sent), np.zeros_like(sent), np.zeros((1000, 3000), np.uint8)
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, sent.nbytes)

    written = cl.enqueue_copy(queue, buffer, sent)
    assert written.command_type == cl.command_type.WRITE_BUFFER
    assert written.profile.end - written.profile.start > sent.nbytes / 200
    cl.enqueue_copy(queue, whole, buffer, is_blocking=False).wait()
    assert (whole == sent).all()

    shape = {"buffer_origin": (5, 3), "host_origin": (0, 0), "region": (3000, 1000)}
    cl.enqueue_copy(queue, part, buffer, buffer_pitches=(4096,), host_pitches=(3000,), **shape)
    assert (part == sent[3:1003, 5:3005]).all()

    gate = cl.UserEvent(context)
    held = [
        cl.enqueue_copy(queue, buffer, whole, is_blocking=False, wait_for=[gate]),
        cl.enqueue_copy(queue, later, buffer, is_blocking=False),
    ]
    gate.set_status(cl.command_execution_status.COMPLETE)
    cl.wait_for_events(held)

    print(hashlib.sha256(later.tobytes() + part.tobytes()).hexdigest())
    print(*sorted(set(re.findall(r"libOpenCL[-.]", Path("/proc/self/maps").read_text()))))


if __name__ == "__main__":
    main()
