"""PyTorch's devices. Plain tensors cross the link as one job, and PyTorch's own call moves all others."""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from .. import _forks, _tensors
from .._copies import copy_blocks
from .._errors import BadInputError
from .._movers import Movers
from .._view import dense_order
from . import arrays
from .target import Target, Timing

# A job repays its set-up from this many bytes, or this many tensors.
LEAST_JOB_BYTES = 2 * 1024 * 1024
_FEWEST_IN_A_JOB = 8
# The driver takes an upload of this size from ordinary memory without waiting for its stream.
MOST_BYTES_WITHOUT_WAIT = 64 * 1024

_RELAXED_CAPTURE = 2  # CU_STREAM_CAPTURE_MODE_RELAXED

Allocator = Callable[[tuple[int, ...], tuple[int, ...], Any], Any]  # Takes a shape, strides and a dtype.


def target_for(movers: Movers, name: Any, timing: Timing) -> Target:
    torch = sys.modules["torch"]
    device = torch.device(name)
    kind = device.type
    if kind == "cpu":
        return HostTarget(movers, timing, device)
    if kind == "cuda" and not torch.version.hip:
        return GpuTarget(movers, timing, device)
    return TorchTarget(movers, timing, device)


class TorchTarget(Target):
    """A device that only PyTorch can reach."""

    def __init__(self, movers: Movers, timing: Timing, device: Any) -> None:
        super().__init__(movers, timing)
        self._torch = sys.modules["torch"]
        self.torch_device = device
        self._tracks_gradients = self._torch.is_grad_enabled()

    def move(self, sources: list[Any]) -> list[Any]:
        return [self._own_call(tensor) for tensor in self._as_tensors(sources)]

    def enter_thread(self) -> None:
        self._torch.set_grad_enabled(self._tracks_gradients)

    def _own_call(self, tensor: Any) -> Any:
        return tensor.to(self.torch_device, non_blocking=self.timing is Timing.NON_BLOCKING)

    def _as_tensors(self, sources: list[Any]) -> list[Any]:
        tensor = self._torch.Tensor
        return [each if isinstance(each, tensor) else _from_numpy(self._torch, each) for each in sources]

    def _plain(self, tensors: list[Any]) -> list[Any]:
        """Those that the library may copy."""
        torch, is_plain = self._torch, _tensors.is_plain
        if _tensors.is_observed(torch):
            return []
        return [
            tensor
            for tensor in tensors
            # For a small tensor, telling autograd of our copy costs more than PyTorch's copy does.
            if is_plain(torch, tensor)
            and not (tensor.requires_grad and self._tracks_gradients and _size(tensor) < LEAST_JOB_BYTES)
        ]

    def _job(self, tensors: list[Any], empty: Allocator, index: int, stream: int, uploads: bool) -> list[Any]:
        # The driver reads these until the job ends.
        dense = [
            each if each.is_contiguous() or _is_dense(each) else each.detach().clone() for each in tensors
        ]
        outs = [empty(tuple(each.shape), each.stride(), each.dtype) for each in dense]
        table: list[int] = []
        for host, device in zip(*((dense, outs) if uploads else (outs, dense)), strict=True):
            table += (host.data_ptr(), device.data_ptr(), 0, host.numel() * host.element_size())
        copy_blocks(self.movers.cuda(index), table, stream, uploads)
        return outs

    def _completed(self, tensors: list[Any], copied: list[Any], outs: list[Any]) -> list[Any]:
        """`copied` are some of `tensors`, and `outs` their copies."""
        if self._tracks_gradients:
            outs = [
                _copy_node().apply(tensor, [out], self.movers) if tensor.requires_grad else out
                for tensor, out in zip(copied, outs, strict=True)
            ]
        if len(copied) == len(tensors):
            return outs
        made = dict(zip(map(id, copied), outs, strict=True))
        return [made[id(tensor)] if id(tensor) in made else self._own_call(tensor) for tensor in tensors]


class HostTarget(TorchTarget):
    def move(self, sources: list[Any]) -> list[Any]:
        """NumPy's arrays are here already."""
        torch = self._torch
        tensors = [source for source in sources if isinstance(source, torch.Tensor)]
        # PyTorch's own download waits for nothing, since it goes into pinned memory.
        left = [] if self.timing is Timing.NON_BLOCKING or torch.version.hip else tensors
        by_gpu: dict[int, list[Any]] = {}
        for tensor in self._plain(left):
            if (index := gpu_index(tensor)) is not None:
                by_gpu.setdefault(index, []).append(tensor)
        made: dict[int, Any] = {}
        for index, group in by_gpu.items():
            if _repays_a_job(group):
                outs = self._job(group, self._empty, index, _tensors.current_stream(torch, index), False)
                made.update(zip(map(id, group), self._completed(group, group, outs), strict=True))
        made.update((id(tensor), self._own_call(tensor)) for tensor in tensors if id(tensor) not in made)
        return list(map(made.get, map(id, sources), sources))

    def _empty(self, shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any) -> Any:
        return self._torch.empty_strided(shape, strides, dtype=dtype, device=self.torch_device)


