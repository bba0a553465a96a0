"""Random arrays, and random strided views of them."""

import numpy as np


def noise(random, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(random.bytes(size), dtype).reshape(shape).copy()


def random_view(random, shape, dtype):
    """An array, and a function that picks a view of this shape from it or from any array like it."""
    order = random.permutation(len(shape)) if random.random() < 0.3 else np.arange(len(shape))
    lengths, slices = [], []
    for axis in order:
        step, margin = int(random.choice([1, 1, 1, 2])), int(random.choice([0, 0, 2]))
        lengths.append(int(shape[axis]) * step + 2 * margin)
        slices.append(slice(margin, lengths[-1] - margin, step))
    flips = tuple(slice(None, None, int(random.choice([1, 1, 1, 1, -1]))) for _ in shape)
    back = tuple(map(int, np.argsort(order)))
    return noise(random, lengths, dtype), lambda whole: whole[tuple(slices)][flips].transpose(back)
