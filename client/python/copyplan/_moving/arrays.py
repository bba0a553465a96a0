"""Targets whose arrays are not PyTorch's."""

import abc
import contextlib
import importlib
import sys
import threading
from typing import Any

from .. import _forks
from .._allocation import cupy_dtype
from .._errors import BadInputError
from .._frameworks import is_a
from .._movers import Movers, ordinal_of
from .._transfers import ArrayCopy, copy_together, view_on
from .target import Target, Timing

# Below this CuPy's own call is over before ours has looked at the arrays. The other frameworks' are slower.
_SMALL_FOR_CUPY = 512 * 1024


def holds_numbers(array: Any) -> bool:
    """NumPy's text, times and objects have no use on a device."""
    return array.dtype.kind in "biufcV" and not array.dtype.hasobject


def is_on_gpu(array: Any, ordinal: int) -> bool:
    if is_a(array, "pyopencl.array", "Array"):
        return False
    if is_a(array, "jax", "Array"):
        return _is_on_one_gpu(array) and next(iter(array.devices())).local_hardware_id == ordinal
    view = view_on(False, array, "an array")
    return not view.nbytes or ordinal_of(view) == ordinal


def _is_on_one_gpu(array: Any) -> bool:
    device, *others = array.devices()
    in_its_memory = array.sharding.memory_kind in (None, "device")
    return not others and in_its_memory and "cuda" in device.client.platform_version.lower()


def _takes_several_operations(array: Any) -> bool:
    """Another thread's kernel could then land inside our download, and not inside the framework's."""
    if is_a(array, "pyopencl.array", "Array"):
        return bool(array.flags.forc)
    return is_a(array, "cupy", "ndarray") and not array.flags.forc


def download(movers: Movers, arrays: list[Any]) -> list[Any]:
    """From device arrays that are no tensors, to NumPy's."""
    numpy = importlib.import_module("numpy")
    outs, copies = [], []
    for array in arrays:
        if is_a(array, "jax", "Array") and not (_is_on_one_gpu(array) and array.dtype.kind in "biufcV"):
            outs.append(numpy.array(array))
        elif threading.active_count() > 1 and _takes_several_operations(array):
            outs.append(array.get())
        elif is_a(array, "cupy", "ndarray") and array.nbytes < _SMALL_FOR_CUPY and array.flags.c_contiguous:
            outs.append(array.get())
        else:
            copies.append(ArrayCopy(array, None, None, uploads=False))
            outs.append(copies[-1].out)
    copy_together(movers, copies)
    return outs


def _as_numpy(source: Any) -> Any:
    if not is_a(source, "torch", "Tensor"):
        return source
    try:
        return source.detach().cpu().resolve_conj().resolve_neg().numpy()
    except (TypeError, RuntimeError) as error:
        raise BadInputError(f"a tensor of {source.dtype} can only stay PyTorch's: {error}") from None


def in_native_order(array: Any) -> Any:
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


class HostTarget(Target):
    """For a program without PyTorch."""

    def move(self, sources: list[Any]) -> list[Any]:
        return sources


class _WritableTarget(Target):
    """Its new arrays are in C or Fortran order, which is all that its framework can read back."""

    def move(self, sources: list[Any]) -> list[Any]:
        hosts = [in_native_order(_as_numpy(source)) for source in sources]
        outs = [self._empty(host.shape, host.dtype, "F" if host.flags.fnc else "C") for host in hosts]
        stream = self._stream()
        copies = [ArrayCopy(host, out, stream, uploads=True) for host, out in zip(hosts, outs, strict=True)]
        copy_together(self.movers, copies)
        return outs

    @abc.abstractmethod
    def _empty(self, shape: tuple[int, ...], dtype: Any, order: str) -> Any: ...

    def _stream(self) -> Any:
        """Where to copy, or None for the new arrays' own stream."""
        return None


