"""Checks that two arrays match, and finds whether they are one block."""

from dataclasses import replace

from ._errors import BadInputError
from ._view import View, dense_order, dense_strides


def check_writable(view: View, role: str) -> None:
    if view.unwritable:
        raise BadInputError(f"{role} {view.unwritable}")
    extent = view.itemsize
    for step, length in sorted(zip(map(abs, view.strides), view.shape, strict=True)):
        if length > 1 and step < extent and view.nbytes:
            raise BadInputError(f"{role} has elements that may share memory (strides {view.strides})")
        extent += step * (length - 1)


def matched(source: View, out: View) -> tuple[View, View]:
    """The two with one shape. Plain bytes take the other's, in C order."""
    check_writable(out, "out")
    if source.dtype is None or out.dtype is None:
        if source.nbytes != out.nbytes:
            raise BadInputError(f"source has {source.nbytes:,} bytes, and out has {out.nbytes:,}")
        return (dense_like(out, source), out) if source.dtype is None else (source, dense_like(source, out))
    if source.dtype != out.dtype or source.itemsize != out.itemsize:
        raise BadInputError(f"source has dtype {source.dtype}, and out has {out.dtype}")
    if source.shape != out.shape:
        raise BadInputError(f"source has shape {source.shape}, and out has {out.shape}")
    return source, out


def dense_like(model: View, memory: View) -> View:
    strides = dense_strides(model.shape, model.itemsize)
    return replace(memory, shape=model.shape, strides=strides, itemsize=model.itemsize)


def as_block(host: View, device: View) -> tuple[int, int, int] | None:
    """The host address, device offset and size of two matched arrays that have one order and no gaps."""
    below = 0
    for length, step, device_step in zip(host.shape, host.strides, device.strides, strict=True):
        if length > 1 and step != device_step:
            return None
        below += min(step, 0) * (length - 1)
    if dense_order(host.shape, tuple(map(abs, host.strides)), host.itemsize) is None:
        return None
    return host.memory + below, device.offset + below, host.nbytes
