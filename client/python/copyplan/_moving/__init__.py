"""`to` and `prefetch`: nested containers of arrays, moved as their frameworks would move them."""

import sys
from collections.abc import Iterable
from typing import Any

from .._adapters import Timing
from .._adapters.pytorch.jobs import LEAST_JOB_BYTES, MOST_BYTES_WITHOUT_WAIT
from .._frameworks import untraced
from .._movers import Movers
from .moving import move_tree, target_for
from .prefetching import Prefetcher

_FEW_ELEMENTS = MOST_BYTES_WITHOUT_WAIT // 16  # No dtype has more bytes than that.


class MovingMethods:
    _movers: Movers

    def to(self, thing: Any, device: object, dtype: Any = None, non_blocking: bool = False) -> Any:
        """Returns `thing` on `device`: an array, a module, an object with a `to`, or containers of them.

        `device` is whatever the framework calls one, or a PyOpenCL queue. As with PyTorch's `.to()`, a module
        is moved in place, and what is there already is not copied. Other objects are left alone. `dtype` is
        for every array, but only for a module's floating-point ones. With `non_blocking`, which may stand in
        the place of `dtype`, the call does not wait for the work in the current stream.
        """
        if type(dtype) is bool:
            dtype, non_blocking = None, dtype
        torch = sys.modules.get("torch")
        if torch is not None and type(device) in (str, torch.device, int):
            # A small copy takes some ten microseconds, so nothing else may come before it.
            if type(thing) is torch.Tensor and dtype is None:
                size = thing.numel() * thing.element_size()
                if not non_blocking and size < LEAST_JOB_BYTES:
                    return thing.to(device)
                if size <= MOST_BYTES_WITHOUT_WAIT:
                    return thing.to(device, non_blocking=True)
            elif (
                type(thing) is torch.Tensor and type(dtype) is torch.dtype and thing.numel() <= _FEW_ELEMENTS
            ):
                return thing.to(device, dtype, non_blocking)
            if getattr(getattr(torch, "compiler", None), "is_compiling", bool)():
                return self._traced_to(torch, thing, device, dtype, non_blocking)
        return self._to(thing, device, dtype, non_blocking)

    def _traced_to(self, torch: Any, thing: Any, device: object, dtype: Any, non_blocking: bool) -> Any:
        """In calls that torch.compile can put in its graph."""
        asked = (device, dtype, non_blocking)
        if isinstance(thing, torch.Tensor) and (dtype is None or isinstance(dtype, torch.dtype)):
            return thing.to(device=device, dtype=dtype, non_blocking=non_blocking)
        if type(thing) is dict:
            return {key: self._traced_to(torch, each, *asked) for key, each in thing.items()}
        if type(thing) in (list, tuple):
            return type(thing)([self._traced_to(torch, each, *asked) for each in thing])
        if thing is None or isinstance(thing, str | int | float):
            return thing
        return self._to(thing, *asked)

    @untraced
    def _to(self, thing: Any, device: object, dtype: Any, non_blocking: bool) -> Any:
        timing = Timing.NON_BLOCKING if non_blocking else Timing.BLOCKING
        return move_tree(self._movers, thing, target_for(device, timing), dtype)[0]

    def prefetch(self, batches: Iterable[Any], device: object, *, depth: int = 2) -> Prefetcher:
        """Gives each of `batches` as a loop of `to` would, and uploads while the device works.

        For a DataLoader with workers, a thread uploads up to `depth` batches ahead.
        """
        return Prefetcher(self._movers, batches, device, depth)
