"""Arrays as a file holds them: one run of bytes each."""

from dataclasses import replace
from typing import Any

from .. import _frameworks
from .._copies import Channel
from .._errors import BadInputError
from .._movers import Movers
from .._view import View
from .pieces import Piece


def view_of(array: object, role: str) -> View:
    view = _frameworks.view_of(array, role)
    if view.nbytes and not view.memory:
        raise BadInputError(f"{role} has no memory: its address is null")
    return view


def is_dense(view: View, fortran_order: bool) -> bool:
    in_order = replace(view, shape=view.shape[::-1], strides=view.strides[::-1]) if fortran_order else view
    return in_order.is_contiguous()


def dtype_of(array: object, view: View) -> Any:
    """NumPy's own object where the array has one, else a name."""
    dtype = getattr(array, "dtype", None)
    return dtype if _frameworks.is_a(dtype, "numpy", "dtype") else view.dtype or "uint8"


class Batches:
    """Device arrays, sorted into one job for each device and stream."""

    def __init__(self, movers: Movers, *, uploads: bool) -> None:
        self._movers, self._uploads = movers, uploads
        self.jobs: dict[tuple[object, int], tuple[Channel, list[Piece]]] = {}

    def add(self, view: View, file_offset: int) -> list[Piece]:
        """Returns its job's pieces."""
        channel = self._movers.channel(view, None, uploads=self._uploads)
        _, pieces = self.jobs.setdefault((channel.mover, channel.stream), (channel, []))
        pieces.append(Piece(file_offset, view.memory, view.offset, view.nbytes))
        return pieces
