"""CuPy's arrays and devices."""

import contextlib
import sys
from typing import Any

from .. import _forks, _protocols
from .._errors import BadInputError
from .._frameworks import required_module
from .._view import View
from .base import Adapter, Shape, Timing, numpy_dtype
from .cuda_driver import is_pageable

# Below this size CuPy's own call is over before ours has looked at the arrays.
_SMALL_BYTES = 512 * 1024


class CuPyAdapter(Adapter):
    module = "cupy"
    array_types = (("cupy", "ndarray"),)
    device_types = (("cupy.cuda", "Device"),)

    def __init__(self, device: Any, timing: Timing) -> None:
        _forks.check_cuda()
        self._cupy = cupy = required_module("cupy")
        super().__init__(cupy.cuda.Device(getattr(device, "id", device)), timing)
        self.gpu = self.device.id
        self._is_current_device = device is None
        if timing in (Timing.BLOCKING, Timing.PREFETCH):
            return
        with self.device:
            self._stream = cupy.cuda.get_current_stream()
            if timing is Timing.AHEAD:
                # It waits for what the current stream holds when the arrays are made, since that may still
                # use their memory, and overlaps with what is queued later.
                self.upload_stream = cupy.cuda.Stream(non_blocking=True)

    @staticmethod
    def cuda_ordinal(device: Any) -> int:
        return int(device.id)

    @staticmethod
    def view(array: Any, role: str, stream: object) -> View:
        _forks.check_cuda()
        with array.device:  # CuPy reports the current stream of the current device, not of the array's.
            view = _protocols.from_interface(array, array.__cuda_array_interface__, "cuda", role)
            current = sys.modules["cupy"].cuda.get_current_stream()
        view.owner = (array.data, current)  # CuPy destroys a stream with its last reference.
        view.array, view.stream, view.ordinal = array, current.ptr, array.device.id
        return view

    @staticmethod
    def own_download(array: Any) -> Any:
        return array.get() if array.nbytes < _SMALL_BYTES and array.flags.c_contiguous else None

    @staticmethod
    def order_after(array: Any, stream: Any) -> bool:
        cuda = sys.modules["cupy"].cuda
        with array.device:
            current = cuda.get_current_stream()
            if current.ptr and current.is_capturing():
                return False
            event = current.record()
            cuda.runtime.streamWaitEvent(stream, event.ptr)
        return True

    def current(self) -> Any:
        return self.device

    def dtype(self, dtype: Any, role: str) -> Any:
        dtype = numpy_dtype(dtype, role)
        if dtype.isbuiltin != 1 or dtype.char not in "?bBhHiIlLqQefdFD":
            try:
                self._cupy.empty(0, dtype)  # Which of the other dtypes it takes depends on its version.
            except (TypeError, ValueError):
                raise BadInputError(f"{role} has dtype {dtype}, which this CuPy lacks") from None
        return dtype

    def empty(self, shape: Shape, dtype: Any, fortran_order: bool = False) -> Any:
        return self._cupy.empty(shape, dtype, "F" if fortran_order else "C")

    def device_memory(self, array: Any) -> int:
        return int(array.data.ptr)

    def prefers_own_upload(self, host: Any) -> bool:
        if self.timing in (Timing.PREFETCH, Timing.AHEAD):
            return False
        # CuPy's own call waits for nothing. It reads pageable memory at once, and pinned memory later.
        if self.timing is Timing.NON_BLOCKING:
            return host.nbytes < _SMALL_BYTES or not self._stream.done
        return host.nbytes < _SMALL_BYTES and is_pageable(host.ctypes.data)

    def own_upload(self, hosts: list[Any]) -> list[Any]:
        return list(map(self._cupy.asarray, hosts))

    def in_thread(self) -> contextlib.AbstractContextManager[Any]:
        self.device.use()
        self._stream.use()
        return super().in_thread()

    def modes(self) -> object:
        cuda = self._cupy.cuda
        with cuda.Device() if self._is_current_device else cuda.Device(self.gpu) as device:
            return device.id, cuda.get_current_stream().ptr
