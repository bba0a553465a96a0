"""A line on stderr that follows a long load or save."""

import contextlib
import os
import sys
import time

from .stored import printable

_QUIET_SECONDS = 0.5
_TERMINAL_PERIOD_SECONDS = 0.1
_LOG_PERIOD_SECONDS = 5


def _size(count: float) -> str:
    return f"{count / 1e9:.2f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def _terminal_width() -> int | None:
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    except (AttributeError, OSError, ValueError):
        return None


class Progress:
    """On a terminal the line is redrawn, and goes at the end. Elsewhere, if asked for, lines are added."""

    def __init__(self, verb: str, path: str, total: int, wanted: bool | None) -> None:
        self._verb, self._name = verb, printable(os.path.basename(os.path.normpath(path)))
        self._total = total
        self._width = _terminal_width()
        self._shown = self._width is not None if wanted is None else wanted
        self._start = time.monotonic()
        self._next = self._start + (0 if wanted else _QUIET_SECONDS)
        self._drawn = False
        self.done = 0

    def add(self, count: int) -> None:
        self.done += count
        now = time.monotonic()
        if not self._shown or (now < self._next and (self._width or self.done < self._total)):
            return
        self._next = now + (_TERMINAL_PERIOD_SECONDS if self._width else _LOG_PERIOD_SECONDS)
        share = 100 * self.done // max(self._total, 1)
        rate = self.done / max(now - self._start, 1e-6)
        line = f"{self._verb} {share:3}% of {_size(self._total)} at {_size(rate)}/s: {self._name}"
        self._drawn = True
        self._write(f"\r{line[: self._width - 1]}\x1b[K" if self._width else f"{line}\n")

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._drawn and self._width:
            self._write("\r\x1b[K")

    @staticmethod
    def _write(text: str) -> None:
        # A closed stderr must not cost the copy.
        with contextlib.suppress(AttributeError, OSError, ValueError):
            sys.stderr.write(text)
            sys.stderr.flush()
