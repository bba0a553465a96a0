"""What the verbs say, from exported profiles."""

import csv
import io
import itertools
import json
import re
import shlex
import subprocess
import sys

import pytest
from cli_support import RECORDED, answer, made_up_export, on_terminal, refused, succeeded
from harness import ROOT

UNITS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1}


@pytest.fixture
def profile(tmp_path):
    path = tmp_path / "host.json"
    path.write_text(made_up_export("discrete", "opencl"))
    return path


@pytest.fixture
def ask(copyplan, profile):
    return lambda command: copyplan(*shlex.split(command), "--profile", profile)


def time_after(words, text):
    """The time that follows the words, as something that equals it to the three digits shown."""
    found = re.search(words + r" ([\d.]+) (ns|µs|ms|s)\b", text)
    assert found, text
    return pytest.approx(float(found[1]) * UNITS[found[2]], rel=0.006)


def candidate(plan, strategy):
    return next(each for each in [plan["best"], *plan["alternatives"]] if each["strategy"] == strategy)


def test_the_words_of_a_plan_hold_the_figures_of_its_json(ask):
    plan = answer(ask("plan 15MB --json"))
    text = succeeded(ask("plan 15MB"))
    best, plain = plan["best"], candidate(plan, "pageable/copy")
    assert best["strategy"] == "pageable/staged"
    assert text.startswith("15,000,000 bytes, host to cuda:0 (Made-up gpu), from pageable memory, used once")
    assert time_after(r"chunks\.", text) == best["seconds"]
    assert f"{plain['seconds'] / best['seconds']:.1f}x faster than cudaMemcpy" in text
    assert time_after("it saves", text) == plain["seconds"] - best["seconds"]
    assert time_after("It takes", text) == best["cpu_seconds"]
    assert time_after("Setting up costs", text) == best["warmup_seconds"]
    assert f"repaid after {plan['warmup_repaid_after']} transfers" in text
    registered = candidate(plan, "registered/copy")
    assert time_after(r"library: cudaHostRegister \+ copy,", text) == registered["seconds"]
    assert f"Reusing the buffer {plan['break_even']['reuse']}+ times" in text
    assert time_after("then", text) == registered["transfer_seconds"]


def test_every_option_reaches_the_request_and_is_repeated(ask):
    command = (
        "plan 1024x1024 --dtype float32 --direction download --memory pinned --reuse 1e3 --rows 1024 "
        "--pitch 16KiB --device-pitch 8KiB --gpu-passes 2 --cpu-passes 0.5 --compute 5ms --threads 3 "
        "--pin-budget 1GiB --exclude pinned/kernel,pinned/batch --exclude pinned/loop --goal cpu"
    )
    assert answer(ask(command + " --json"))["request"] == {
        "bytes": 4 << 20,
        "direction": "d2h",
        "memory": "pinned",
        "reuse": 1000,
        "rows": 1024,
        "pitch": 16384,
        "device_pitch": 8192,
        "gpu_passes": 2,
        "cpu_passes": 0.5,
        "compute": 0.005,
        "threads": 3,
        "pin_budget": 1 << 30,
        "goal": "cpu",
        "exclude": ["pinned/kernel", "pinned/batch", "pinned/loop"],
    }
    assert succeeded(ask(command)).startswith(
        "4,194,304 bytes, cuda:0 (Made-up gpu) to host, into pinned memory, used 1,000 times, in 1,024 rows "
        "of 4,096 bytes, host pitch 16,384, device pitch 8,192, a kernel writes it 2 times, the CPU reads "
        "50% of it, beside 5 ms of compute, at most 3 threads, pinning at most 1 GiB, without pinned/kernel, "
        "without pinned/batch, without pinned/loop, for the least CPU time"
    )


@pytest.mark.parametrize("options", ["", "--reuse 100", "--memory any --reuse 100", "--compute 1ms"])
def test_each_api_is_answered_in_its_own_words(ask, options):
    for device, own, foreign in (("cuda:0", "cuda", "clEnqueue"), ("opencl:0", "clEnqueue", "cuda")):
        text = succeeded(ask(f"plan 15MB --explain --device {device} {options}")).partition("Measured by")[0]
        assert own in text
        assert foreign not in text


def test_explain_lists_every_candidate_and_the_calls(ask):
    plan = answer(ask("plan 15MB --reuse 100 --explain --json"))
    text = succeeded(ask("plan 15MB --reuse 100 --explain"))
    for each in [plan["best"], *plan["alternatives"]]:
        assert time_after(re.escape(each["strategy"]), text.partition("Candidates")[2]) == each["seconds"]
    assert plan["ruled_out"]
    assert all(each["reason"] in text for each in plan["ruled_out"])
    assert "cudaHostRegister(" in "".join(plan["calls"]["once"])
    assert "cudaHostRegister(" in text


