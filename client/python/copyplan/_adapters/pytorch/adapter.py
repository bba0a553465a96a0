"""PyTorch's tensors and devices."""

import contextlib
import math
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from ..._errors import BadInputError
from ..._view import View
from ..base import Adapter, Shape, Timing, in_native_order
from . import tensors

if TYPE_CHECKING:
    from ..._movers import Movers


class TorchAdapter(Adapter):
    """An instance is a device that only PyTorch can reach. Subclasses serve the host and NVIDIA's GPUs."""

    module = "torch"
    array_types = (("torch", "Tensor"),)
    device_types = (("torch", "device"),)
    _is_reachable = False  # Whether the library can write to the device's memory.

    def __init__(self, device: Any, timing: Timing) -> None:
        self.device, self.timing = device, timing
        self._torch = sys.modules["torch"]
        self._is_inference = timing is Timing.AHEAD and self._torch.is_inference_mode_enabled()

    @staticmethod
    def cuda_ordinal(device: Any) -> int | None:
        if device.type != "cuda":
            return None
        return int(sys.modules["torch"].cuda.current_device() if device.index is None else device.index)

    @staticmethod
    def view(array: Any, role: str, stream: object) -> View:
        return tensors.tensor_view(array, role)

    @staticmethod
    def materialized(array: Any) -> Any:
        return array.resolve_conj().resolve_neg() if array.is_conj() or array.is_neg() else array

    @staticmethod
    def as_numpy(array: Any) -> Any:
        try:
            return array.detach().cpu().resolve_conj().resolve_neg().numpy()
        except (TypeError, RuntimeError) as error:
            raise BadInputError(f"a tensor of {array.dtype} can only stay PyTorch's: {error}") from None

    @classmethod
    def plan_options(cls, array: Any) -> dict[str, object]:
        if array.is_cuda:
            return {"direction": "d2h", "device": array.device}
        return {"memory": "pinned" if array.is_pinned() else None}

    @staticmethod
    def order_after(array: Any, stream: Any) -> bool:
        cuda = sys.modules["torch"].cuda
        with cuda.device(array.device):
            if cuda.is_current_stream_capturing():
                return False  # Waiting would draw `stream` into the graph's capture.
            # Given a null handle, ExternalStream may take some stream from the pool.
            follower = cuda.ExternalStream(stream) if stream else cuda.default_stream()
            follower.wait_stream(cuda.current_stream())
        return True

    @staticmethod
    def note_write(array: Any, queue: Any) -> None:
        tensors.note_write(array)

    @staticmethod
    def host_array(shape: Shape, dtype: Any, allocate: Callable[[int], Any]) -> Any:
        torch, count = sys.modules["torch"], math.prod(shape)
        nothing = torch.empty(0, dtype=dtype, device="cpu")
        tensor = torch.frombuffer(allocate(count * nothing.element_size()), dtype=dtype) if count else nothing
        return tensor.view(shape)

    @staticmethod
    def permuted(array: Any, axes: Sequence[int]) -> Any:
        return array.permute(axes)

    def dtype(self, dtype: Any, role: str) -> Any:
        found = getattr(self._torch, getattr(dtype, "name", dtype), None)
        if not isinstance(found, self._torch.dtype):
            raise BadInputError(f"{role} has dtype {dtype}, which this PyTorch lacks")
        return found

    def empty(self, shape: Shape, dtype: Any, fortran_order: bool = False) -> Any:
        if fortran_order:
            return self.empty(shape[::-1], dtype).permute(tuple(reversed(range(len(shape)))))
        return self._torch.empty(shape, dtype=dtype, device=self.device if self._is_reachable else "cpu")

    def own_upload(self, hosts: list[Any]) -> list[Any]:
        return list(map(self._own_call, hosts))

    def move(self, movers: "Movers", sources: list[Any]) -> list[Any]:
        """Takes tensors and NumPy arrays, and returns what `to` gives for each."""
        return self.own_upload(self.as_tensors(sources))

    def can_copy(self, tensor: Any) -> bool:
        """Whether `move` may give this plain tensor to the library."""
        return False

    def in_thread(self) -> contextlib.AbstractContextManager[Any]:
        return self._torch.inference_mode() if self._is_inference else super().in_thread()

    def modes(self) -> object:
        return self._torch.is_inference_mode_enabled(), tensors.is_traced(self._torch)

    def _own_call(self, tensor: Any) -> Any:
        return tensor.to(self.device, non_blocking=self.timing is Timing.NON_BLOCKING)

    def as_tensors(self, sources: list[Any]) -> list[Any]:
        tensor = self._torch.Tensor
        if set(map(type, sources)) == {tensor}:
            return sources
        return [each if isinstance(each, tensor) else _from_numpy(self._torch, each) for each in sources]


def _from_numpy(torch: Any, array: Any) -> Any:
    array = in_native_order(array)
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
