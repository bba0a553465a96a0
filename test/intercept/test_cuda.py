"""CUDA programs print the same with and without us. They run on whichever libcuda.so.1 the loader finds."""

import json
import os
import re
import shutil

import pytest
from preloading import BUILD, PRELOAD, ROOT, run, run_counted

WAYS = ["linked", "module", "handle", "default", "next", "proc_address", "proc_address_12", "proc_address_v1"]
NEIGHBOUR = BUILD / "lib/libneighbour.so"


def program(way, part):
    return [BUILD / "bin" / ("cuda_program_linked" if way == "linked" else "cuda_program"), way, part]


@pytest.fixture(scope="module", name="forms")
def plain_forms():
    return run(program("handle", "forms"))


def forced(command, folder, **variables):
    """The program itself checks what becomes of each copy."""
    output, counts = run_counted(command, folder, COPYPLAN_RUN_FORCE=1, **variables)
    assert counts["up"] > 0
    return output


@pytest.mark.parametrize("way", WAYS)
def test_every_form_is_rerouted(way, forms, tmp_path):
    assert forced(program(way, "forms"), tmp_path, CUDA_MODULE=BUILD / "lib/libcuda_module.so") == forms


@pytest.mark.parametrize("part", ["left", "contexts", "mappings", "bursts"])
def test_a_call_keeps_its_meaning(part, tmp_path):
    plain = run(program("handle", part))
    assert forced(program("handle", part), tmp_path) == plain


def test_an_upload_waits_for_no_stream_that_shares_its_hardware_queue(tmp_path):
    output = forced(program("handle", "beside"), tmp_path, CUDA_DEVICE_MAX_CONNECTIONS=1)
    assert output == run(program("handle", "beside"), CUDA_DEVICE_MAX_CONNECTIONS=1)
    assert output.count("it waited for the stream: 0") == 20


def test_memory_that_was_faulted_in_for_the_driver_is_still_the_drivers(tmp_path):
    output, counts = run_counted(program("handle", "pinning"), tmp_path, COPYPLAN_RUN_FORCE=1)
    assert output == run(program("handle", "pinning"))
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (5, 14):
        assert counts["prefaulted"] == 3


def test_the_rerouter_keeps_its_objects_out_of_the_programs_heap(tmp_path):
    preloads = f"{PRELOAD} {BUILD / 'lib/libheap_watch.so'}"
    output = forced(program("handle", "bursts"), tmp_path, LD_PRELOAD=preloads)
    # The C++ runtime takes one block as it loads, and one for each exception.
    assert 0 < int(output.rpartition("blocks: ")[2]) < 10


def test_threads_may_make_their_first_copies_at_once(tmp_path):
    _, counts = run_counted(program("handle", "at_once"), tmp_path, COPYPLAN_RUN_FORCE=1)
    assert counts["up"] > 0
    assert set(counts) <= {"processes", "up", "down", "limits"}


@pytest.mark.parametrize("name", ["cudart_program", "cudart_program_per_thread"])
def test_the_static_runtime_is_entered(name, tmp_path):
    plain = run([BUILD / "bin" / name])
    assert forced([BUILD / "bin" / name], tmp_path) == plain


@pytest.mark.parametrize(
    "preloads", [f"{PRELOAD} {NEIGHBOUR}", f"{NEIGHBOUR} {PRELOAD}"], ids=["before", "after"]
)
def test_it_lives_beside_another_preloaded_library(preloads, forms, tmp_path):
    assert forced(program("linked", "forms"), tmp_path, LD_PRELOAD=preloads) == forms


@pytest.fixture(scope="module", name="repeated")
def plain_repeated():
    return run(program("handle", "repeat"))


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one thread stages no faster than the driver")
def test_copies_are_rerouted_once_that_pays(repeated, tmp_path):
    output, counts = run_counted(program("handle", "repeat"), tmp_path)
    assert output == repeated
    assert counts["not_yet_repaid"] > 0
    assert counts["up"] > 0
    assert counts["too_small"] == 1


def test_a_profile_says_what_was_saved(repeated, tmp_path):
    export = json.loads((ROOT / "test/profiles/nvidia.json").read_text())
    name = run(program("handle", "name")).strip()
    for profile in export["profiles"]:
        profile["device"]["name"] = name
    (tmp_path / "profile.json").write_text(json.dumps(export))
    command = [BUILD / "bin/copyplan", "run", "--report", "--json", "--", *program("handle", "repeat")]
    with_report = ["sh", "-c", '"$@" 2>"$0"', tmp_path / "report", *command]
    assert run(with_report, COPYPLAN_PROFILE=tmp_path / "profile.json") == repeated
    report = json.loads((tmp_path / "report").read_text())
    uploads = report["rerouted"]["h2d"]
    assert uploads["bytes"] == uploads["compared_bytes"] > 0
    for saving in (report, uploads):
        assert saving["least_saved_seconds"] <= saving["saved_seconds"] <= saving["most_saved_seconds"]
        assert saving["least_saved_seconds"] < saving["most_saved_seconds"]
    assert report["setup_seconds"] > 0


def test_the_one_variable_is_enough(repeated):
    assert run(program("handle", "repeat"), LD_PRELOAD=PRELOAD) == repeated


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("COPYPLAN_THREADS", "1", "limits"),
        ("COPYPLAN_PIN_BUDGET", "4KiB", "limits"),
        ("COPYPLAN_GOAL", "cpu", "limits"),
        ("COPYPLAN_THREADS", " 1e0", "limits"),
        ("COPYPLAN_PIN_BUDGET", "0 MB", "limits"),
        ("COPYPLAN_GOAL", "CPU", "limits"),
        ("COPYPLAN_PIN_BUDGET", "plenty", "our_failure"),
    ],
)
def test_limits_hold(name, value, reason, repeated, tmp_path):
    output, counts = run_counted(program("handle", "repeat"), tmp_path, **{name: value})
    assert (output, counts.get("up"), counts[reason]) == (repeated, None, 12)


def test_without_its_second_library_the_program_runs_as_it_is(repeated, tmp_path):
    alone = shutil.copy(PRELOAD, tmp_path)
    output, counts = run_counted(program("handle", "repeat"), tmp_path, LD_PRELOAD=alone)
    assert (output, counts["our_failure"]) == (repeated, 12)


@pytest.mark.parametrize(("name", "value"), [("COPYPLAN_THREADS", "abc"), ("COPYPLAN_PROFILE", "nope.json")])
def test_without_the_command_a_bad_setting_is_told_once(name, value, repeated):
    with_stderr = ["sh", "-c", '"$@" 2>&1', "sh", *program("handle", "repeat")]
    told, *rest = run(with_stderr, LD_PRELOAD=PRELOAD, **{name: value}).splitlines()
    assert told.startswith("copyplan: ")
    assert value in told
    assert rest == repeated.splitlines()
