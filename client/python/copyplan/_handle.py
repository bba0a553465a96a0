"""Ownership of the library's handles, which no KeyboardInterrupt can upset.

Python runs signal handlers between bytecodes. An exception from one would cut a finaliser written in Python
short, and then be swallowed. So nothing between dropping a handle and freeing it is written in Python.
"""

import collections
import ctypes
import functools
import io
import itertools
from collections.abc import Callable
from typing import Any

# What the handles' native halves still use. Reachable from here, none of it is finalised before its handle
# when both lie in one reference cycle. The spare reference keeps that true while the interpreter shuts down.
_in_use: dict[object, object] = {}
ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))(_in_use)


class Handle(io.IOBase):
    """Owns a handle of the C interface, and stands for it as an argument. It is NULL once freed.

    IOBase is here for its __del__ and __exit__, which are written in C and call the instance's `close`.
    """

    def __init__(
        self, create: Callable[..., None], free: Callable[..., None], *arguments: object, uses: object = None
    ) -> None:
        """`uses` is kept alive until `free` has returned."""
        self._as_parameter_ = ctypes.c_void_p()
        self._arm(free, uses)
        try:
            create(*arguments, ctypes.byref(self._as_parameter_))
        except BaseException:
            self.free()  # Now, since the traceback may keep this object for long.
            raise

    def _arm(self, free: Callable[..., None], uses: object) -> None:
        """Done before there is anything to free, so that there is no moment without an owner."""
        address, key = self._as_parameter_, object()
        # Lazy and good for one pass: the first call that drains it takes every step, and later ones none.
        steps = itertools.chain(
            map(free, [address]),
            map(setattr, [address], ["value"], [None]),
            map(_in_use.pop, [key], [None]),
        )
        self.free: Callable[[], Any] = functools.partial(collections.deque, steps, 0)
        self.close = self.free  # type: ignore[method-assign,assignment]
        _in_use[key] = uses

    def __reduce__(self) -> Any:
        raise TypeError("a handle of copyplan's cannot be copied or pickled")
