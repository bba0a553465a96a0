import numpy as np
import pyopencl as cl
from turns import DRY, GIB, Work, pattern, serve, vary


def opencl_up():
    platforms = [platform for platform in cl.get_platforms() if DRY or "NVIDIA" in platform.name]
    context = cl.Context(platforms[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    host = pattern(GIB // 4)
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, host.nbytes)

    def step_opencl_up():
        cl.enqueue_copy(queue, buffer, host)
        queue.finish()

    def read_back(_):
        back = np.empty_like(host)
        cl.enqueue_copy(queue, back, buffer)
        return [back]

    return Work(step_opencl_up, read_back, lambda: vary(host))


serve(opencl_up)
