"""One face for OpenCL and the simulated CUDA driver, so that a test serves both."""

import threading
import time
from types import SimpleNamespace

import simulated


class OpenCl:
    """A queue of its own, and arrays in it."""

    def __init__(self, context):
        import pyopencl.array

        self._arrays = pyopencl.array
        self.device = self.stream = pyopencl.CommandQueue(context)

    def another(self):
        return OpenCl(self.stream.context)

    def array(self, model):
        return self._arrays.to_device(self.stream, model)

    def part(self, whole, model, view):
        """The part of the device array `whole` that `view` is of `model`."""
        offset = view.ctypes.data - model.ctypes.data
        return self._arrays.Array(
            whole.queue, view.shape, view.dtype, data=whole.base_data, offset=offset, strides=view.strides
        )

    def hold(self):
        """Keeps the queue busy until the function that it returns is called."""
        import pyopencl

        gate = pyopencl.UserEvent(self.stream.context)
        pyopencl.enqueue_barrier(self.stream, wait_for=[gate])
        return lambda: gate.set_status(pyopencl.command_execution_status.COMPLETE)

    def sleep(self, seconds):
        threading.Timer(seconds, self.hold()).start()


class SimulatedCuda:
    """A stream of its own, and arrays in it."""

    device = 0

    def __init__(self):
        simulated.use_primary_context()
        self.stream = simulated.Stream()
        self.hold, self.sleep = self.stream.hold, self.stream.sleep

    def another(self):
        return SimulatedCuda()

    def array(self, model):
        return simulated.Array(model, self.stream)

    def part(self, whole, model, view):
        interface = whole.__cuda_array_interface__
        address = interface["data"][0] + view.ctypes.data - model.ctypes.data
        interface = {**interface, **view.__array_interface__, "data": (address, False)}
        return SimpleNamespace(__cuda_array_interface__=interface, dtype=view.dtype, whole=whole)


def eventually(condition, seconds=60):
    """For what the library may leave to another thread."""
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.001)
    return condition()
