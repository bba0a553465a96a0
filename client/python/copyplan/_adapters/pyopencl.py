"""PyOpenCL's arrays and buffers. A queue stands for a device."""

import sys
from typing import Any

from .. import _forks, _records
from .._errors import BadInputError
from .._frameworks import is_a, required_module
from .._view import View
from .base import Adapter, Shape, Timing


class PyOpenClAdapter(Adapter):
    module = "pyopencl"
    array_types = (("pyopencl.array", "Array"), ("pyopencl", "MemoryObjectHolder"))
    device_types = (("pyopencl", "CommandQueue"),)

    def __init__(self, device: Any, timing: Timing) -> None:
        super().__init__(device, timing)
        _forks.check_opencl(device)
        self._arrays = required_module("pyopencl.array")
        # No earlier work can be using a new buffer, so any queue may fill it from a source that is final.
        if timing in (Timing.NON_BLOCKING, Timing.AHEAD):
            self.upload_stream = sys.modules["pyopencl"].CommandQueue(device.context, device.device)

    @staticmethod
    def view(array: Any, role: str, stream: object) -> View:
        if is_a(array, "pyopencl", "MemoryObjectHolder"):
            return View("opencl", _cl_mem(array, role), (array.size,), (1,), 1, None, array)
        dtype = array.dtype
        return View(
            "opencl",
            _cl_mem(array.base_data, role) if array.size else 0,
            tuple(map(int, array.shape)),
            tuple(map(int, array.strides)),
            dtype.itemsize,
            f"big-endian {dtype.name}" if dtype.byteorder == ">" and dtype.kind in "iufc" else str(dtype),
            (array.base_data, array.queue),
            offset=int(array.offset),
            stream=array.queue,
            array=array,
            mask=_records.own_bytes(array),
        )

    @classmethod
    def is_on_gpu(cls, array: Any, ordinal: int) -> bool:
        return False

    @classmethod
    def plan_options(cls, array: Any) -> dict[str, object]:
        return {"direction": "d2h", "device": array.queue or array.context.devices[0]}

    @staticmethod
    def order_after(array: Any, stream: Any) -> bool:
        """An array lists the unfinished work on it, which may be in other queues."""
        if events := list(array.events):
            for event in events:
                other = event.command_queue
                if other is not None and other != stream:
                    other.flush()  # Or its work might never start.
            sys.modules["pyopencl"].enqueue_barrier(stream, wait_for=events)
        return True

    @staticmethod
    def note_write(array: Any, queue: Any) -> None:
        array.add_event(sys.modules["pyopencl"].enqueue_marker(queue))
        queue.flush()  # Another queue may wait for that event.

    def empty(self, shape: Shape, dtype: Any, fortran_order: bool = False) -> Any:
        return self._arrays.empty(self.device, shape, dtype, "F" if fortran_order else "C")

    def empty_like(self, view: View, dtype: Any) -> Any:
        """PyOpenCL can read back only C and Fortran order."""
        return self.empty(view.shape, dtype, view.is_fortran())

    def device_memory(self, array: Any) -> int:
        return 0 if array.base_data is None else int(array.base_data.int_ptr)

    def finish_uploads(self) -> None:
        if self.upload_stream is not None:
            self.upload_stream.finish()

    def adopt(self, array: Any, owner: type[Adapter]) -> Any:
        return array if owner is PyOpenClAdapter and array.context == self.device.context else None


def _cl_mem(memory: Any, role: str) -> int:
    if not is_a(memory, "pyopencl", "MemoryObjectHolder") or is_a(memory, "pyopencl", "Image"):
        raise BadInputError(f"{role} lives in a {type(memory).__name__}, not in an OpenCL buffer")
    return int(memory.int_ptr)
