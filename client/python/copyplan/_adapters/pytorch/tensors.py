"""Views of PyTorch's tensors, many kinds of which have a shape and no bytes to go with it."""

import functools
import sys
from typing import Any

from ... import _forks
from ..._errors import BadInputError
from ..._view import View


def tensor_view(tensor: Any, role: str) -> View:
    torch = sys.modules["torch"]
    place = tensor.device
    on_cuda = place.type == "cuda" and not torch.version.hip
    if not on_cuda and place.type != "cpu":
        raise BadInputError(f"{role} is on {place}, neither the host nor an NVIDIA GPU")
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
        raise BadInputError(f"{role} is sparse, quantized or nested, not a plain tensor")
    if isinstance(tensor, torch.nn.parameter.UninitializedTensorMixin):
        raise BadInputError(f"{role} has no memory: it belongs to a lazy module that has not run yet")
    if tensor.is_conj() or tensor.is_neg():
        raise BadInputError(f"{role} is a lazy view: call resolve_conj() and resolve_neg() first")
    itemsize = tensor.element_size()
    view = View(
        "cuda" if on_cuda else "host",
        0,
        tuple(tensor.shape),
        tuple([step * itemsize for step in tensor.stride()]),
        itemsize,
        str(tensor.dtype).removeprefix("torch."),
        owner=None,
        array=tensor,
    )
    if 0 not in view.shape:
        # Not the tensor: `tensor.data = other` and set_() make that let go of its memory.
        view.owner, view.memory = _memory_of(tensor, view, role)
    if tensor.requires_grad and torch.is_grad_enabled():
        view.unwritable = "requires grad: write to it under torch.no_grad()"
    if on_cuda:
        _forks.check_cuda()
        view.ordinal = place.index
        view.stream = current_stream(torch, place.index)
    return view


def is_plain(torch: Any, tensor: Any) -> bool:
    """Whether it has bytes, and they are all there is to it. This is asked of many, so it must be quick."""
    kind = type(tensor)
    if kind is not torch.Tensor and kind is not torch.nn.Parameter:
        return False
    try:
        address = tensor.data_ptr()
    except RuntimeError:
        return False  # It is sparse, or within torch.func.
    return not (
        address == tensor.storage_offset() * tensor.element_size()
        or not address
        or tensor.is_quantized
        or tensor.is_nested
        or tensor.is_conj()
        or tensor.is_neg()
        or (hasattr(kind, "has_names") and tensor.has_names())
    )


def is_traced(torch: Any) -> bool:
    """Whether a tracer, a dispatch mode, torch.func or forward differentiation must see each operation."""
    modes = getattr(torch._C, "_len_torch_dispatch_stack", int)
    return bool(
        modes()
        or torch._C._get_tracing_state()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
    )


def has_started_cuda(torch: Any) -> bool:
    """In this process, and not before a fork."""
    return bool(torch.cuda.is_initialized() and not torch.version.hip)


def current_stream(torch: Any, index: int) -> int:
    # What PyTorch's compiled code calls. The public way takes microseconds to make an object.
    handle_of = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return int(handle_of(index) if handle_of else torch.cuda.current_stream(index).cuda_stream)


def cuda_allocator(torch: Any, index: int | None) -> Any:
    """A function of a shape, strides and a dtype, for this GPU or the current one. CUDA must have started."""
    quick = _quick_allocator(torch, "cuda")
    if quick is not None and (index is None or index == torch._C._cuda_getDevice()):
        return quick
    device = torch.device("cuda", index)
    return lambda shape, strides, dtype: torch.empty_strided(shape, strides, dtype=dtype, device=device)


def host_allocator(torch: Any) -> Any:
    """As cuda_allocator."""
    return _quick_allocator(torch, "cpu") or (
        lambda shape, strides, dtype: torch.empty_strided(
            shape, strides, dtype=dtype, device=torch.device("cpu")
        )
    )


@functools.cache
def _quick_allocator(torch: Any, place: str) -> Any:
    """What PyTorch's compiled code calls, in less than half the time. None in older versions."""
    return getattr(
        getattr(getattr(torch._C, "_dynamo", None), "guards", None), f"_empty_strided_{place}", None
    )


def _memory_of(tensor: Any, view: View, role: str) -> tuple[object, int]:
    """The storage, and the address of the first element."""
    try:
        storage = tensor.untyped_storage()
        # A fake tensor names a real device, and warns when it is asked for its address.
        start = 0 if storage.device.type == "meta" else storage.data_ptr()
    except RuntimeError as error:
        raise _no_memory(tensor, role) from error
    offset = tensor.storage_offset() * view.itemsize
    end = offset + view.itemsize
    for length, step in zip(view.shape, view.strides, strict=True):
        end += (length - 1) * step
    is_subclass = type(tensor).__name__ not in ("Tensor", "Parameter")
    if end > storage.nbytes() and (start or not is_subclass):
        raise BadInputError(
            f"{role} has no memory for its elements: they need {end:,} bytes, "
            f"and its storage has {storage.nbytes():,}"
        )
    if not start:
        raise _no_memory(tensor, role)
    return storage, start + offset


def _no_memory(tensor: Any, role: str) -> BadInputError:
    return BadInputError(
        f"{role} is a {type(tensor).__name__} that has no memory of its own, "
        "such as a wrapper subclass, a fake tensor or one inside torch.func"
    )


def note_write(tensor: Any) -> None:
    """Autograd can then refuse to use values that it saved before. PyTorch 2.0 cannot be told."""
    increment = getattr(sys.modules["torch"].autograd.graph, "increment_version", None)
    if increment is not None and not tensor.is_inference():
        increment(tensor)
