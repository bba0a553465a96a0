"""Mistakes that people make in OpenCL, diagnosed by `trace` alone on the first device: PoCL, or a GPU."""

import os

import pyopencl as cl
import pytest
from diagnosing import diagnose, is_at_mark

DEVICE = next(device for platform in cl.get_platforms() for device in platform.get_devices())


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Unless the caller names a database, the first trace has to probe."""
    return ["--db", os.environ.get("COPYPLAN_DB") or tmp_path_factory.mktemp("state") / "copyplan.db"]


def test_a_read_that_waits_for_the_model_is_not_the_copy(source):
    diagnosis = diagnose(source, "slow_read.py")
    _launching, reading = diagnosis.printed
    wait = diagnosis.top("queued_work")
    assert (wait["calls"], wait["bytes"], wait["saving_seconds"]) == (1, 1_700_000, 0)
    assert 0.8 * reading < wait["seconds"] < reading
    assert "the copy itself takes" in wait["what"]
    assert "`queue.finish()`" in wait["fix"]
    assert "A first run also compiles" in wait["fix"]
    assert diagnosis.report["provenance"].startswith("Priced from")


def test_buffers_made_as_copies_of_host_memory(source):
    finding = diagnose(source, "host_backed_buffers.py", "COPY_HOST_PTR").top("implicit_transfer")
    assert (finding["direction"], finding["calls"]) == ("h2d", 12)
    assert "`mem_flags.READ_WRITE` alone" in finding["fix"]


def test_four_downloads_where_one_was_asked_for(source):
    diagnosis = diagnose(source, "host_backed_buffers.py", "USE_HOST_PTR")
    unasked = [finding for finding in diagnosis.findings if finding["cause"] == "implicit_transfer"]
    if DEVICE.host_unified_memory:
        assert unasked == []
        assert diagnosis.report["totals"]["d2h"]["calls"] == 4
    else:
        diagnosis.top("implicit_transfer")
        assert {finding["direction"]: finding["calls"] for finding in unasked} == {"h2d": 12, "d2h": 12}
        assert all(map(is_at_mark, unasked))
        assert diagnosis.report["totals"]["d2h"]["calls"] == 16


def test_plain_buffers_are_healthy(source):
    diagnose(source, "host_backed_buffers.py", "twin").assert_healthy()
