"""New arrays for a file's entries, of the framework and on the device that the caller means."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from .. import _forks
from .._allocation import cupy_dtype
from .._errors import BadInputError
from .._frameworks import is_a, is_numba_device, is_queue, optional_module
from .._movers import cuda_ordinal
from .stored import Entry, brief

_FRAMEWORKS = ("torch", "cupy", "jax", "numba", "numpy")
_MiB = 1024 * 1024


def numpy_dtype(entry: Entry) -> Any:
    """In this machine's byte order."""
    numpy = _required("numpy")
    if not isinstance(entry.dtype, str):
        return entry.dtype.newbyteorder("=") if not entry.dtype.isnative else entry.dtype
    if entry.dtype.startswith("float4"):
        return numpy.dtype("uint8")  # Only PyTorch has a dtype for pairs of them.
    if not entry.dtype.startswith(("bfloat", "float8")):
        return numpy.dtype(entry.dtype)
    extra = getattr(optional_module("ml_dtypes"), entry.dtype, None)
    if extra is None:
        raise BadInputError(
            f"{brief(entry.name)} has dtype {entry.dtype}, which NumPy lacks: pip install -U ml_dtypes"
        )
    return numpy.dtype(extra)


def _required(name: str) -> Any:
    module = optional_module(name)
    if module is None:
        raise BadInputError(f"this needs {name}, which cannot be imported")
    return module


def _order(entry: Entry) -> str:
    return "F" if entry.fortran_order else "C"


class NumPyTarget:
    """On the host. The other targets change what they must."""

    def dtype(self, entry: Entry) -> Any:
        return numpy_dtype(entry)

    def arrays(self, entries: Sequence[Entry]) -> Iterator[Any]:
        return map(self.empty, entries)

    def empty(self, entry: Entry) -> Any:
        return _required("numpy").empty(entry.shape, self.dtype(entry), _order(entry))

    def device_memory(self, array: Any) -> int | None:
        """The CUDA pointer or cl_mem of a new array. None for one on the host."""
        return None

    def finished(self, array: Any) -> Any:
        """What the caller gets for a host array that has been filled."""
        return array


class OpenClTarget(NumPyTarget):
    def __init__(self, queue: Any) -> None:
        _forks.check_opencl(queue)
        self._queue = queue

    def empty(self, entry: Entry) -> Any:
        return _required("pyopencl.array").empty(self._queue, entry.shape, self.dtype(entry), _order(entry))

    def device_memory(self, array: Any) -> int:
        return 0 if array.base_data is None else int(array.base_data.int_ptr)


class CuPyTarget(NumPyTarget):
    def __init__(self, ordinal: int | None) -> None:
        self._cupy = _required("cupy")
        self._device = self._cupy.cuda.Device(ordinal)

    def dtype(self, entry: Entry) -> Any:
        return cupy_dtype(numpy_dtype(entry), brief(entry.name) if entry.name else "the array")

    def empty(self, entry: Entry) -> Any:
        with self._device:
            return self._cupy.empty(entry.shape, self.dtype(entry), _order(entry))

    def device_memory(self, array: Any) -> int:
        return int(array.data.ptr)


class NumbaTarget(NumPyTarget):
    def __init__(self, ordinal: int | None) -> None:
        self._cuda = _required("numba.cuda")
        self._ordinal = self._cuda.get_current_device().id if ordinal is None else ordinal

    def empty(self, entry: Entry) -> Any:
        with self._cuda.gpus[self._ordinal]:
            return self._cuda.device_array(entry.shape, self.dtype(entry), order=_order(entry))

    def device_memory(self, array: Any) -> int:
        return int(array.__cuda_array_interface__["data"][0] or 0)


class JaxTarget(NumPyTarget):
    """Its arrays cannot be written, so each is read into the host's memory and handed over."""

    def __init__(self, device: Any) -> None:
        self._device = device

    def finished(self, array: Any) -> Any:
        # Waiting keeps the host from holding all of them at once.
        return sys.modules["jax"].device_put(array, self._device).block_until_ready()


