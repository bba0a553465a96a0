"""Arrays between files and devices: safetensors, alone or in shards, and .npy."""

from .loading import read_metadata
from .methods import FileMethods

__all__ = ["FileMethods", "read_metadata"]
