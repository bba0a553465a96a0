"""Lets the tests import PyTorch after copyplan or PyOpenCL."""

import ctypes
import sys
from pathlib import Path

# conda-forge's PyTorch needs a newer C++ runtime than the system's, and the first one loaded wins.
_RUNTIME = Path(sys.prefix) / "conda/lib/libstdc++.so.6"
if _RUNTIME.exists():
    ctypes.CDLL(str(_RUNTIME))
