"""Usage: opencl_steps.py PART. The comments name the lines for test_trace_opencl.py."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pyopencl as cl

MIB = 1 << 20
FLAGS = cl.mem_flags
SOURCE = """kernel void spin(global uint* out, uint turns) {
  uint value = out[0];
  for (uint i = 0; i < turns; ++i) value = value * value + i;
  out[0] = value;
}"""

devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
context = cl.Context([max(devices, key=lambda device: device.type & cl.device_type.GPU)])
queue = cl.CommandQueue(context)
host = np.frombuffer(b"classified bytes" * (MIB // 16), np.uint8).copy()
buffer = cl.Buffer(context, FLAGS.READ_WRITE, MIB)


def forms():
    cl.enqueue_copy(queue, buffer, host)  # block up
    cl.enqueue_copy(queue, host, buffer)  # block down
    box = {"buffer_origin": (0, 0), "host_origin": (8, 2), "region": (100, 30), "host_pitches": (1024,)}
    cl.enqueue_copy(queue, buffer, host, **box)  # rows
    pixels = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.UNSIGNED_INT8)
    image = getattr(cl, "create_image", cl.Image)(context, FLAGS.READ_WRITE, pixels, shape=(64, 32))
    cl.enqueue_copy(queue, image, host, origin=(0, 0), region=(64, 32))  # image
    other = cl.Buffer(context, FLAGS.READ_WRITE, MIB)
    cl.enqueue_copy(queue, other, buffer).wait()  # within
    for _ in range(100):
        cl.enqueue_copy(queue, buffer, host[:64])  # small
    new = np.empty(40 * MIB, np.uint8)
    large = cl.Buffer(context, FLAGS.READ_WRITE, new.nbytes)
    cl.enqueue_copy(queue, new, large)  # new pages
    cl.enqueue_copy(queue, new, large)  # old pages


def mapped(memory, flags):
    return cl.enqueue_map_buffer(queue, memory, flags, 0, MIB, np.uint8)[0]  # map


def host_buffers():
    mapped(buffer, cl.map_flags.READ).base.release()  # unmap after reading
    mapped(buffer, cl.map_flags.WRITE_INVALIDATE_REGION).base.release()  # unmap after writing
    cl.Buffer(context, FLAGS.COPY_HOST_PTR, hostbuf=host)  # copied in
    for _ in range(3):
        staging = cl.Buffer(context, FLAGS.ALLOC_HOST_PTR, MIB)  # staging
        pinned = mapped(staging, cl.map_flags.WRITE)
        cl.enqueue_copy(queue, buffer, pinned)  # from pinned
        pinned.base.release()
        queue.finish()
        del pinned, staging


def repeats():
    first, second = np.random.default_rng(1).integers(256, size=(2, MIB), dtype=np.uint8)
    cl.enqueue_copy(queue, buffer, first)
    cl.enqueue_copy(queue, buffer, first)  # again
    cl.enqueue_copy(queue, buffer, second)  # other bytes
    cl.enqueue_copy(queue, first, buffer, is_blocking=False).wait()  # back


def with_kernels():
    kernel = cl.Program(context, SOURCE).build().spin
    profiled = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    def spin(where=queue, memory=buffer, turns=80_000_000):
        kernel(where, (1,), None, memory, np.uint32(turns))

    spin()
    cl.enqueue_copy(queue, host, buffer)  # blocking
    spin()
    cl.enqueue_copy(queue, host, buffer, is_blocking=False).wait()  # awaited
    spin()
    cl.enqueue_copy(queue, host[:4], buffer)  # tiny
    spin()
    queue.finish()  # finish
    cl.enqueue_copy(queue, host, buffer)  # after finish
    for where in (queue, profiled):
        running = cl.enqueue_copy(where, buffer, host, is_blocking=False)  # left running
        spin(where, turns=1)
        where.finish()
        del running
    backed = cl.Buffer(context, FLAGS.USE_HOST_PTR, hostbuf=host)  # backed
    spin(memory=backed, turns=1)
    queue.finish()
    backed.release()
    print(context.devices[0].host_unified_memory)


def upload_often():
    for _ in range(50):
        cl.enqueue_copy(queue, buffer, host[:4096])  # everyone


def job():
    children = [subprocess.Popen([sys.executable, __file__, "upload_often"]) for _ in range(2)]
    threads = [threading.Thread(target=upload_often) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [child.wait() for child in children] == [0, 0]
    os.kill(os.getpid(), signal.SIGKILL)


def many_sites():
    for number in range(5000):
        exec(compile("cl.enqueue_copy(queue, buffer, host[:1])", f"grüße-{number}.py", "exec"))


for part in sys.argv[1:]:
    globals()[part]()