def test_overlap_pieces_and_zero_copy_each_get_their_advice(ask):
    command = "plan 64MB --direction d2h --memory pinned --compute 5ms --device opencl:0"
    overlap = answer(ask(command + " --json"))["overlap"]
    assert time_after("On 2 queues,", succeeded(ask(command))) == overlap["hidden_seconds"]
    assert "Profiling" in succeeded(ask(command))
    assert "Nothing is hidden" in succeeded(ask("plan 1KB --compute 5ms --exclude pageable/staged"))

    batching = answer(ask("plan 256000 --pieces 1000 --json"))["batching"]
    text = succeeded(ask("plan 256000 --pieces 1000"))
    assert time_after("one plain copy,", text) == batching["one_transfer_seconds"]

    assert "With a copy:" in succeeded(ask("plan 64KB --memory pinned --gpu-passes 1"))
    assert "Without a copy:" in succeeded(ask("plan 64MB --memory pinned --gpu-passes 4"))


def test_an_answer_beyond_the_measurements_says_so(ask):
    assert "Measured by a normal probe" in succeeded(ask("plan 1GiB"))
    text = succeeded(ask("plan 100GiB"))
    assert "Extrapolated from a normal probe" in text
    assert "cannot hold" in text


def test_crossovers_are_where_the_plan_changes(ask):
    ranges = answer(ask("crossovers --exclude pageable/staged --json"))["ranges"]
    assert [each["strategy"] for each in ranges] == ["pageable/copy", "registered/copy"]
    assert (ranges[0]["from_bytes"], ranges[-1]["to_bytes"]) == (1, None)
    for below, above in itertools.pairwise(ranges):
        assert below["to_bytes"] + 1 == above["from_bytes"]
        for size, side in ((below["to_bytes"], below), (above["from_bytes"], above)):
            plan = answer(ask(f"plan {size} --exclude pageable/staged --json"))
            assert plan["best"]["strategy"] == side["strategy"]
    text = succeeded(ask("crossovers --exclude pageable/staged"))
    assert f"At {ranges[1]['from_bytes']:,} bytes, registered/copy replaces pageable/copy" in text
    assert re.search(r"pageable/copy █+·+ .* registered/copy ·+█+ ", text)


def test_crossovers_of_pieces_are_also_in_piece_size(ask):
    second = answer(ask("crossovers --pieces 4096 --memory pinned --json"))["ranges"][1]
    assert f"({second['from_piece_bytes']:,} a piece)" in succeeded(
        ask("crossovers --pieces 4096 --memory pinned")
    )


def test_an_answer_fits_a_narrow_terminal(profile):
    for command in (["crossovers"], ["diagnose", "1GiB", "--took", "1s"], ["plan", "1GB", "--reuse", "99"]):
        code, written = on_terminal(*command, "--profile", profile, columns=80)
        assert code == 0
        assert max(len(line) for line in written.splitlines() if line.startswith(" ")) <= 80


@pytest.mark.parametrize(
    ("took", "verdict"),
    [("77ms", "as_expected"), ("650ms", "slow_transfer"), ("200s", "not_the_copy"), ("10µs", "too_fast")],
)
def test_diagnose(ask, took, verdict):
    diagnosis = answer(ask(f"diagnose 1GiB --direction d2h --took {took} --json"))
    text = succeeded(ask(f"diagnose 1GiB --direction d2h --took {took}"))
    assert diagnosis["verdict"] == verdict
    assert diagnosis["summary"] in text
    assert diagnosis["next_step"] in text
    assert time_after("Expected", text) == diagnosis["expected_seconds"]
    for rank, cause in enumerate(diagnosis["causes"], 1):
        assert f"{rank}. {cause['summary']} Evidence: {cause['evidence']}" in text
    # A time that cannot be true has no share to save.
    assert ("Changing the copy itself" in text) == (verdict != "too_fast")


def test_diagnose_takes_a_rate_and_what_the_user_knows(ask):
    assert answer(ask("diagnose 27MB --took 2.7GB/s --json"))["observed_seconds"] == pytest.approx(0.01)
    first = answer(ask("diagnose 1 --dtype float32 --took 5min --first-call-only --json"))
    assert first["causes"][0]["id"] == "first_use"
    synced = answer(ask("diagnose 1 --dtype float32 --took 5min --synced --json"))
    assert "queued_work" not in [cause["id"] for cause in synced["causes"]]


def test_a_dtype_with_two_sizes_is_refused_with_both(ask):
    for verb in ("plan", "diagnose --took 1s"):
        assert "int8 for 8 bits, or int64" in refused(ask(f"{verb} 1000 --dtype i8"), 2)


