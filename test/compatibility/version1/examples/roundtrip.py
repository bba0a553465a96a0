"""Asks for a plan, and moves the left half of an image to an OpenCL device and back."""

import copyplan
import numpy
import pyopencl  # type: ignore[import-untyped, unused-ignore]

queue = pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))
image = numpy.random.default_rng().random((1080, 1920), dtype=numpy.float32)

best = copyplan.plan(image.shape, dtype=image.dtype, device=queue).best
print(f"all of it: {best.strategy}, {best.seconds * 1e3:.3g} ms")

on_device = copyplan.upload(image[:, :960], stream=queue)
print("half of it:", copyplan.last_outcome())
assert (copyplan.download(on_device) == image[:, :960]).all()
