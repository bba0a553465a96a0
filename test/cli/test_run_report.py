"""What `copyplan run --report` says of programs that copy, on the simulated CUDA driver."""

import json
import os
import re
import socket
import sys

import pytest
from cli_support import RECORDED
from copying_program import SIZE
from harness import BIN, ROOT, eventually

SIMULATED = BIN.parent / "simulated_cuda"
PROGRAM = [sys.executable, (ROOT / "test/support/copying_program.py")]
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


def test_a_failure_is_given_in_its_own_words(copyplan, program):
    report = report_of(copyplan, "env", "COPYPLAN_THREADS=abc", *program)
    assert report["left_alone"]["our_failure"]["calls"] == 2
    (message,) = report["failures"]
    assert message.startswith("COPYPLAN_THREADS: ")


def in_python(code):
    """The command for a program that may use `copy` and the simulated `driver`."""
    start = f"import ctypes, os, sys, time; sys.path.append({str(PROGRAM[1].parent)!r})"
    start += "; from copying_program import copy; driver = ctypes.CDLL('libcuda.so.1')"
    return [sys.executable, "-c", f"{start}\n{code}"]


def test_a_driver_that_refuses_the_ring_is_a_failure_but_a_limit_is_none(copyplan, program):
    refusing = "for call in b'cuMemHostAlloc', b'cuMemHostRegister': driver.simulated_cuda_fail(call, 0, 2)"
    report = report_of(copyplan, *in_python(f"{refusing}\ncopy()"))
    assert rerouted_bytes(report) == [0, 0]
    assert "memory" in " ".join(report["failures"]).lower()
    assert report_of(copyplan, "--pin-budget", "0", *program)["failures"] == []


needs_helpers = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one CPU gets no helpers")


@needs_helpers
@pytest.mark.parametrize("size", [3 << 19, 6 << 20])
def test_an_upload_that_may_return_early_is_not_sure_to_save_anything(copyplan, program, size):
    uploading = f"""
context, memory, size = ctypes.c_void_p(), ctypes.c_uint64(), ctypes.c_size_t({size})
driver.cuInit(0), driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0), driver.cuCtxSetCurrent(context)
driver.simulated_cuda_set_rates(ctypes.c_double(5e7), ctypes.c_double(0))
driver.cuMemAlloc_v2(ctypes.byref(memory), size)
for _ in range(8):
    assert driver.cuMemcpyHtoDAsync_v2(memory, bytes(size.value), size, None) == 0
    assert driver.cuCtxSynchronize() == 0"""
    uploads = report_of(copyplan, *in_python(uploading), env={})["rerouted"]["h2d"]
    assert uploads["compared_bytes"] == uploads["bytes"] > 0
    assert uploads["least_saved_seconds"] <= 0


@needs_helpers
def test_the_helpers_cpu_time_is_counted(copyplan, program):
    # A helper counts its time before it sleeps, and only the caller is running then.
    until_asleep = """
import contextlib
from pathlib import Path
copy()
while True:
    with contextlib.suppress(OSError):
        if sum(") S " not in stat.read_text() for stat in Path("/proc/self/task").glob("*/stat")) == 1:
            break
    time.sleep(0.01)"""
    report = report_of(copyplan, *in_python(until_asleep))
    assert report["extra_cpu_seconds"] >= report["helper_cpu_seconds"] > 0
    assert report_of(copyplan, "--threads", "1", *program)["helper_cpu_seconds"] == 0


def test_a_dead_socket_is_no_daemon(copyplan, program, short_dir):
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(short_dir / "s"))
    report = report_of(copyplan, *program, env=FORCED | {"COPYPLAN_SYSTEM_SOCKET": str(short_dir / "s")})
    assert rerouted_bytes(report) == [SIZE] * 2


def test_a_daemon_that_has_said_nothing_yet_is_the_reason(copyplan, program, short_dir):
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(str(short_dir / "s"))
        silent.listen()
        report = report_of(copyplan, *program, env=FORCED | {"COPYPLAN_SYSTEM_SOCKET": str(short_dir / "s")})
    assert report["left_alone"] == {"awaiting_daemon": {"calls": 2, "bytes": 2 * SIZE}}


@pytest.mark.parametrize("killed", [False, True], ids=["without a profile", "killed"])
@pytest.mark.parametrize("match", ["all", "cuda:0"])
def test_the_admins_limits_hold_without_a_profile(copyplan, program, start_daemon, killed, match):
    daemon = start_daemon(config=f"probe: {{when: never}}\ndevices: [{{match: '{match}', pin_budget: 4MiB}}]")
    eventually(daemon.settle().socket.with_suffix(".limits").exists)
    if killed:
        daemon.kill()
    report = report_of(copyplan, *program, env=FORCED | {"COPYPLAN_SYSTEM_SOCKET": str(daemon.socket)})
    assert rerouted_bytes(report) == [SIZE] * 2
    assert 0 < report["most_pinned_bytes"] <= 4 << 20


VERBS = {
    "run": ["run", "--report", "--json", "--"],
    "trace": ["trace", "--json", "--profile", RECORDED, "--"],
}


def moved(report):
    tallies = report.get("rerouted") or report["totals"]
    return [(tallies[direction]["calls"], tallies[direction]["bytes"]) for direction in ("h2d", "d2h")]


def reports_in(text):
    while text := text.strip():
        report, end = json.JSONDecoder().raw_decode(text)
        yield report
        text = text[end:]


@pytest.mark.parametrize("inner", VERBS)
@pytest.mark.parametrize("outer", VERBS)
def test_either_verb_inside_either_has_true_figures(copyplan, program, outer, inner):
    once_before = ["sh", "-ec", '"$1" "$2"; shift 2; "$@"', "sh", *program]
    result = copyplan(*VERBS[outer], *once_before, BIN / "copyplan", *VERBS[inner], *program, env=FORCED)
    assert [moved(report) for report in reports_in(result.stderr)] == [[(1, SIZE)] * 2, [(2, 2 * SIZE)] * 2]


def test_trace_sees_a_program_for_which_run_is_preloaded_already(copyplan, program):
    preloaded = FORCED | {"LD_PRELOAD": str(BIN.parent / "lib/libcopyplan-run.so")}
    (report,) = reports_in(copyplan(*VERBS["trace"], *program, env=preloaded).stderr)
    assert moved(report) == [(1, SIZE)] * 2
    assert not report["recoverable_seconds"]
    assert "under `copyplan run`" in " ".join(report["notes"])


def test_a_probe_is_no_part_of_the_job_that_starts_it(copyplan, program, tmp_path):
    probe = [
        BIN / "copyplan",
        "--db",
        tmp_path / "db",
        "probe",
        "--device",
        "cuda:0",
        "--effort",
        "quick",
        "--force",
    ]
    result = copyplan(*VERBS["run"], *probe, env=FORCED)
    report = json.loads(result.stderr.splitlines()[-1])
    assert (result.returncode, moved(report), report["left_alone"]) == (0, [(0, 0)] * 2, {})


def test_a_recording_may_go_to_standard_output(copyplan, program):
    result = copyplan("trace", "--output", "/dev/stdout", *program)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)
