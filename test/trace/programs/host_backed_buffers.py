"""Usage: host_backed_buffers.py USE_HOST_PTR|COPY_HOST_PTR|twin

An OpenCL program asks for one download a frame, and a profiler shows more transfers than that.
"""

import sys

import numpy as np
import pyopencl as cl

BLEND = """
kernel void blend(global float* out, global float* a, global float* b, global float* c) {
  const size_t i = get_global_id(0);
  out[i] = a[i] + b[i] * c[i];
}
"""
COUNT = 9 << 20

device = next(device for platform in cl.get_platforms() for device in platform.get_devices())
context = cl.Context([device])
queue = cl.CommandQueue(context)
blend = cl.Program(context, BLEND).build().blend


def plain_buffer():
    return cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * COUNT)


def pinned_array(value):
    buffer = cl.Buffer(context, cl.mem_flags.ALLOC_HOST_PTR, 4 * COUNT)
    array, _ = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ | cl.map_flags.WRITE, 0, COUNT, "f4")
    array[:] = value
    return array


out, result = plain_buffer(), pinned_array(0)
if sys.argv[1] == "twin":
    inputs = [plain_buffer() for _ in range(3)]
    for buffer in inputs:
        cl.enqueue_copy(queue, buffer, pinned_array(2))
else:
    flags = cl.mem_flags.READ_WRITE | getattr(cl.mem_flags, sys.argv[1])
    layers = [np.full(COUNT, 2, np.float32) for _ in range(3)]
for frame in range(4):
    if sys.argv[1] != "twin":
        inputs = [cl.Buffer(context, flags, hostbuf=layer) for layer in layers]  # implicit_transfer
    blend(queue, (COUNT,), None, out, *inputs).wait()
    # The twin reads only the last frame, since reads that take turns with kernels are a finding too.
    if sys.argv[1] != "twin" or frame == 3:
        cl.enqueue_copy(queue, result, out)
inputs.clear()
assert (result == 6).all()