def test_curves_give_the_true_overhead_and_rate(ask):
    (curve,) = answer(ask("curves --strategy pinned/copy --direction h2d --json"))["curves"]
    assert curve["fixed_overhead_seconds"] == pytest.approx(7e-6, rel=0.01)
    assert curve["peak_bytes_per_second"] == pytest.approx(50e9, rel=0.01)
    text = succeeded(ask("curves --strategy pinned/copy --direction h2d"))
    assert "pinned/copy h2d 7 µs 50 GB/s" in text
    assert all(
        time_after(f" {point['bytes']:,}", text.partition("Samples")[2]) == point["seconds"]
        for point in curve["points"]
    )


def test_curves_leave_out_variants_unless_asked(ask):
    def curves(options):
        return answer(ask(f"curves --json {options}"))["curves"]

    assert not any({"layout", "memory", "passes", "wait"} & curve.keys() for curve in curves(""))
    assert "managed/copy" in {curve["strategy"] for curve in curves("--term allocate")}
    assert {curve["layout"] for curve in curves("--layout pieces")} == {"pieces"}
    assert {curve["memory"] for curve in curves("--memory file")} == {"file"}
    both = curves("--strategy pageable/packed,pinned/copy --direction d2h")
    assert {curve["strategy"] for curve in both} == {"pageable/packed", "pinned/copy"}
    assert "no series" in refused(ask("curves --strategy svm/map"), 2)
    text = succeeded(ask("curves --device opencl:0"))
    assert all(words in text for words in ("Overlap", "CL_MEM_USE_HOST_PTR", "Unavailable on opencl:0"))


def test_csv_holds_every_point_of_the_profile(ask, profile):
    rows = list(csv.DictReader(io.StringIO(ask("curves --all --csv").stdout)))
    series = json.loads(profile.read_text())["profiles"][0]["series"]
    expected = sorted((each["strategy"], point[0], point[1]) for each in series for point in each["points"])
    assert sorted((row["strategy"], int(row["bytes"]), float(row["seconds"])) for row in rows) == expected


HOSTILE = '=cmd|"x",\x1b[2J\x1b]0;title\x07\r\nforged\u202e\x9b'


@pytest.mark.parametrize(
    "command",
    [
        *("plan 1MB --explain", "crossovers", "diagnose 1MB --took 1s", "curves", "curves --csv", "devices"),
        *("status", "wait", "devices --json", "export", "plan 1MB --device cuda:9", "verify --against FILE"),
    ],
)
def test_hostile_names_stay_text(profile, command):
    export = json.loads(profile.read_text())
    for each in export["profiles"]:
        each["device"]["name"] = each["device"]["fingerprint"]["driver"] = each["disturbance"] = HOSTILE
        each["unavailable"] = [{"strategy": "pageable/zero_copy", "reason": HOSTILE, "failed": True}]
    profile.write_text(json.dumps(export))
    _, written = on_terminal(*command.replace("FILE", str(profile)).split(), "--profile", profile)
    assert "forged" in written
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]|^forged", written, re.MULTILINE)
    if "--csv" in command:
        rows = list(csv.DictReader(io.StringIO(written)))
        assert all(
            row["device_name"].startswith('\'=cmd|"x",') and row["term"].isidentifier() for row in rows
        )


def test_two_profiles_are_compared(ask, profile, tmp_path):
    assert "agrees for 100%" in succeeded(ask(f"verify --cases 40 --against {profile}"))
    export = json.loads(profile.read_text())
    for series in export["profiles"][0]["series"]:
        if series["strategy"] == "pageable/staged":
            for point in series["points"]:
                point[1:5] = [time * 20 for time in point[1:5]]
    other = tmp_path / "other.json"
    other.write_text(json.dumps(export))
    text = succeeded(ask(f"verify --cases 40 --against {other}"))
    assert "agrees for 100%" not in text
    assert "pageable/staged here" in text


def test_the_recorded_gpu_is_told_to_stage(copyplan):
    for device in ("cuda:0", "opencl:0"):
        assert "stage it" in succeeded(copyplan("plan", "15MB", "--device", device, "--profile", RECORDED))


def test_the_output_in_the_docs_is_current(tmp_path):
    def check(*pages):
        command = [sys.executable, ROOT / "scripts" / "refresh_docs.py", "--check", *pages]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    result = check()
    assert result.returncode == 0, result.stdout + result.stderr
    page = tmp_path / "page.md"
    page.write_text("<!-- from the recorded profile -->\n```console\n$ copyplan plan 1MB\nold\n```\n")
    assert "out of date" in check(page).stdout


