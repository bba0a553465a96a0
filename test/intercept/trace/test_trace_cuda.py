"""What `copyplan trace` records of CUDA programs. They run on whichever libcuda.so.1 the loader finds."""

import os
import sys

import pytest
from tracing import BUILD, HERE, MIB, calls_with, finished, summary, trace

NOT_READY = 600
PYTHON = os.environ.get("TRACED_PYTHON", sys.executable)  # Each version lays its frames out differently.


@pytest.fixture(scope="module", name="steps")
def traced_steps(tmp_path_factory):
    return trace([PYTHON, HERE / "cuda_steps.py"], tmp_path_factory.mktemp("steps"))


def compared(command, folder, *options):
    traced = trace(command, folder, *options)
    assert traced.process.stdout == finished(command).stdout
    return traced


@pytest.mark.parametrize(("way", "options"), [("linked", []), ("proc_address", ["--hash"])])
def test_every_form_is_recorded_and_moves_the_same_bytes(way, options, tmp_path):
    program = BUILD / "bin" / ("cuda_program_linked" if way == "linked" else "cuda_program")
    traced = compared([program, way, "forms"], tmp_path, *options)
    for operation in ("upload", "download"):
        assert {group["shape"] for group in traced.groups(operation)} >= {"block", "rows", "batch"}


@pytest.mark.parametrize("part", ["left", "contexts"])
def test_a_call_keeps_its_meaning(part, tmp_path):
    assert compared([BUILD / "bin/cuda_program", "handle", part], tmp_path).groups("upload")


def test_the_static_runtime_is_entered(tmp_path):
    traced = compared([BUILD / "bin/cudart_program"], tmp_path)
    assert sum(group["calls"] for group in traced.groups("upload")) == 8


@pytest.mark.parametrize(
    ("mark", "operation", "calls", "memory"),
    [
        ("new pages", "download", 1, "pageable"),
        ("ordinary", "upload", 1, "pageable"),
        ("left running", "upload", 1, "pinned"),
        ("on a library's thread", "download", 1, "pageable"),
        ("in a generator", "download", 100, "pageable"),
        ("pin", "pin", 3, "pinned"),
        ("unpin", "unpin", 2, "pinned"),
    ],
)
def test_each_call_is_found_at_its_line(steps, mark, operation, calls, memory):
    assert summary(steps.one(mark, operation)) == (calls, calls * 4 * MIB, memory, "block")


def test_what_is_known_of_the_calls(steps):
    assert steps.site_of(steps.one("in a generator", "download"))["function"] == "größe"
    assert steps.at("refused", "upload") == []
    assert calls_with(steps.one("new pages", "download"), "untouched") == 1
    assert calls_with(steps.one("large download", "download"), "untouched") == 0
    assert calls_with(steps.one("ordinary", "upload"), "reroutable") == 1
    assert calls_with(steps.one("pin", "pin"), "repinned") == 2
    assert [(device["api"], len(device["uuid"])) for device in steps.recording["devices"]] == [("cuda", 36)]


@pytest.mark.parametrize("mark", ["large download", "tiny download", "large upload"])
def test_a_wait_for_earlier_work_is_not_the_copys_time(steps, mark):
    group = steps.one(mark, mark.split()[1])
    assert group["waited_seconds"] > group["seconds"] > 0


def test_an_asynchronous_copy_is_timed_and_not_waited_for(steps):
    group = steps.one("left running", "upload")
    assert int(steps.process.stdout.split()[0]) == NOT_READY
    assert (calls_with(group, "untimed"), calls_with(group, "blocking")) == (0, 0)
    assert 0 < group["seconds"] < steps.one("wait", "wait")["waited_seconds"]


def test_a_capture_is_left_whole(steps):
    assert steps.process.stdout.split()[1] == "0"
    assert steps.at("captured", "upload") == []
    assert "CUDA graphs" in steps.recording["notes"][0]


def test_small_copies_do_not_count_the_time_of_another_threads_large_one(tmp_path):
    traced = trace([PYTHON, HERE / "cuda_threads.py"], tmp_path)
    small, large = sorted(traced.at("from a pool", "upload"), key=lambda group: group["bytes"])
    assert (small["calls"], large["calls"]) == (3, 1)
    assert small["seconds"] < large["seconds"] / 2
