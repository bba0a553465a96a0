"""The native files in the wheel.

Each library that they need lies in a folder of its own, and is used only where the host lacks it. A plain
search path would also hand it to GPU drivers and other extensions, which may need the host's newer one.
"""

import ctypes
import os
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).parent
COMMAND = ROOT / "bin" / "copyplan"
LIBRARY = ROOT / "lib" / "libcopyplan.so.1"
FALLBACKS = ROOT / "fallback"


def load(path: Path) -> ctypes.CDLL:
    supplied = set()
    while True:
        try:
            return ctypes.CDLL(str(path))
        except OSError as error:
            missing = str(error).partition(":")[0]  # In any language, the loader's message starts with it.
            fallback = FALLBACKS / missing / missing
            if "/" in missing or missing in supplied or not fallback.is_file():
                raise ImportError(f"copyplan cannot load {path}: {error}") from error
            supplied.add(missing)
            load(fallback)


def command_environment(callers: Mapping[str, str] = os.environ) -> dict[str, str]:
    environment = dict(callers)
    lacking = [str(folder) for folder in sorted(FALLBACKS.glob("*")) if not _host_has(folder.name)]
    if lacking:
        theirs = callers.get("LD_LIBRARY_PATH")
        environment["LD_LIBRARY_PATH"] = ":".join(filter(None, [theirs, *lacking]))
        # `copyplan run` puts it back for its program.
        environment["COPYPLAN_CALLERS_LIBRARY_PATH"] = "" if theirs is None else f"={theirs}"
    return environment


def _host_has(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    # It may have been found only because load() supplied it.
    return os.fsencode(FALLBACKS.resolve() / library / library) not in Path("/proc/self/maps").read_bytes()