def rewrite(profile, change):
    export = json.loads(profile.read_text())
    for each in export["profiles"]:
        each["series"] = [series for series in map(change, each["series"]) if series and series["points"]]
    profile.write_text(json.dumps(export))


@pytest.mark.parametrize("command", ["plan 1MB", "crossovers", "diagnose 1MB --took 1ms"])
def test_a_missing_curve_asks_for_a_probe(ask, profile, command):
    assert "re-probe" not in succeeded(ask(command))
    rewrite(profile, lambda series: None if series["strategy"] == "registered/copy" else series)
    assert "lacks curves for registered/copy" in succeeded(ask(command))
    assert any("re-probe" in note for note in answer(ask(command + " --json"))["notes"])


@pytest.mark.parametrize("command", ["plan 15MB", "crossovers"])
def test_a_probe_that_ran_out_of_time_is_not_trusted(ask, profile, command):
    rewrite(profile, lambda series: {**series, "points": [p for p in series["points"] if p[0] <= 65536]})
    assert "The probe got no further than" in succeeded(ask(command))


def test_the_next_best_is_never_skipped(copyplan):
    for size, reuse in itertools.product(["1KB", "1MB", "1GB"], [1, 30, 100, 1000]):
        command = ("plan", size, "--reuse", reuse, "--profile", RECORDED)
        text = succeeded(copyplan(*command))
        if "Next best" in text:
            second = answer(copyplan(*command, "--json"))["alternatives"][0]
            labels = re.findall("As good, with the library:|Next best:", text)
            assert second["seconds"] in [time_after(label + " [^,]*,", text) for label in labels]


@pytest.mark.parametrize("command", ["plan 64 --memory any", "plan 16GiB --memory any --reuse 1000"])
def test_pinning_is_also_priced_as_the_vendor_does_it(ask, profile, command):
    text = succeeded(ask(command))
    rewrite(profile, lambda series: None if series.get("allocator") == "huge_pages" else series)
    vendors = candidate(answer(ask(command + " --json")), "pinned/copy")
    assert (
        time_after(r"cudaMemcpy on pinned memory, \S+ \S+", text.replace("(", "")) == vendors["setup_seconds"]
    )


def test_rows_that_fill_their_pitch_are_no_crossover(ask):
    assert "At 16 MiB the rows fill their pitch" in succeeded(ask("crossovers --rows 1024 --pitch 16KiB"))
    assert "until the rows fill their pitch" in succeeded(ask("plan 15MiB --rows 1024 --pitch 16KiB"))
    assert "one contiguous copy" in succeeded(ask("crossovers --rows 1024"))


def test_the_link_is_blamed_only_for_what_it_could_explain(ask):
    def causes(options):
        expected = answer(ask(f"diagnose {options} --took 1s --json"))["expected_seconds"]
        return {
            each["id"] for each in answer(ask(f"diagnose {options} --took {5 * expected}s --json"))["causes"]
        }

    assert "degraded_link" in causes("256MB --memory pinned")
    assert causes("256KB --pieces 1000") == {"contention", "host_work"}


def test_a_time_well_below_the_plain_call_is_not_called_expected(ask):
    took = answer(ask("plan 256MB --memory pinned --json"))["best"]["seconds"]
    diagnosis = answer(ask(f"diagnose 256MB --took {took}s --json"))
    assert diagnosis["verdict"] == "as_expected"
    assert diagnosis["summary"].startswith("Fast, yet possible")


def test_copies_between_devices_are_not_taken_for_a_slip(ask):
    assert "only copies between host and device" in refused(ask("plan 1MB --direction d2d"), 2)


def test_a_copy_beside_a_kernel_is_told_to_take_a_stream(ask):
    assert "copy it with cudaMemcpy." in succeeded(ask("plan 64MB --memory pinned"))
    assert "copy it with cudaMemcpyAsync." in succeeded(ask("plan 64MB --memory pinned --compute 5ms"))
    assert re.search(r"of which \S+( \S+)? is hidden", succeeded(ask("plan 64MB --reuse 100 --compute 5ms")))


def test_a_device_without_overlap_is_not_said_to_keep_it(ask, profile):
    export = json.loads(profile.read_text())
    for overlap in export["profiles"][1]["readings"]["overlaps"]:
        overlap["together_seconds"] = overlap["copy_alone_seconds"] + overlap["partner_alone_seconds"]
    profile.write_text(json.dumps(export))
    text = succeeded(ask("plan 64MB --memory pinned --compute 5ms --device opencl:0"))
    assert "CL_QUEUE_PROFILING_ENABLE has no overlap either" in text
    assert "keeps the overlap" not in text
