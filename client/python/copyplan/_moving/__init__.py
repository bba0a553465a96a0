"""`to` and `prefetch`: whole nests of arrays, moved as their frameworks would move them."""

from .methods import MovingMethods

__all__ = ["MovingMethods"]