class TorchTarget(NumPyTarget):
    """A device that is not NVIDIA's gets its tensors by way of the host."""

    # PyTorch gives a block back to the driver only when all tensors in it have gone.
    _BLOCK_BYTES = 1024 * _MiB

    def __init__(self, device: Any) -> None:
        self._torch = torch = _required("torch")
        try:
            self._device = torch.device(device)
        except (RuntimeError, TypeError) as error:
            raise BadInputError(f"device is {device!r}: {error}") from None
        self._on_cuda = self._device.type == "cuda" and not torch.version.hip
        self._place = self._device if self._on_cuda else torch.device("cpu")

    def dtype(self, entry: Entry) -> Any:
        name = entry.dtype if isinstance(entry.dtype, str) else entry.dtype.name
        dtype = getattr(self._torch, name, None)
        if not isinstance(dtype, self._torch.dtype):
            what = brief(entry.name) if entry.name else "the array"
            raise BadInputError(f"{what} has dtype {entry.dtype}, which this PyTorch lacks")
        return dtype

    def arrays(self, entries: Sequence[Entry]) -> Iterator[Any]:
        spare = self._spare_bytes()
        for group, size in self._groups(entries):
            # One call of cudaMalloc for a group is far quicker than one for each tensor. They are cut from
            # this block once it is back in PyTorch's cache.
            if spare is not None and len(group) > 1 and size - spare > 32 * _MiB:
                with contextlib.suppress(self._torch.cuda.OutOfMemoryError):
                    self._torch.empty(size - spare, dtype=self._torch.uint8, device=self._place)
            spare = spare and max(spare - size, 0)
            yield from map(self.empty, group)

    def _spare_bytes(self) -> int | None:
        """What PyTorch's cache holds unused. None unless it has its usual settings, under which it splits."""
        if not self._on_cuda or any(map(os.environ.get, ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"))):
            return None
        try:
            stats = self._torch.cuda.memory_stats_as_nested_dict(self._place)
        except RuntimeError:
            return None  # An allocator that was plugged in.
        if not stats:
            return 0
        return int(
            stats["reserved_bytes"]["large_pool"]["current"] - stats["active_bytes"]["large_pool"]["current"]
        )

    def _groups(self, entries: Sequence[Entry]) -> Iterator[tuple[list[Entry], int]]:
        group: list[Entry] = []
        size = 0
        for entry in entries:
            group.append(entry)
            if entry.nbytes > _MiB:  # Smaller ones have a pool of their own.
                size += entry.nbytes + -entry.nbytes % 512
            if size >= self._BLOCK_BYTES:
                yield group, size
                group, size = [], 0
        yield group, size

    def empty(self, entry: Entry) -> Any:
        shape = entry.shape[::-1] if entry.fortran_order else entry.shape
        tensor = self._torch.empty(shape, dtype=self.dtype(entry), device=self._place)
        return tensor.permute(tuple(reversed(range(len(shape))))) if entry.fortran_order else tensor

    def device_memory(self, array: Any) -> int | None:
        return int(array.data_ptr()) if self._on_cuda else None

    def finished(self, array: Any) -> Any:
        return array.to(self._device)


def _owner_of(device: Any) -> str | None:
    if is_a(device, "torch", "device"):
        return "torch"
    if is_a(device, "cupy.cuda", "Device"):
        return "cupy"
    if is_a(device, "jax", "Device") or is_a(device, "jax.sharding", "Sharding"):
        return "jax"
    return "numba" if is_numba_device(device) else None


def _default_framework(device: str) -> str:
    modules = ("torch", "numpy") if device == "cpu" else ("torch", "cupy", "jax", "numba.cuda")
    found = next(filter(sys.modules.get, modules), None) or next(filter(optional_module, modules), None)
    if found is None:
        raise BadInputError(f"loading to {device} needs one of {', '.join(modules)}, or a PyOpenCL queue")
    return found.partition(".")[0]


def target_for(device: Any, framework: str | None) -> NumPyTarget:
    if framework is not None and framework not in _FRAMEWORKS:
        raise BadInputError(f"framework is {framework!r}, not one of {', '.join(_FRAMEWORKS)}")
    owner = "pyopencl" if is_queue(device) else _owner_of(device)
    if owner is not None and framework not in (None, owner):
        raise BadInputError(f"device is one of {owner}'s, and framework is {framework!r}")
    if owner == "pyopencl":
        return OpenClTarget(device)
    if owner == "jax":
        return JaxTarget(device)
    if owner == "torch":
        return TorchTarget(device)
    if owner is not None:
        return _named_target(f"cuda:{device.id}", owner)
    if device is None:
        device = "cpu" if framework == "numpy" else "cuda"
    elif hasattr(device, "__index__") and not isinstance(device, bool):
        device = f"cuda:{int(device)}"
    elif not isinstance(device, str):
        raise BadInputError(f"device is {device!r}, not a framework's device, its name or a PyOpenCL queue")
    return _named_target(device, framework or _default_framework(device))


def _named_target(device: str, framework: str) -> NumPyTarget:
    if framework == "torch":
        return TorchTarget(device)
    if device == "cpu" and framework in ("numpy", "jax"):
        return NumPyTarget() if framework == "numpy" else JaxTarget(_required("jax").devices("cpu")[0])
    if device == "cpu" or framework == "numpy":
        raise BadInputError(f"device is {device!r}, where {framework} has no arrays")
    _forks.check_cuda()
    ordinal = None if device == "cuda" else cuda_ordinal(device)
    if framework != "jax":
        return CuPyTarget(ordinal) if framework == "cupy" else NumbaTarget(ordinal)
    devices = _required("jax").local_devices(backend="gpu")
    if (ordinal or 0) >= len(devices):
        raise BadInputError(f"device is {device!r}, and JAX has {len(devices)} GPUs")
    return JaxTarget(devices[ordinal or 0])
