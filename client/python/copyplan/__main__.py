"""The `copyplan` command."""

import contextlib
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from . import _bundle


def _callers_environment() -> dict[str, str]:
    """Python sets LC_CTYPE where it finds the C locale, and a program under `run` must not inherit that."""
    environment = dict(os.environ)
    with contextlib.suppress(OSError):
        at_start = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
        environment.pop("LC_CTYPE", None)
        environment.update(entry.partition("=")[::2] for entry in at_start if entry.startswith("LC_CTYPE="))
    return environment


def main() -> NoReturn:
    environment = _callers_environment()
    # Python ignores these, and the command would inherit that. The launcher has noted whether the caller did.
    ignored = environment.pop("COPYPLAN_CALLERS_IGNORED", "").split()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_IGN if number.name in ignored else signal.SIG_DFL)
    os.execve(_bundle.COMMAND, ["copyplan", *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
