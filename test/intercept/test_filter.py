"""Under the system-call filter of a hardened service, on whichever libcuda.so.1 the loader finds."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from preloading import BUILD, ROOT, run, run_counted

FILTERED = [sys.executable, Path(__file__).with_name("system_service.py")]
DOWNLOADS = [BUILD / "bin/random_cuda", "0", "4", "memory"]

pytestmark = pytest.mark.skipif(
    not (shutil.which("systemd-analyze") or os.environ.get("SYSTEM_SERVICE_CALLS")), reason="needs systemd"
)


def test_the_filter_kills():
    mincore = "import ctypes; ctypes.CDLL(None).mincore(0, 0, 0)"
    assert (
        run(
            ["sh", "-c", '"$@" 2>/dev/null; echo $?', "sh", *FILTERED, sys.executable, "-c", mincore]
        ).split()[-1]
        == "159"
    )


def test_run_reroutes_as_much(tmp_path):
    output, counts = run_counted([*FILTERED, *DOWNLOADS], tmp_path, COPYPLAN_RUN_FORCE=1)
    assert (output, counts["down"]) == (run(DOWNLOADS), output.count("arrived"))


def test_trace_still_sees_untouched_pages(tmp_path):
    def untouched(*prefix):
        trace = [
            BUILD / "bin/copyplan",
            "trace",
            "--profile",
            ROOT / "test/profiles/nvidia.json",
            "-o",
            tmp_path / "t",
        ]
        run(["sh", "-c", '"$@" 2>/dev/null', "sh", *trace, "--", *prefix, *DOWNLOADS])
        groups = json.loads((tmp_path / "t").read_text())["groups"]
        return sum(group["untouched"]["calls"] for group in groups if "untouched" in group)

    assert untouched(*FILTERED) == untouched() > 0


@pytest.mark.parametrize("case", ["*fill untouched memory*", "*file*"])
def test_the_library_works(case):
    output = run(
        ["env", "-C", ROOT / "test", *FILTERED, BUILD / "bin/test_client", "-ts=cuda", f"-tc={case}"]
    )
    assert "Status: SUCCESS" in output
    assert "assertions: 0 " not in " ".join(output.split())


def test_a_probe_works(tmp_path):
    probe = [
        BUILD / "bin/copyplan",
        "--db",
        tmp_path / "db",
        "probe",
        "--device",
        "cuda:0",
        "--effort",
        "quick",
    ]
    run(["sh", "-c", '"$@" 2>&1', "sh", *FILTERED, *probe, "--force"])
    export = json.loads(
        run([BUILD / "bin/copyplan", "--db", tmp_path / "db", "export", "--device", "cuda:0"])
    )
    assert any(series.get("memory") == "fresh" for series in export["profiles"][0]["series"])
