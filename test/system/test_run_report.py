"""What `copyplan run --report` says of programs that copy, on the simulated CUDA driver."""

import json
import re
import sys
from pathlib import Path

import pytest
from copying_program import SIZE
from harness import BIN

SIMULATED = BIN.parent / "simulated_cuda"
PROGRAM = [sys.executable, Path(__file__).with_name("copying_program.py")]
FORCED = {"COPYPLAN_RUN_FORCE": "1"}


@pytest.fixture
def program(monkeypatch):
    if not (SIMULATED / "libcuda.so.1").exists():
        pytest.skip("needs a build with CUDA")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(SIMULATED))
    return PROGRAM


def report_of(copyplan, *words, env=FORCED):
    result = copyplan("run", "--report", "--json", *words, env=env)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    return json.loads(result.stderr.splitlines()[-1])


def rerouted_bytes(report):
    return [report["rerouted"][direction]["bytes"] for direction in ("h2d", "d2h")]


def test_the_text_says_what_was_rerouted_and_pinned(copyplan, program, state_home):
    text = copyplan("run", "--report", "--", *program, env=FORCED).stderr
    assert text.startswith("copyplan run: rerouted 8 MiB in 2 copies")
    assert re.search(r"Up +4 MiB +1 copy .*\n +Down +4 MiB +1 copy ", text)
    assert "Pinned at most" in text
    assert not state_home.exists()


def test_the_children_of_a_shell_script_are_followed(copyplan, program):
    report = report_of(copyplan, "sh", "-ec", 'cd /; "$@" & "$@"; wait $!', "sh", *program)
    assert rerouted_bytes(report) == [2 * SIZE] * 2
    assert report["programs"] >= 3
    assert 0 < report["most_pinned_bytes"] <= 128 << 20


@pytest.mark.parametrize("method", ["spawn", "fork", "forkserver"])
def test_the_children_of_multiprocessing_are_followed(copyplan, program, method):
    assert rerouted_bytes(report_of(copyplan, *program, method)) == [2 * SIZE] * 2


def test_a_limit_holds_and_what_was_left_alone_has_a_reason(copyplan, program):
    report = report_of(copyplan, "--pin-budget", "0", *program)
    assert (rerouted_bytes(report), report["most_pinned_bytes"]) == ([0, 0], 0)
    assert sum(tally["bytes"] for tally in report["left_alone"].values()) == 2 * SIZE
    text = copyplan("run", "--report", "--pin-budget", "0", *program, env=FORCED).stderr
    assert re.search(r"nothing was rerouted.\n +Left alone +8 MiB +2 copies  \w", text)


def test_a_program_without_copies(copyplan):
    text = copyplan("run", "--report", "true").stderr
    assert "no copy to or from a GPU was seen" in text
    assert "entered 1 program." in text
