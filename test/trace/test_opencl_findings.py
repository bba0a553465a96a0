"""Mistakes that people make in OpenCL, diagnosed by `trace` alone on the first device: PoCL, or a GPU."""

import json
import os
import sys

import pyopencl as cl
from diagnosing import HERE, copyplan, diagnose, is_at_mark

DEVICE = next(device for platform in cl.get_platforms() for device in platform.get_devices())


def test_a_first_trace_probes_for_its_prices(tmp_path):
    database = os.environ.get("COPYPLAN_DB") or tmp_path / "copyplan.db"
    done = copyplan("trace", "--json", "--db", database, "--", sys.executable, HERE / "programs/slow_read.py")
    assert json.loads(done.stderr[done.stderr.index('{"schema"') :])["provenance"].startswith("Priced from")


def test_a_read_that_waits_for_the_model_is_not_the_copy():
    wait = diagnose(["slow_read.py"]).top("queued_work")
    assert (wait["calls"], wait["bytes"], wait["saving_seconds"]) == (1, 1_700_000, 0)
    assert wait["via"] == "pyopencl.enqueue_copy"
    assert "the copy itself takes" in wait["what"]
    assert "`queue.finish()`" in wait["fix"]
    assert "A first run also compiles" in wait["fix"]


def test_buffers_made_as_copies_of_host_memory():
    finding = diagnose(["host_backed_buffers.py", "COPY_HOST_PTR"]).top("implicit_transfer")
    assert (finding["direction"], finding["calls"]) == ("h2d", 12)
    assert "`mem_flags.READ_WRITE` alone" in finding["fix"]


def test_four_downloads_where_one_was_asked_for():
    diagnosis = diagnose(["host_backed_buffers.py", "USE_HOST_PTR"])
    unasked = [finding for finding in diagnosis.findings if finding["cause"] == "implicit_transfer"]
    if DEVICE.host_unified_memory:
        assert unasked == []
        assert diagnosis.report["totals"]["d2h"]["calls"] == 4
    else:
        diagnosis.top("implicit_transfer")
        assert {finding["direction"]: finding["calls"] for finding in unasked} == {"h2d": 12, "d2h": 12}
        assert all(map(is_at_mark, unasked))
        assert diagnosis.report["totals"]["d2h"]["calls"] == 16


def test_plain_buffers_are_healthy():
    assert diagnose(["host_backed_buffers.py", "twin"]).report["verdict"] == "healthy"
