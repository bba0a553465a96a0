"""A container comes back whole or is refused by name, and an object with a `to` of its own moves by that."""

import collections
import dataclasses
import types

import copyplan
import numpy as np
import pytest

cl_array = pytest.importorskip("pyopencl.array", reason="needs PyOpenCL")


class OwnAttributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Mirrored(dict):
    def __init__(self, x):
        super().__init__(x=x)
        self.x = x


class Frozen(dict):
    def __setitem__(self, key, value):
        raise TypeError("it is frozen")

    def __copy__(self):
        return self


class Table(collections.abc.Mapping):
    __slots__ = ("_items", "_unset")

    def __init__(self, **items):
        self._items = items

    def __getitem__(self, key):
        return self._items[key]

    def __iter__(self):
        return iter(self._items)

    def __len__(self):
        return len(self._items)


class Spread(tuple):
    def __new__(cls, *items):
        made = super().__new__(cls, items)
        made.last = items[-1]
        return made


class Labelled(list):
    def __init__(self, items):
        super().__init__(items)
        self.label = items[0]


@dataclasses.dataclass
class Derived:
    x: object

    def __post_init__(self):
        self.both = [self.x, self.x]


# How to make each around an array, and all the ways in which it shows that array.
CONTAINERS = {
    "its own __dict__": (lambda x: OwnAttributes(x=x), lambda c: [c["x"], c.x]),
    "an item that is also an attribute": (Mirrored, lambda c: [c["x"], c.x]),
    "a frozen dict": (lambda x: Frozen(x=x), lambda c: [c["x"]]),
    "a Mapping with slots": (lambda x: Table(x=x), lambda c: [c["x"]]),
    "a tuple with another constructor": (lambda x: Spread(1, x), lambda c: [c[1], c.last]),
    "a list with an attribute": (lambda x: Labelled([x]), lambda c: [c[0], c.label]),
    "a dataclass with more than its fields": (Derived, lambda c: [c.x, *c.both]),
    "deque": (lambda x: collections.deque([x], 3), lambda c: [c[c.maxlen - 3]]),
    "UserList": (lambda x: collections.UserList([x]), lambda c: [c[0]]),
    "ChainMap": (lambda x: collections.ChainMap({}, {"x": x}), lambda c: [c["x"], c.maps[1]["x"]]),
    "MappingProxyType": (lambda x: types.MappingProxyType({"x": x}), lambda c: [c["x"]]),
    "SimpleNamespace": (lambda x: types.SimpleNamespace(x=x), lambda c: [c.x]),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_container_comes_back_whole_and_the_original_is_untouched(queue, name):
    make, shown = CONTAINERS[name]
    array = np.arange(5)
    original = make(array)
    moved = copyplan.to(original, queue)
    assert type(moved) is type(original)
    there, *others = shown(moved)
    assert isinstance(there, cl_array.Array)
    assert there.get().tolist() == array.tolist()
    assert all(other is there for other in others)
    assert all(each is array for each in shown(original))


def test_a_dict_stays_its_own_attributes(queue):
    moved = copyplan.to(OwnAttributes(x=np.ones(1)), queue)
    moved.later = 1
    assert moved["later"] == 1


def test_what_cannot_be_rebuilt_is_refused_by_name(queue):
    with pytest.raises(copyplan.BadInputError, match="a dict_values cannot be rebuilt"):
        copyplan.to({"x": np.ones(1)}.values(), queue)
    parent = Table(children=[])
    parent["children"].append(Table(parent=parent))
    assert copyplan.to([parent, np.ones(1)], queue)[0] is parent
    parent["children"].append(np.ones(1))
    with pytest.raises(copyplan.BadInputError, match="a Table holds arrays and contains itself"):
        copyplan.to(parent, queue)


def test_an_object_moves_by_its_own_call_once(queue):
    class Graph:
        def __init__(self, edges):
            self.edges = edges

        def to(self, device):
            return Graph(copyplan.to(self.edges, device))

    graph = Graph(np.arange(3))
    for non_blocking in (False, True):
        first, second = copyplan.to([graph, graph], queue, non_blocking=non_blocking)
        assert first is second
        assert first.edges.get().tolist() == [0, 1, 2]
