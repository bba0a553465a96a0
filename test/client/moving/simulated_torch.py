"""Gives a PyTorch without CUDA the little of it that `to` uses, on the simulated driver.

A tensor is "on the GPU" if its storage is managed memory, which both the driver and the CPU can reach. As
in PyTorch's allocator, freed memory is used again in the same stream, once the streams recorded for it
have run all that they held.
"""

import contextlib
import ctypes
import threading
import weakref

import simulated
import torch
from copyplan._adapters.pytorch import jobs
from copyplan._adapters.pytorch.tensors import _quick_allocator

_empty_strided, _to, _clone = torch.empty_strided, torch.Tensor.to, torch.Tensor.clone


class Stream(simulated.Stream):
    def __init__(self, *_, **__):
        simulated.use_primary_context()
        super().__init__()

    def query(self):
        return not self.is_busy()

    def synchronize(self):
        self.finish()

    def wait_stream(self, other):
        other.finish()


class Block:
    """Managed memory that belongs to one stream."""

    def __init__(self, size, stream):
        self.address = simulated.created("cuMemAllocManaged", ctypes.c_size_t(size), 1).value
        self.size, self.stream = size, stream
        self.other_streams = set()
        self.events = None  # While a tensor has it.

    def free(self):
        events = []
        while self.other_streams:
            events.append(simulated.created("cuEventCreate", 0))
            simulated.call("cuEventRecord", events[-1], self.other_streams.pop().handle)
        self.events = events

    def suits(self, size, stream):
        is_free = self.events is not None and all(map(simulated.has_happened, self.events))
        return is_free and (size, stream) == (self.size, self.stream)


class SimulatedTorch(contextlib.AbstractContextManager):
    def __init__(self, patch):
        self._allocations, self._pinned, self._lock = {}, {}, threading.Lock()
        self._kernels = []
        self._default, self._thread = Stream(), threading.local()
        for name, value in {
            "to": lambda *arguments, **options: self._to(*arguments, **options),
            "clone": lambda tensor: self._copy(tensor, self._holds(tensor)),
            "abs": lambda tensor: self._read_in_stream(tensor),
            "is_cuda": property(self._holds),
            "is_cpu": property(lambda tensor: not self._holds(tensor)),
            "get_device": lambda tensor: 0 if self._holds(tensor) else -1,
            "is_pinned": lambda tensor: tensor.untyped_storage().data_ptr() in self._pinned,
            "record_stream": lambda tensor, stream: self._block_of(tensor).other_streams.add(stream),
        }.items():
            patch.setattr(torch.Tensor, name, value)
        for name, value in {
            "Stream": Stream,
            "current_device": lambda: 0,
            "current_stream": self.current_stream,
            "device": lambda index: contextlib.nullcontext(),
            "is_initialized": lambda: True,
            "set_device": lambda index: simulated.use_primary_context(),
            "set_stream": lambda stream: setattr(self._thread, "stream", stream),
        }.items():
            patch.setattr(torch.cuda, name, value)
        patch.setattr(torch, "empty_strided", self._empty_strided)
        patch.delattr(torch._C, "_cuda_getCurrentRawStream", raising=False)
        patch.delattr(torch._C._dynamo.guards, "_empty_strided_cuda", raising=False)
        _quick_allocator.cache_clear()

    def __exit__(self, *_):
        jobs._side_stream.cache_clear()
        simulated.call("cuCtxSynchronize")
        for address in self._pinned:
            simulated.call("cuMemFreeHost", ctypes.c_void_p(address))
        for address, block in self._allocations.items():
            block.other_streams.clear()
            simulated.call("cuMemFree_v2", ctypes.c_void_p(address))

    def current_stream(self, _=None):
        return getattr(self._thread, "stream", self._default)

    def _holds(self, tensor):
        return tensor.layout == torch.strided and tensor.untyped_storage().data_ptr() in self._allocations

    def _block_of(self, tensor):
        return self._allocations[tensor.untyped_storage().data_ptr()]

    def _allocate(self, size):
        stream = self.current_stream()
        with self._lock:
            block = next((each for each in self._allocations.values() if each.suits(size, stream)), None)
            block = block or Block(size, stream)
            block.events = None
            self._allocations[block.address] = block
        memory = (ctypes.c_char * size).from_address(block.address)
        weakref.finalize(memory, block.free).atexit = False
        return memory

    def _empty_strided(self, shape, strides, *, dtype, device):
        model = _empty_strided(shape, strides, dtype=dtype)
        if device.type == "cpu":
            return model
        size = max(model.untyped_storage().nbytes(), 16)
        memory = torch.frombuffer(self._allocate(size), dtype=torch.uint8)
        return model.set_(memory.untyped_storage(), 0, shape, strides)

    def _copy(self, tensor, to_gpu):
        model = _to(tensor.detach(), "cpu", copy=True)
        device = torch.device("cuda" if to_gpu else "cpu")
        return self._empty_strided(model.shape, model.stride(), dtype=model.dtype, device=device).copy_(
            tensor
        )

    def _read_in_stream(self, tensor):
        """abs() of values from 0 up. Like a kernel, it waits its turn and does not hold the tensor."""
        out = self._empty_strided(
            tensor.shape, tensor.stride(), dtype=tensor.dtype, device=torch.device("cuda")
        )
        return self._enqueue_copy(out, tensor)

    def _download_in_stream(self, tensor):
        """Into pinned memory, which has other bytes until the stream gets there."""
        address = simulated.created("cuMemAllocHost_v2", ctypes.c_size_t(tensor.nbytes)).value
        self._pinned[address] = tensor
        memory = torch.frombuffer((ctypes.c_char * tensor.nbytes).from_address(address), dtype=tensor.dtype)
        return self._enqueue_copy(memory.as_strided(tensor.shape, tensor.stride()), tensor)

    def _launch(self, function, argument):
        self._kernels.append(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: function(argument)))
        simulated.call("cuLaunchHostFunc", self.current_stream().handle, self._kernels[-1], None)

    def _enqueue_copy(self, out, tensor):
        size = ctypes.c_size_t(tensor.numel() * tensor.element_size())
        ends = [ctypes.c_void_p(each.data_ptr()) for each in (out, tensor)]
        simulated.call("cuMemcpyAsync", *ends, size, self.current_stream().handle)
        return out

    def _to(self, tensor, *arguments, **options):
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*arguments, **options)
        if dtype not in (None, tensor.dtype) and tensor.layout == torch.strided:
            cast = _to(tensor, dtype)
            is_to_gpu = self._holds(tensor) if device is None else device.type == "cuda"
            out = self._copy(cast, True) if is_to_gpu else cast
            if is_to_gpu and self._holds(tensor):  # Its upload may still be in the stream.
                self._launch(out.data.copy_, tensor.data)
            return out
        if device is None or tensor.layout != torch.strided:
            return tensor if device else _to(tensor, *arguments, **options)
        if (device.type == "cuda") == self._holds(tensor):
            return tensor
        if not non_blocking or tensor.is_pinned():
            self.current_stream().finish()
        elif (
            device.type == "cpu" and tensor.dtype is torch.int32 and tensor.numel() and tensor.is_contiguous()
        ):
            return self._download_in_stream(tensor)
        with torch._C._DisableFuncTorch():
            return self._copy(tensor, device.type == "cuda")
