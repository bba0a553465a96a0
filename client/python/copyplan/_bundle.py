"""The native files in the wheel."""

import ctypes
from pathlib import Path

ROOT = Path(__file__).parent
COMMAND = ROOT / "bin" / "copyplan"
LIBRARY = ROOT / "lib" / "libcopyplan.so.1"


def load(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise ImportError(f"copyplan cannot load {path}: {error}") from error
