"""JAX's arrays and devices. JAX lets nobody else write to its arrays, so it uploads them itself."""

from typing import Any

from .. import _forks
from .._errors import BadInputError
from .._frameworks import required_module
from .base import Adapter, Timing


class JaxAdapter(Adapter):
    module = "jax"
    array_types = (("jax", "Array"),)
    device_types = (("jax", "Device"), ("jax.sharding", "Sharding"))

    def __init__(self, device: Any, timing: Timing) -> None:
        """`device` may also be "cpu"."""
        self._jax = required_module("jax")
        if isinstance(device, str):
            device = self._jax.devices(device)[0]
        elif not self.owns_device(device):
            _forks.check_cuda()
            gpus, ordinal = self._jax.local_devices(backend="gpu"), device or 0
            if ordinal >= len(gpus):
                raise BadInputError(f"device is 'cuda:{ordinal}', and JAX has {len(gpus)} GPUs")
            device = gpus[ordinal]
        super().__init__(device, timing)

    @staticmethod
    def cuda_ordinal(device: Any) -> int | None:
        return int(device.local_hardware_id) if getattr(device, "platform", None) == "gpu" else None

    @staticmethod
    def materialized(array: Any) -> Any:
        on_one_gpu = [device.platform for device in array.devices()] == ["gpu"]
        return array if on_one_gpu else required_module("numpy").asarray(array)

    @staticmethod
    def own_download(array: Any) -> Any:
        is_readable = _is_on_one_gpu(array) and array.dtype.kind in "biufcV"
        return None if is_readable else required_module("numpy").array(array)

    @classmethod
    def is_on_gpu(cls, array: Any, ordinal: int) -> bool:
        return _is_on_one_gpu(array) and next(iter(array.devices())).local_hardware_id == ordinal

    @classmethod
    def plan_options(cls, array: Any) -> dict[str, object]:
        device = min(array.devices(), key=lambda each: each.id)
        return {"direction": "d2h", "device": device} if device.platform == "gpu" else {}

    def prefers_own_upload(self, host: Any) -> bool:
        return True

    def own_upload(self, hosts: list[Any]) -> list[Any]:
        outs: list[Any] = self._jax.device_put(hosts, self.device)
        if self.timing is not Timing.NON_BLOCKING:
            self._jax.block_until_ready(outs)  # Until then it may read the sources.
        return outs

    def modes(self) -> object:
        return self._jax.config.jax_enable_x64

    def adopt(self, array: Any, owner: type[Adapter]) -> Any:
        return self._jax.device_put(array, self.device) if owner is JaxAdapter else None


def _is_on_one_gpu(array: Any) -> bool:
    device, *others = array.devices()
    in_its_memory = array.sharding.memory_kind in (None, "device")
    return not others and in_its_memory and "cuda" in device.client.platform_version.lower()
