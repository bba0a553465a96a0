"""`copyplan trace` as a way to start a program. It shares most of that with `run --report`."""

import contextlib
import json
import os
import signal
import subprocess
import termios
from pathlib import Path

import pytest
from harness import BIN


def test_the_streams_and_the_exit_code_are_the_programs(copyplan):
    result = copyplan("trace", "--", "sh", "-c", "cat; echo oh >&2; exit 42", input="in")
    assert (result.returncode, result.stdout) == (42, "in")
    assert result.stderr.startswith("oh\n")
    assert "ended with status 42" in result.stderr


def test_json_goes_to_stderr_too(copyplan, state_home):
    result = copyplan("trace", "--json", "true")
    assert (result.returncode, result.stdout, json.loads(result.stderr)["findings"]) == (0, "", [])
    assert not state_home.exists()


@pytest.mark.parametrize(("program", "code"), [("no-such-program", 127), ("/", 126)])
def test_a_program_that_cannot_be_run_leaves_no_recording(copyplan, tmp_path, program, code):
    result = copyplan("trace", "-o", tmp_path / "recording", "--", program)
    assert (result.returncode, len(result.stderr.splitlines())) == (code, 1)
    assert not (tmp_path / "recording").exists()


def test_a_recording_that_cannot_be_kept_is_refused_first(copyplan, tmp_path):
    result = copyplan("trace", "-o", tmp_path / "missing/recording", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (2, "")
    assert "missing" in result.stderr


@pytest.mark.parametrize(("status", "code"), [(0, 1), (7, 7)])
def test_the_report_is_printed_if_the_recording_is_lost(copyplan, tmp_path, status, code):
    (tmp_path / "gone").mkdir()
    result = copyplan("trace", "-o", "gone/recording", "sh", "-c", f"rmdir gone; exit {status}", cwd=tmp_path)
    assert result.returncode == code
    assert result.stderr.startswith("sh ran")
    assert "gone/recording" in result.stderr


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupted_program_gets_its_report(tmp_path, name):
    script = 'echo "$COPYPLAN_TRACE_TABLES"; exec sleep 60'
    with subprocess.Popen(
        [BIN / "copyplan", "trace", "-o", tmp_path / "recording", "sh", "-c", script],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        tables = Path(process.stdout.readline().strip())
        assert tables.stat().st_mode & 0o777 == 0o600
        process.send_signal(signal.Signals[name])
        assert f"ended by {name}" in process.stderr.read()
    assert process.returncode == -signal.Signals[name]
    assert name in (tmp_path / "recording").read_text()
    assert not tables.exists()


def test_only_two_variables_change(copyplan):
    entries = copyplan("trace", "--db", "ours.db", "env", "-0").stdout.split("\0")[:-1]
    environment = dict(entry.split("=", 1) for entry in entries)
    assert environment.pop("LD_PRELOAD").endswith("/libcopyplan-record.so")
    assert environment.pop("COPYPLAN_TRACE_TABLES")
    assert environment == os.environ


def test_the_report_fits_the_terminal_of_stderr():
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 60))
    command = [BIN / "copyplan", "trace", "sh", "-c", "kill $$"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, check=False)
    os.close(theirs)
    output = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):  # EIO is a terminal's end.
        while chunk := terminal.read(4096):
            output += chunk
    _summary, *lines = output.decode().splitlines()
    assert "ended by SIGTERM. This is what it did until then." in " ".join(lines)
    assert max(map(len, lines)) <= 60
