"""Numba's devices. Its arrays are read through the CUDA array interface."""

import contextlib
from typing import Any

from .. import _forks
from .._frameworks import required_module
from .base import Adapter, Shape, Timing


class NumbaAdapter(Adapter):
    module = "numba.cuda"

    def __init__(self, device: Any, timing: Timing) -> None:
        _forks.check_cuda()
        self._cuda = required_module("numba.cuda")
        super().__init__(self._cuda.get_current_device() if device is None else device, timing)
        self.gpu = int(getattr(self.device, "id", self.device))

    @classmethod
    def owns_device(cls, device: Any) -> bool:
        """Numba has several types for one, and they move between its versions. Some are behind a proxy."""
        return device.__class__.__module__.startswith("numba") and hasattr(device, "id")

    @staticmethod
    def cuda_ordinal(device: Any) -> int:
        return int(device.id)

    def current(self) -> Any:
        gpus = self._cuda.gpus
        return contextlib.nullcontext() if gpus.current is gpus[self.gpu] else gpus[self.gpu]

    def empty(self, shape: Shape, dtype: Any, fortran_order: bool = False) -> Any:
        return self._cuda.device_array(shape, dtype, order="F" if fortran_order else "C")

    def device_memory(self, array: Any) -> int:
        return int(array.__cuda_array_interface__["data"][0] or 0)
