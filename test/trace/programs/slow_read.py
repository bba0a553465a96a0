"""A model in OpenCL "runs in no time", and then reading its 1.7 MB of output "takes long"."""

import numpy as np
import pyopencl as cl

LAYER = """
kernel void layer(global float* values, int rounds) {
  float value = values[get_global_id(0)];
  for (int round = 0; round < rounds; ++round) value = value * 0.999f + 1;
  values[get_global_id(0)] = value;
}
"""

device = next(device for platform in cl.get_platforms() for device in platform.get_devices())
context = cl.Context([device])
queue = cl.CommandQueue(context)
layer = cl.Program(context, LAYER).build().layer
rounds = np.int32(500_000 if device.type & cl.device_type.GPU else 100)
output = np.ones(425_000, np.float32)
values = cl.Buffer(context, cl.mem_flags.READ_WRITE, output.nbytes)
cl.enqueue_fill_buffer(queue, values, np.float32(0), 0, output.nbytes)

for _ in range(8):
    layer(queue, output.shape, None, values, rounds)
cl.enqueue_copy(queue, output, values)  # queued_work
