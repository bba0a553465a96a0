"""Keeps torch.compile from tracing code that works with addresses."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def untraced(function: F) -> F:
    """As torch.compiler.disable, without its import, which takes seconds."""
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
