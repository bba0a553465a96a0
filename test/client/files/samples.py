"""Arrays and files for the tests."""

import json
import math

import ml_dtypes
import numpy as np

_PLAIN = ["bool", "complex64", "float16", "float32", "float64"]
_WHOLE = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_FLOAT8 = ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]
NUMPY_DTYPES = [np.dtype(name) for name in _PLAIN + _WHOLE]
DTYPES = NUMPY_DTYPES + [
    np.dtype(getattr(ml_dtypes, name)) for name in ["bfloat16", *(f"float8_{x}" for x in _FLOAT8)]
]


def noise(shape, dtype="uint8", seed=0):
    dtype = np.dtype(dtype)
    raw = np.frombuffer(np.random.default_rng(seed).bytes(math.prod(shape) * dtype.itemsize), "uint8")
    return (raw % 2 if dtype.kind == "b" else raw.copy()).view(dtype).reshape(shape)


def model(seed, dtypes=DTYPES, shapes=((), (0, 3), (1,), (7, 3, 5), (301, 1001))):
    random = np.random.default_rng(seed)
    return {
        f"layer.{i}.\N{GREEK SMALL LETTER BETA}": noise(shapes[random.integers(len(shapes))], dtype, seed + i)
        for i, dtype in enumerate(dtypes * 2)
    }


def described(arrays):
    """Comparable, whatever NaNs they hold."""
    hosts = {name: array.get() if hasattr(array, "get") else array for name, array in arrays.items()}
    return {name: (array.dtype, array.shape, hash(array.tobytes())) for name, array in hosts.items()}


def tensor(begin, end, dtype="U8", shape=None):
    return {"dtype": dtype, "shape": [end - begin] if shape is None else shape, "data_offsets": [begin, end]}


def raw_file(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def write_sparse(path, size):
    """One tensor, "big", of zeros that take no disk. Returns where it starts."""
    header = raw_file({"big": tensor(0, size)})
    with path.open("wb") as file:
        file.write(header)
        file.truncate(len(header) + size)
    return len(header)
