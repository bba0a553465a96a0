"""Works with frameworks that may be absent. If the caller holds an array, its module is loaded already."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ._errors import BadInputError

F = TypeVar("F", bound=Callable[..., Any])


def optional_module(name: str) -> Any:
    try:
        # Even for a loaded module, importlib takes a lock whose clean-up swallows a KeyboardInterrupt.
        return sys.modules.get(name) or importlib.import_module(name)
    except ImportError:
        return None


def required_module(name: str) -> Any:
    module = optional_module(name)
    if module is None:
        raise BadInputError(f"this needs {name}, which cannot be imported")
    return module


def is_a(value: object, module: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def is_queue(value: object) -> bool:
    return is_a(value, "pyopencl", "CommandQueue")


def untraced(function: F) -> F:
    """Keeps torch.compile out, as torch.compiler.disable does, but without an import that takes seconds."""
    disabled: Any = None

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        nonlocal disabled
        if disabled is None:
            disable = getattr(sys.modules.get("torch._dynamo"), "disable", None)
            if disable is None:
                return function(*arguments, **options)
            disabled = disable(function)
        return disabled(*arguments, **options)

    return cast(F, call)
