"""What the tests of the command line share."""

import fcntl
import functools
import json
import os
import pty
import struct
import subprocess
import termios

from harness import BIN, ROOT

RECORDED = ROOT / "test" / "profiles" / "nvidia.json"


@functools.cache
def made_up_export(*kinds):
    return subprocess.run([BIN / "made_up_export", *kinds], capture_output=True, text=True, check=True).stdout


def succeeded(result):
    """Its output with the line breaks undone, as wrapping may put them between any two words."""
    assert result.returncode == 0, result.stderr
    return " ".join(result.stdout.split())


def answer(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def refused(result, code):
    """The one line of the message."""
    assert (result.returncode, result.stdout) == (code, ""), result.stderr
    message = result.stderr.splitlines()[-1]
    assert message.startswith("copyplan: ")
    return message


def on_terminal(*args, env=None, columns=80):
    """The exit code, and all that the command wrote to a terminal of this width."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    environment = {**os.environ, "TERM": "xterm", **(env or {})}
    with subprocess.Popen(
        [BIN / "copyplan", *args], stdout=theirs, stderr=theirs, env=environment
    ) as process:
        os.close(theirs)
        written = b""
        with open(ours, "rb", buffering=0) as terminal:
            try:
                while data := terminal.read(65536):
                    written += data
            except OSError:  # Linux's way to say that the other end has closed.
                pass
    return process.returncode, written.decode().replace("\r\n", "\n")
