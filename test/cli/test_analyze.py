"""`copyplan analyze` on a recording: its text, its JSON, and where its prices come from."""

import gzip
import json
import re

import pytest
from cli_support import RECORDED, answer, refused, succeeded
from harness import ROOT

RECORDING = ROOT / "test/trace/version1.trace"


@pytest.fixture
def analyze(copyplan, tmp_path):
    """analyze(*options, change=…) runs on the stored recording, after `change` has edited its JSON."""

    def run(*options, change=lambda recording: None, **more):
        recording = json.loads(RECORDING.read_text())
        change(recording)
        path = tmp_path / "job.trace"
        path.write_text(json.dumps(recording))
        return copyplan("analyze", path, *options, **more)

    return run


def test_the_json_has_totals_and_findings_largest_first(analyze):
    report = answer(analyze("--profile", RECORDED, "--json"))
    assert (report["schema"], report["wall_seconds"]) == (1, 12.5)
    assert report["totals"]["d2h"] == {"calls": 129, "bytes": (8 << 30) + 4, "seconds": 4.00001}
    findings = report["findings"]
    assert [(finding["cause"], finding["where"], finding["fixed_by_run"]) for finding in findings] == [
        ("page_faults", "serve.py:88 (unload)", True),
        ("not_pinned", "serve.py:41 (load)", True),
        ("round_trip", "serve.py:88 (unload)", False),
        ("pinned_each_time", "codec.c:17 (decode)", False),
        ("duplicate", "serve.py:41 (load)", False),
        ("queued_work", "serve.py:60 (answer)", False),
    ]
    savings = [finding["saving_seconds"] for finding in findings]
    assert savings == sorted(savings, reverse=True)
    assert (findings[-1]["seconds"], savings[-1]) == (2.875, 0)
    assert sum(savings[:2]) < report["recoverable_seconds"] < 5.5


def test_the_text_gives_each_place_its_cause_and_its_fix(analyze):
    text = succeeded(analyze("--profile", RECORDED))
    assert text.startswith("python serve.py ran 12.5 s, and spent 5.5 s in copies. `copyplan run` would save")
    assert "serve.py:88 (unload) 8.05 GB down into new memory at 2.15 GB/s; this link does" in text
    assert re.search(
        r"\(tensor\)`. Pinning holds 64 MiB of RAM, and takes \S+ ms once. Or use `copyplan run`", text
    )
    assert text.count("serve.py:88") == 1
    assert "Not the copy: serve.py:60 (answer) waits 2.88 s in a download of 4 B" in text
    assert "another GPU (Made-up GPU). The prices are this profile's: cuda:0 (NVIDIA H200)." in text


def test_a_fix_is_only_left_out_directly_below_itself(analyze):
    def more_sites(recording):
        up, down = recording["groups"][:2]
        for group in (up, down):
            group.pop("duplicate", None)
            group.pop("round_trip", None)
        recording["sites"] = [recording["sites"][0] | {"line": line} for line in range(5)]
        recording.update(groups=[up, down, down | {"site": 2}, up | {"site": 3}], timeline=[])
        shorter = {"seconds": 1, "calls": 128, "bytes": 8 << 30}
        recording["groups"].append(down | shorter | {"site": 4, "untouched": shorter, "reroutable": shorter})

    text = succeeded(analyze("--profile", RECORDED, change=more_sites))
    fixes = re.findall("Reuse the destination|Use pinned memory|Fix it as above", text)
    assert [fix.split()[0] for fix in fixes] == ["Reuse", "Fix", "Use", "Fix", "Reuse"]


def test_a_healthy_program_is_told_so_in_two_lines(analyze):
    def pin_the_uploads(recording):
        device = json.loads(RECORDED.read_text())["profiles"][0]["device"]
        uploads = {"site": 0, "device": 0, "operation": "upload", "memory": "pinned", "shape": "block"}
        uploads.update(calls=128, bytes=8 << 30, seconds=0.16)
        recording.update(groups=[uploads], timeline=[], notes=[], devices=[device])

    assert analyze("--profile", RECORDED, change=pin_the_uploads).stdout.splitlines() == [
        "python serve.py ran 12.5 s, and spent 160 ms in copies.",
        "They are healthy: 8 GiB up (128 calls, 160 ms), nothing down.",
    ]


def test_without_a_gpu_there_are_causes_and_no_prices(analyze):
    report = answer(analyze("--json", env={"CUDA_VISIBLE_DEVICES": "", "OCL_ICD_VENDORS": "/nonexistent"}))
    assert report["recoverable_seconds"] is None
    assert report["totals"]["h2d"]["calls"] == 178
    savings = {finding["cause"]: finding["saving_seconds"] for finding in report["findings"]}
    assert (savings["page_faults"], savings["not_pinned"]) == (None, None)
    assert any("no profile" in note for note in report["notes"])


def test_names_stay_text(analyze):
    def rename(recording):
        recording["title"] = "job\x1b[2J"
        for site in recording["sites"]:
            site["function"] = "größe\x1b]0;x\x07\n" + "x" * 40

    result = analyze("--profile", RECORDED, change=rename)
    assert "größe" in succeeded(result)
    assert not {"\x1b", "\x07"} & set(result.stdout)


def test_a_recording_reads_the_same_as_an_editor_or_gzip_leaves_it(copyplan, tmp_path):
    clean = succeeded(copyplan("analyze", RECORDING, "--profile", RECORDED))
    document = json.loads(RECORDING.read_text())
    for variant in (
        gzip.compress(RECORDING.read_bytes()),
        json.dumps(document, indent=4).replace("\n", "\r\n").encode("utf-8-sig"),
    ):
        (tmp_path / "variant").write_bytes(variant)
        assert succeeded(copyplan("analyze", tmp_path / "variant", "--profile", RECORDED)) == clean


def test_a_mistyped_source_is_an_error_and_not_a_report_without_prices(analyze, tmp_path):
    assert "absent.json" in refused(analyze("--profile", tmp_path / "absent.json"), 2)
    assert "cuda:7" in refused(analyze("--profile", RECORDED, "--device", "cuda:7"), 5)
