"""Runs what may hang, crash or wreck a context in a process of its own."""

import os
import signal
import subprocess
import sys
import traceback
import warnings
from pathlib import Path


def start_fresh(function, *arguments):
    """Calls a test module's function in a new interpreter."""
    code = f"import {function.__module__} as module; module.{function.__name__}(*{arguments!r})"
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    return subprocess.Popen(
        [sys.executable, "-X", "faulthandler", "-c", code],
        env={**os.environ, "PYTHONPATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def expect_success(process):
    try:
        output, _ = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == 0, output


def in_fresh_process(function, *arguments):
    expect_success(start_fresh(function, *arguments))


def in_forked_child(function):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Forking beside threads is the point.
        child = os.fork()
    if child == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            function()
            os._exit(0)
        except BaseException:
            os.write(2, traceback.format_exc().encode())
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
