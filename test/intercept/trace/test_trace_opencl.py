"""What `copyplan trace` records of OpenCL programs, on a GPU or else on PoCL."""

import re
import shutil
import signal
import subprocess
import sys

import pytest
from tracing import BUILD, HERE, MIB, calls_with, finished, summary, trace

pytest.importorskip("pyopencl")
STEPS = [sys.executable, HERE / "opencl_steps.py"]


@pytest.fixture(scope="module", name="steps")
def traced_steps(tmp_path_factory):
    return trace([*STEPS, "forms", "host_buffers", "with_kernels"], tmp_path_factory.mktemp("steps"))


@pytest.mark.parametrize("options", [[], ["--hash"]])
def test_a_program_sees_no_difference(options, tmp_path):
    cases = "buffers looked_up rectangles images threads user_events out_of_order errors failed_event"
    traced = trace([BUILD / "bin/opencl_program", *cases.split()], tmp_path, *options)
    assert traced.process.stdout.count(": passed\n") == len(cases.split())
    assert {group["shape"] for group in traced.groups("download")} == {"block", "rows", "image", "map"}


@pytest.mark.parametrize(
    ("mark", "operation", "expected"),
    [
        ("block up", "upload", (1, MIB, "pageable", "block")),
        ("block down", "download", (1, MIB, "pageable", "block")),
        ("rows", "upload", (1, 3000, "pageable", "rows")),
        ("image", "upload", (1, 64 * 32 * 4, "pageable", "image")),
        ("within", "device_copy", (1, MIB, "unknown", "block")),
        ("small", "upload", (100, 6400, "pageable", "block")),
        ("map", "download", (1, MIB, "unknown", "map")),
        ("unmap after writing", "upload", (1, MIB, "unknown", "map")),
        ("copied in", "upload", (1, MIB, "pageable", "implicit")),
        ("from pinned", "upload", (3, 3 * MIB, "pinned", "block")),
        ("staging", "pin", (3, 3 * MIB, "pinned", "block")),
        ("staging", "unpin", (3, 3 * MIB, "pinned", "block")),
    ],
)
def test_each_form_is_found_at_its_line(steps, mark, operation, expected):
    group = steps.one(mark, operation)
    assert summary(group) == expected
    assert group["seconds"] > 0
    assert steps.site_of(group)["framework"] == "pyopencl"


def test_what_is_known_of_the_calls(steps):
    assert steps.at("unmap after reading", "upload") == []
    assert steps.one("rows", "upload")["parts"] == 30
    assert calls_with(steps.one("small", "upload"), "back_to_back") == 99
    assert calls_with(steps.one("staging", "pin"), "repinned") == 2
    assert calls_with(steps.one("new pages", "download"), "untouched") == 1
    assert calls_with(steps.one("old pages", "download"), "untouched") == 0
    assert calls_with(steps.one("block up", "upload"), "reroutable") == 1
    assert calls_with(steps.one("from pinned", "upload"), "reroutable") == 0
    assert steps.site_of(steps.one("small", "upload"))["function"] == "forms"


@pytest.mark.parametrize("mark", ["blocking", "awaited", "tiny"])
def test_a_wait_for_a_kernel_is_not_the_copys_time(steps, mark):
    group = steps.one(mark, "download")
    assert group["waited_seconds"] > group["seconds"] > 0


def test_after_a_finish_nothing_is_waited_for(steps):
    assert steps.one("finish", "wait")["waited_seconds"] > 0.01
    assert "waited_seconds" not in steps.one("after finish", "download")


def test_only_a_profiling_queue_times_a_copy_that_is_left_running(steps):
    group = steps.one("left running", "upload")
    assert (group["calls"], calls_with(group, "untimed"), calls_with(group, "blocking")) == (2, 1, 0)


def test_a_buffer_in_the_programs_memory_moves_unless_the_device_shares_that(steps):
    expected = [] if int(steps.process.stdout) else [(1, MIB, "pinned", "implicit")]
    for operation in ("upload", "download"):
        assert [summary(group) for group in steps.at("backed", operation)] == expected


def test_the_timeline_has_every_copy(steps):
    timeline, groups = steps.recording["timeline"], steps.recording["groups"]
    assert sum(span["bytes"] for span in timeline) == sum(group["bytes"] for group in groups)
    assert all(0 < span["start"] <= steps.recording["wall_seconds"] for span in timeline)


def test_hashes_find_repeats_and_no_data_is_kept(tmp_path):
    traced = trace([*STEPS, "repeats", "upload_often"], tmp_path, "--hash")
    assert calls_with(traced.one("again", "upload"), "duplicate") == 1
    assert calls_with(traced.one("other bytes", "upload"), "duplicate") == 0
    assert calls_with(traced.one("back", "download"), "round_trip") == 1
    assert "classified" not in traced.text
    assert traced.recording["title"].endswith(" opencl_steps.py")


def test_a_killed_job_has_all_of_its_processes_and_threads(tmp_path):
    traced = trace([*STEPS, "job"], tmp_path, status=-signal.SIGKILL)
    assert traced.one("everyone", "upload")["calls"] == 6 * 50
    assert len({process["id"] for process in traced.recording["processes"]}) == 3
    assert "ended by SIGKILL" in traced.process.stderr


def test_calls_are_counted_when_there_is_no_room_for_their_sites(tmp_path):
    traced = trace([*STEPS, "many_sites"], tmp_path)
    assert sum(group["calls"] for group in traced.groups("upload")) == 5000
    assert "grüße-0.py" in {site["file"] for site in traced.recording["sites"]}
    assert len(traced.recording["sites"]) <= 4096
    assert len(traced.recording["timeline"]) <= 2048
    assert "had no room" in traced.recording["notes"][0]


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a compiler")
def test_native_code_has_what_its_symbols_give(tmp_path):
    program = tmp_path / "a program"

    def only_site(path):
        traced = trace([path], tmp_path)
        (group,) = traced.groups("upload")
        assert group["calls"] == 10
        return traced, traced.site_of(group)

    subprocess.run(["g++", "-O2", "-g", HERE / "native.cpp", "-lOpenCL", "-o", program], check=True)
    # Into copies, since a GPU's driver may keep a program's file busy for a moment after its end.
    symbols, bare = tmp_path / "with symbols", tmp_path / "bare"
    subprocess.run(["strip", "--strip-debug", program, "-o", symbols], check=True)
    subprocess.run(["strip", program, "-o", bare], check=True)

    traced, site = only_site(program)
    assert traced.at("native", "upload")
    assert site["function"] == "app::send"
    _, site = only_site(symbols)
    assert site == {"file": str(symbols), "line": 0, "function": "app::send", "framework": "none"}
    assert re.fullmatch("0x[0-9a-f]+", only_site(bare)[1]["function"])


def test_it_may_be_around_run(tmp_path):
    command = [BUILD / "bin/opencl_program", "buffers", "looked_up"]
    traced = trace([BUILD / "bin/copyplan", "run", "--", *command], tmp_path)
    assert traced.process.stdout == finished(command).stdout
    assert traced.groups("upload")
