"""Questions that people have asked in public, put to the command as they would type them."""

import json
import shlex

import pytest
from cli_support import RECORDED, answer, refused, succeeded


@pytest.fixture
def ask(copyplan):
    return lambda command, profile=RECORDED: copyplan(*shlex.split(command), "--profile", profile)


def causes_of(result):
    return [cause["id"] for cause in answer(result)["causes"]]


def test_registered_opencl_memory_is_copied_from_its_mapping(ask):
    plan = answer(ask("plan 15MB --reuse 100 --device opencl:0 --explain --json"))
    once, each = (" ".join(plan["calls"][stage]) for stage in ("once", "each"))
    assert plan["best"]["strategy"] == "registered/copy"
    assert once.index("CL_MEM_USE_HOST_PTR") < once.index("clEnqueueMapBuffer")
    assert each.startswith("clEnqueueWriteBuffer(queue, device, CL_FALSE, 0, bytes, host,")
    assert "backing" not in each


@pytest.mark.parametrize(
    ("device", "await_chunk"), [("cuda:0", "cudaStreamWaitEvent"), ("opencl:0", "clEnqueueBarrier")]
)
def test_advice_to_pipeline_comes_with_the_pipeline(ask, device, await_chunk):
    command = f"plan 64MB --compute 5ms --explain --device {device}"
    chunks = answer(ask(command + " --json"))["overlap"]["chunks"]
    text = succeeded(ask(command))
    assert chunks > 1
    assert f"pipeline it in {chunks} chunks" in text
    assert f"chunks = {chunks} " in text
    assert await_chunk in text


@pytest.mark.parametrize(
    ("words", "size"),
    [
        ("'(128,128**2)' --dtype float64", 16_777_216),
        ("'8x(3,224,224)' --dtype float32", 4_816_896),
        ("'(3,224*224)' --dtype float32", 602_112),
        ("1 --dtype '<f4'", 4),
        ("1 --dtype f4", 4),
        ("1 --dtype u1", 1),
        ("1 --dtype CV_8UC3", 3),
        ("1 --dtype '<i8'", 8),
    ],
)
def test_a_size_from_a_program(ask, words, size):
    assert answer(ask(f"plan {words} --json"))["request"]["bytes"] == size


@pytest.mark.parametrize(
    ("took", "seconds"), [("2.7GB/s", 0.01), ("'11.6 ms ± 21.1 µs per loop'", 0.0116), ("0:00:01.25", 1.25)]
)
def test_a_time_from_a_program(ask, took, seconds):
    assert answer(ask(f"diagnose 27MB --took {took} --json"))["observed_seconds"] == pytest.approx(seconds)


def test_a_size_with_two_readings_gets_both(ask):
    message = refused(ask("plan '3 224 224' --dtype uint8"), 2)
    assert "3224224" in message
    assert "150528" in message


def test_a_list_of_arrays_was_converted_first(ask):
    assert "host_work" in causes_of(ask("diagnose 10x3x1024x1024 --dtype float64 --took 1.967s --json"))


def test_weights_on_network_storage(ask):
    assert causes_of(ask("diagnose 6.9GB --memory file --took 45s --json"))[0] == "file_not_cached"


def test_a_link_at_the_first_generation(ask):
    causes = causes_of(ask("diagnose 64MiB --memory pinned --took 33.6ms --reuse 1000 --json"))
    assert causes[0] == "degraded_link"
    assert not {"page_faults", "pinned_each_time"} & set(causes)


def test_a_slow_first_call_that_was_synchronised(ask):
    diagnosis = answer(ask("diagnose 1 --dtype float32 --took 5min --first-call-only --synced --json"))
    assert diagnosis["causes"][0]["id"] == "first_use"
    assert "Synchronize" not in diagnosis["next_step"]


def test_a_file_that_is_uploaded_often_is_read_into_pinned_memory(ask):
    def note(options):
        notes = answer(ask(f"plan 5.3GB --memory file {options} --json"))["notes"]
        return next((note for note in notes if "read it once into pinned memory" in note), None)

    pinned = answer(ask("plan 5.3GB --memory pinned --json"))["best"]["seconds"]
    assert f"then {pinned * 1000:.1f} ms a transfer" in note("--reuse 1000")
    for not_worth_it in ("", "--reuse 2", "--reuse 1000 --pin-budget 1GiB"):
        assert note(not_worth_it) is None


def test_bidirectional_is_refused_with_both_readings(ask):
    message = refused(ask("plan 64MB --direction bidirectional"), 2)
    assert "roundtrip" in message and "duplex" in message


def test_a_figure_from_a_series_that_ended_early_is_not_called_measured(ask, tmp_path):
    export = json.loads(RECORDED.read_text())
    for series in export["profiles"][0]["series"]:
        if (series.get("term"), series["strategy"]) == ("allocate", "registered/copy"):
            series["points"] = series["points"][:2]
    (tmp_path / "short.json").write_text(json.dumps(export))
    assert "(extrapolated)" not in succeeded(ask("plan 15MB"))
    assert "each (extrapolated)" in succeeded(ask("plan 15MB", tmp_path / "short.json"))
