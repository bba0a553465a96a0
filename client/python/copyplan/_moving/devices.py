"""From a `device` argument to its target."""

import sys
from typing import Any

from .._errors import BadInputError
from .._frameworks import is_a, is_numba_device, is_queue, optional_module
from .._movers import Movers, cuda_ordinal
from . import arrays, tensors
from .target import Target, Timing

# For text or a number, the first of these that the program has imported makes the arrays.
_FRAMEWORKS = ("torch", "cupy", "jax", "numba.cuda")


def target_for(movers: Movers, device: Any, timing: Timing) -> Target:
    if isinstance(device, str | int) and not isinstance(device, bool):
        return _named_target(movers, device, timing)
    if is_a(device, "torch", "device"):
        return tensors.target_for(movers, device, timing)
    if is_queue(device):
        return arrays.OpenClTarget(movers, timing, device)
    if is_a(device, "cupy.cuda", "Device"):
        return arrays.CuPyTarget(movers, timing, device.id)
    if is_a(device, "jax", "Device") or is_a(device, "jax.sharding", "Sharding"):
        return arrays.JaxTarget(movers, timing, device)
    if is_numba_device(device):
        return arrays.NumbaTarget(movers, timing, device.id)
    raise BadInputError(f"device is {device!r}, not a framework's device, its name or a PyOpenCL queue")


def _named_target(movers: Movers, device: str | int, timing: Timing) -> Target:
    if sys.modules.get("torch"):
        return tensors.target_for(movers, device, timing)
    if device == "cpu":
        return arrays.HostTarget(movers, timing)
    ordinal = None if device == "cuda" else cuda_ordinal(device)
    name = next(filter(sys.modules.get, _FRAMEWORKS), None) or next(
        filter(optional_module, _FRAMEWORKS), None
    )
    if name is None:
        raise BadInputError(f"device is {device!r}, which needs PyTorch, CuPy, JAX or Numba")
    if name == "torch":
        return tensors.target_for(movers, device, timing)
    if name != "jax":
        return (arrays.CuPyTarget if name == "cupy" else arrays.NumbaTarget)(movers, timing, ordinal)
    gpus = sys.modules["jax"].local_devices(backend="gpu")
    if (ordinal or 0) >= len(gpus):
        raise BadInputError(f"device is {device!r}, and JAX has {len(gpus)} GPUs")
    return arrays.JaxTarget(movers, timing, gpus[ordinal or 0])
