import numpy as np
import pyopencl as cl
from turns import DRY, GIB, Work, pattern, serve, vary


def uploads():
    platforms = [platform for platform in cl.get_platforms() if DRY or "NVIDIA" in platform.name]
    context = cl.Context(platforms[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    host = pattern(GIB // 4)
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, host.nbytes)

    def read_back(_):
        back = np.empty_like(host)
        cl.enqueue_copy(queue, back, buffer)
        return [back]

    return queue, host, buffer, read_back


def opencl_up():
    queue, host, buffer, read_back = uploads()

    def step_opencl_up():
        cl.enqueue_copy(queue, buffer, host)
        queue.finish()

    return Work(step_opencl_up, read_back, lambda: vary(host))


def opencl_burst():
    queue, host, buffer, read_back = uploads()
    pieces = np.split(host, 128)

    def step_opencl_burst():
        events = [
            cl.enqueue_copy(queue, buffer, piece, dst_offset=index * piece.nbytes, is_blocking=False)
            for index, piece in enumerate(pieces)
        ]
        queue.finish()
        return events

    return Work(step_opencl_burst, read_back, lambda: vary(host))


serve(opencl_up, opencl_burst)