class OpenClTarget(_WritableTarget):
    def __init__(self, movers: Movers, timing: Timing, queue: Any) -> None:
        super().__init__(movers, timing)
        _forks.check_opencl(queue)
        self._arrays = importlib.import_module("pyopencl.array")
        self._queue = queue
        # No earlier work can be using a new buffer, so any queue may fill it.
        waits = timing is Timing.BLOCKING
        self._filling = None if waits else sys.modules["pyopencl"].CommandQueue(queue.context, queue.device)

    def move(self, sources: list[Any]) -> list[Any]:
        outs = super().move(sources)
        if self._filling is not None:
            self._filling.finish()
        return outs

    def _empty(self, shape: tuple[int, ...], dtype: Any, order: str) -> Any:
        return self._arrays.empty(self._queue, shape, dtype, order)

    def _stream(self) -> Any:
        return self._filling

    def adopt(self, array: Any) -> Any:
        if not isinstance(array, self._arrays.Array) or array.context != self._queue.context:
            return None
        return array


class CuPyTarget(_WritableTarget):
    def __init__(self, movers: Movers, timing: Timing, ordinal: int | None) -> None:
        super().__init__(movers, timing)
        _forks.check_cuda()
        self._cupy = cupy = sys.modules["cupy"]
        self._device = cupy.cuda.Device(ordinal)
        with self._device:
            self._current = cupy.cuda.get_current_stream()
            # It waits for what the current stream holds when the arrays are made, since that may still use
            # their memory, and runs beside what is queued later.
            self._beside = cupy.cuda.Stream(non_blocking=True) if timing is Timing.AHEAD else None

    def move(self, sources: list[Any]) -> list[Any]:
        hosts = [in_native_order(_as_numpy(source)) for source in sources]
        with self._device:
            for dtype in {host.dtype for host in hosts}:
                cupy_dtype(dtype, "an array")
            large = [host for host in hosts if self._is_ours_to_copy(host)]
            copied = dict(zip(map(id, large), super().move(large), strict=True))
            return [copied[id(host)] if id(host) in copied else self._cupy.asarray(host) for host in hosts]

    def _is_ours_to_copy(self, host: Any) -> bool:
        if self.timing is Timing.AHEAD:
            return True
        # CuPy's own call goes by way of its pinned pool, and waits for nothing.
        return host.nbytes >= _SMALL_FOR_CUPY and (self.timing is Timing.BLOCKING or self._current.done)

    def _empty(self, shape: tuple[int, ...], dtype: Any, order: str) -> Any:
        return self._cupy.empty(shape, dtype, order)

    def _stream(self) -> Any:
        return self._beside

    def adopt(self, array: Any) -> Any:
        return array if is_on_gpu(array, self._device.id) else None

    def enter_thread(self) -> None:
        self._device.use()
        self._current.use()


class NumbaTarget(_WritableTarget):
    def __init__(self, movers: Movers, timing: Timing, ordinal: int | None) -> None:
        super().__init__(movers, timing)
        _forks.check_cuda()
        self._cuda = importlib.import_module("numba.cuda")
        self._ordinal = int(self._cuda.get_current_device().id if ordinal is None else ordinal)

    def move(self, sources: list[Any]) -> list[Any]:
        is_current = self._cuda.gpus.current is self._cuda.gpus[self._ordinal]
        with contextlib.nullcontext() if is_current else self._cuda.gpus[self._ordinal]:
            return super().move(sources)

    def _empty(self, shape: tuple[int, ...], dtype: Any, order: str) -> Any:
        return self._cuda.device_array(shape, dtype, order=order)

    def adopt(self, array: Any) -> Any:
        return array if is_on_gpu(array, self._ordinal) else None


class JaxTarget(Target):
    """JAX lets nobody else write to its arrays, so it uploads them itself."""

    def __init__(self, movers: Movers, timing: Timing, device: Any) -> None:
        super().__init__(movers, timing)
        self._jax = sys.modules["jax"]
        self._device = device

    def move(self, sources: list[Any]) -> list[Any]:
        hosts = [in_native_order(_as_numpy(source)) for source in sources]
        outs: list[Any] = self._jax.device_put(hosts, self._device)
        if self.timing is not Timing.NON_BLOCKING:
            self._jax.block_until_ready(outs)  # Until then it may read the sources.
        return outs

    def adopt(self, array: Any) -> Any:
        return self._jax.device_put(array, self._device) if isinstance(array, self._jax.Array) else None