class GpuTarget(TorchTarget):
    def __init__(self, movers: Movers, timing: Timing, device: Any) -> None:
        super().__init__(movers, timing, device)
        _forks.check_cuda()
        cuda = self._torch.cuda
        current = cuda.current_device()  # It also starts CUDA.
        self._index: int = current if device.index is None else device.index
        if timing is Timing.AHEAD:
            self._users_stream = cuda.current_stream(self._index)

    def adopt(self, array: Any) -> Any:
        return array if arrays.is_on_gpu(array, self._index) else None

    def move(self, sources: list[Any]) -> list[Any]:
        tensors = self._as_tensors(sources)
        plain = self._plain([tensor for tensor in tensors if tensor.is_cpu])
        if self.timing is Timing.NON_BLOCKING:
            # PyTorch's own call for pinned memory is the best there is.
            plain = [tensor for tensor in plain if not tensor.is_pinned()]
        if plain and self._goes_beside(plain):
            return self._completed(tensors, plain, self._upload_beside(plain))
        if _repays_a_job(plain):
            return self._completed(tensors, plain, self._upload(plain))
        if self.timing is Timing.BLOCKING and len(plain) == len(tensors) > 1:
            # The wait for the last serves them all.
            outs = [tensor.to(self.torch_device, non_blocking=True) for tensor in tensors[:-1]]
            return [*outs, tensors[-1].to(self.torch_device)]
        return list(map(self._own_call, tensors))

    def _goes_beside(self, tensors: list[Any]) -> bool:
        if self.timing is not Timing.NON_BLOCKING:
            return self.timing is Timing.AHEAD
        would_wait = _repays_a_job(tensors) or max(map(_size, tensors)) > MOST_BYTES_WITHOUT_WAIT
        return would_wait and not self._torch.cuda.current_stream(self._index).query()

    def _upload(self, tensors: list[Any]) -> list[Any]:
        torch, index = self._torch, self._index
        empty = _tensors.cuda_allocator(torch, index)
        return self._job(tensors, empty, index, _tensors.current_stream(torch, index), True)

    def _upload_beside(self, tensors: list[Any]) -> list[Any]:
        """In a stream of our own. They have arrived on return, so the current stream need not wait for it."""
        cuda = self._torch.cuda
        with cuda.device(self._index):
            current = cuda.current_stream(self._index)
            try:
                # Memory from the current stream's pool may still be in use by the kernels queued there.
                cuda.set_stream(_side_stream(self._index))
                outs = self._upload(tensors)
            finally:
                cuda.set_stream(current)
        for out in outs:
            out.record_stream(current)  # Or the next upload could take its memory from under those kernels.
        return outs

    def enter_thread(self) -> None:
        super().enter_thread()
        # Allocating here would otherwise ruin a graph that the other thread captures.
        mode = ctypes.c_int(_RELAXED_CAPTURE)
        ctypes.CDLL("libcuda.so.1").cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
        self._torch.cuda.set_device(self._index)
        self._torch.cuda.set_stream(self._users_stream)

    def hand_over(self, arrays: list[Any]) -> None:
        torch = self._torch
        if _tensors.current_stream(torch, self._index) == self._users_stream.cuda_stream:
            return
        current = torch.cuda.current_stream(self._index)
        current.wait_stream(self._users_stream)
        for tensor in arrays:
            if _tensors.is_plain(torch, tensor):
                tensor.record_stream(current)


def gpu_index(tensor: Any) -> int | None:
    return tensor.get_device() if tensor.is_cuda else None


def _size(tensor: Any) -> int:
    return tensor.numel() * tensor.element_size()  # type: ignore[no-any-return]


def _repays_a_job(tensors: list[Any]) -> bool:
    return len(tensors) >= _FEWEST_IN_A_JOB or sum(map(_size, tensors)) >= LEAST_JOB_BYTES


def _is_dense(tensor: Any) -> bool:
    return dense_order(tensor.shape, tensor.stride(), 1) is not None


@functools.cache
def _side_stream(index: int) -> Any:
    """One for all calls, since PyTorch keeps freed memory apart for each stream."""
    return sys.modules["torch"].cuda.Stream(index, priority=-1)


def _from_numpy(torch: Any, array: Any) -> Any:
    array = arrays.in_native_order(array)
    if any(step < 0 or step % array.itemsize for step in array.strides):
        array = array.copy("K")
    elif not array.flags.writeable:
        # PyTorch warns of such an array, though it will only be read.
        interface = {**array.__array_interface__, "data": (array.ctypes.data, False)}
        alias = SimpleNamespace(__array_interface__=interface, owner=array)
        array = sys.modules["numpy"].asarray(alias).view(array.dtype)
    with contextlib.suppress(TypeError):
        return torch.from_numpy(array)
    # bfloat16 and its like, from ml_dtypes.
    dtype = getattr(torch, array.dtype.name, None)
    if array.dtype.kind != "V" and not array.dtype.name.startswith("float8") or dtype is None:
        raise BadInputError(f"PyTorch has no tensor for an array of {array.dtype}")
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)


@functools.cache
def _copy_node() -> Any:
    """Puts a finished copy in autograd's graph, as `.to()` does."""
    torch = sys.modules["torch"]

    class CopyplanTo(torch.autograd.Function):  # type: ignore[misc,name-defined]
        @staticmethod
        def forward(context: Any, source: Any, outs: list[Any], movers: Movers) -> Any:
            context.device, context.movers = source.device, movers
            return outs[0]

        @staticmethod
        def backward(context: Any, gradient: Any) -> tuple[Any, None, None]:
            return target_for(context.movers, context.device, Timing.BLOCKING).move([gradient])[0], None, None

    return CopyplanTo
