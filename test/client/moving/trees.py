"""Seeded random trees of tensors, each beside what is expected of it."""

import collections
import dataclasses
import math

import torch

DTYPES = [
    getattr(torch, name)
    for name in "bool uint8 int8 int16 int32 int64 float16 float32 float64 complex64 complex128".split()  # noqa: SIM905
]
TORCH_ONLY_DTYPES = [torch.bfloat16, torch.float8_e5m2]

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    first: object
    second: object = dataclasses.field(init=False)


class Encoding(collections.UserDict):
    pass


class Batches(list):
    pass


def record(first, second):
    made = Record(first)
    object.__setattr__(made, "second", second)
    return made


def state(members):
    made = collections.OrderedDict(enumerate(members))
    made._metadata = {"version": 2}
    return made


def random_tensor(random, dtypes):
    shape = [random.choice([1, 2, 3, 5, 8]) for _ in range(random.randrange(5))]
    if shape and random.random() < 0.3:
        elements = random.choice([0, 2_000, 30_000, 30_000, 300_000])
        shape[random.randrange(len(shape))] *= -(-elements // math.prod(shape))
    dtype = random.choice(dtypes)
    generator = torch.Generator().manual_seed(random.getrandbits(32))
    tensor = torch.randint(2 if dtype is torch.bool else 100, shape, generator=generator).to(dtype)
    return tensor * (1 + 2j) if dtype.is_complex else tensor


def random_view(random, tensor):
    axes = list(range(tensor.dim()))
    for _ in range(random.choice([0, 0, 1, 2]) if axes else 0):
        axis = random.choice(axes)
        match random.randrange(5):
            case 0:
                tensor = tensor.permute(random.sample(axes, len(axes)))
            case 1:
                tensor = tensor[(*[slice(None)] * axis, slice(1, None, random.choice([1, 2])))]
            case 2 if tensor.shape[axis] == 1:
                tensor = tensor.expand([3 if each == axis else -1 for each in axes])
            case 3 if len(axes) == 4:
                tensor = tensor.contiguous(memory_format=torch.channels_last)
            case 4 if tensor.is_complex():
                tensor = tensor.conj() if random.random() < 0.5 else tensor.conj().imag
    return tensor


def random_tree(random, leaf, depth=3):
    """`leaf()` gives a source and what is expected for it. This returns a nest of each."""
    if depth == 0 or random.random() < 0.25:
        if random.random() < 0.8:
            return leaf()
        other = random.choice([None, "text", 2.5, b"bytes", {1, 2}, torch.Size([2, 3]), range(3)])
        return other, other
    build = random.choice(
        [
            list,
            tuple,
            Batches,
            state,
            lambda members: dict(zip("abcdef", members, strict=False)),
            lambda members: collections.defaultdict(list, enumerate(members)),
            lambda members: Encoding(enumerate(members)),
            lambda members: Pair(members[:1], members[1:]),
            lambda members: record(members[:1], members[1:]),
        ]
    )
    pairs = [random_tree(random, leaf, depth - 1) for _ in range(random.randrange(6))]
    return build([source for source, _ in pairs]), build([expected for _, expected in pairs])


def assert_alike(actual, expected, check_leaf):
    if isinstance(expected, torch.Tensor):
        check_leaf(actual, expected)
        return
    assert type(actual) is type(expected)
    if isinstance(expected, dict | Encoding):
        assert list(actual) == list(expected)
        for name in ("_metadata", "default_factory"):
            assert getattr(actual, name, None) == getattr(expected, name, None)
        pairs = zip(actual.values(), expected.values(), strict=True)
    elif isinstance(expected, Record):
        pairs = [(actual.first, expected.first), (actual.second, expected.second)]
    elif isinstance(expected, list | tuple):
        pairs = zip(actual, expected, strict=True)
    else:
        assert actual == expected
        return
    for pair in pairs:
        assert_alike(*pair, check_leaf)


def assert_same_tensor(actual, expected):
    def traits(tensor):
        layout = (tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.is_conj(), tensor.is_neg())
        return type(tensor), tensor.is_cuda, tensor.dtype, tensor.requires_grad, tensor.is_leaf, layout

    assert traits(actual) == traits(expected)
    first, second = (each.detach().cpu() for each in (actual, expected))
    if first.dtype in TORCH_ONLY_DTYPES:
        first, second = first.float(), second.float()
    assert torch.equal(first, second)
