"""From a new database to refined profiles: the order, borrowing, and making way for jobs."""

import json
import re

import pytest
from cli_support import answer, succeeded
from harness import BIN, alive, eventually, refusal

LOOK_OFTEN = "probe: {busy_interval: 50ms}"
SIMULATED_CUDA = BIN.parent / "simulated_cuda"


def gpus(*serials, **traits):
    """With few series, so that they are quick to store."""
    return [{"serial": serial, "series": 40, **traits} for serial in serials]


def steps(daemon):
    """Such as ("cuda:0", "quick"), in the order of the log."""
    found = re.findall(
        r"(\w+:\d): (?:probing, at (\w+) effort|starts from the profile of (\S+),)", daemon.log
    )
    return [(device, effort or lender) for device, effort, lender in found]


def summaries(daemon):
    return [(each["profile"]["effort"], each["profile"]["basis"]) for each in daemon.status()["devices"]]


@pytest.fixture
def borrowing(serve, host):
    """A daemon whose cuda:1 has borrowed from cuda:0, and whose refining does not get far."""
    host.set({"serial": 1, "hold": "normal"}, {"serial": 2, "speed": 0.95})
    daemon = serve(wait=False)
    daemon.call("Wait", timeout=60)
    return daemon


def test_every_gpu_answers_before_any_is_refined_and_cuda_comes_first(serve, host):
    cpu, opencl = gpus(20, like="cpu"), gpus(11, 12, like="opencl")
    host.set(*cpu, *opencl, *gpus(1, hold="normal"), *gpus(*range(2, 9)))
    daemon = serve(wait=False)
    daemon.call("Wait", timeout=120)
    first = [("cuda:0", "quick"), *[(f"cuda:{i}", "cuda:0") for i in range(1, 8)]]
    first += [("opencl:1", "quick"), ("opencl:2", "opencl:1"), ("opencl:0", "quick")]
    eventually(lambda: steps(daemon) == [*first, ("cuda:0", "normal")])
    assert summaries(daemon)[3:] == [("quick", "measured"), *[("quick", "borrowed")] * 7]

    host.set(*cpu, *opencl, *gpus(*range(1, 9)))
    assert summaries(daemon.settle()) == [("normal", "measured")] * 11
    assert daemon.status()["counters"]["failed_probes"] == 0


@pytest.mark.parametrize(
    "verb",
    [
        "status",
        "wait",
        "plan 15MB",
        "crossovers",
        "diagnose 15MB --took 1s",
        "doctor --no-measure",
        "report --no-measure -o -",
    ],
)
def test_a_borrowed_profile_is_labelled_in_every_answer(borrowing, copyplan, verb):
    device = [] if verb in ("status", "wait") else ["--device", "cuda:1"]
    assert (
        "borrowed from cuda:0"
        in succeeded(copyplan(*verb.split(), *device, "--socket", borrowing.socket)).lower()
    )


def test_the_label_and_the_devices_own_readings_outlast_an_export_and_a_restart(
    borrowing, copyplan, tmp_path
):
    exported = copyplan("export", "--socket", borrowing.socket)
    lender, borrower = answer(exported)["profiles"]
    assert (lender.get("borrowed_from"), borrower["borrowed_from"]) == (None, "cuda:0")
    assert borrower["series"] == lender["series"]
    assert borrower["readings"]["upload_seconds"] == pytest.approx(
        lender["readings"]["upload_seconds"] / 0.95, rel=0.01
    )
    assert borrower["device"]["uuid"].endswith("2")
    (tmp_path / "node.json").write_text(exported.stdout)
    borrowing.stop()
    borrowing.start()
    for source in (
        ("--profile", tmp_path / "node.json"),
        ("--socket", borrowing.socket),
        ("--db", borrowing.db),
    ):
        plan = answer(copyplan("plan", "15MB", "--device", "cuda:1", "--json", *source))
        assert plan["basis"] == "borrowed"
        assert "borrowed from cuda:0" in json.dumps(plan["notes"])
        assert "Borrowed from cuda:0" in copyplan("curves", "--device", "cuda:1", *source).stdout
    metrics = copyplan("metrics", "--socket", borrowing.socket).stdout
    assert re.search(r'^copyplan_profile_imported\{.*"cuda:1".* 1$', metrics, re.MULTILINE)
    assert re.search(r'^copyplan_bandwidth_bytes_per_second\{.*"cuda:1"', metrics, re.MULTILINE)


@pytest.mark.parametrize(
    ("other", "config"),
    [
        ({"speed": 0.8}, ""),
        ({"speed": 1.2}, ""),
        ({"name": "Another model"}, ""),
        ({"link": "PCIe 5 x8"}, ""),
        ({}, "devices: [{match: 'cuda:0', max_threads: 2}]"),
        ({}, "probe: {borrow: false}"),
    ],
)
def test_a_device_that_differs_gets_a_probe_of_its_own(serve, host, other, config):
    host.set(*gpus(1), *gpus(2, **other))
    assert steps(serve(config))[:2] == [("cuda:0", "quick"), ("cuda:1", "quick")]


def test_a_slow_first_card_does_not_keep_the_rest_from_borrowing(serve, host):
    host.set(*gpus(1, speed=0.3), *gpus(2, 3))
    assert steps(serve())[:3] == [("cuda:0", "quick"), ("cuda:1", "quick"), ("cuda:2", "cuda:1")]


def test_a_disturbed_profile_is_not_lent(serve, host):
    host.set(*gpus(1, disturbance="a busy host"), *gpus(2))
    assert steps(serve())[:2] == [("cuda:0", "quick"), ("cuda:1", "quick")]


def test_at_quick_effort_only_borrowed_profiles_are_replaced(serve, host):
    host.set(*gpus(1, 2))
    daemon = serve("probe: {effort: quick}")
    assert steps(daemon) == [("cuda:0", "quick"), ("cuda:1", "cuda:0"), ("cuda:1", "quick")]
    assert summaries(daemon) == [("quick", "measured")] * 2


def test_refining_waits_for_the_whole_node_and_goes_on_after_a_restart(serve, host):
    host.set(*gpus(1), *gpus(2, busy=True))
    daemon = serve(LOOK_OFTEN)
    assert daemon.device()["state"] == "deferred"
    assert "cuda:1 is busy" in daemon.device()["reason"]
    assert steps(daemon) == [("cuda:0", "quick")]
    daemon.stop()
    host.set(*gpus(1, 2))
    assert summaries(daemon.start().settle()) == [("normal", "measured")] * 2


@pytest.mark.parametrize("job", [{"busy": True}, {"unlisted_mib": 20_000}])
def test_a_probe_makes_way_for_a_job_and_is_made_later(serve, host, job):
    host.set(*gpus(1, hold=True))
    daemon = serve(LOOK_OFTEN, wait=False)
    (worker,) = eventually(lambda: host.pids("probe"))
    host.set(*gpus(1, hold=True, **job))
    eventually(lambda: daemon.device()["state"] == "deferred")
    assert not alive(worker)
    eventually(lambda: "a job has started on cuda:0" in daemon.log)
    assert (daemon.device()["failures"], daemon.status()["counters"]["failed_probes"]) == (0, 0)
    host.set(*gpus(1))
    daemon.call("Wait", timeout=30)


def test_refining_makes_way_for_a_job_on_any_gpu(borrowing, host):
    worker = eventually(lambda: host.pids("probe")[1:])[0]
    host.set({"serial": 1, "hold": "normal"}, {"serial": 2, "busy": True})
    eventually(lambda: "a job has started on cuda:1" in borrowing.device()["reason"])
    assert not alive(worker)
    assert [each["state"] for each in borrowing.status()["devices"]] == ["deferred"] * 2
    assert borrowing.call("Plan", bytes=1000)["basis"] == "measured"


def test_an_ordered_probe_makes_way_too(serve, host):
    host.set(*gpus(1))
    daemon = serve()
    host.set(*gpus(1, hold=True))
    with daemon.connect() as admin:
        admin.send("Probe")
        eventually(lambda: daemon.device()["progress"] == 0.5)
        host.set(*gpus(1, hold=True, busy=True))
        error = admin.receive()["parameters"]["outcomes"][0]["error"]
    assert "a job has started" in error and "--force" in error
    assert daemon.device()["state"] == "ready"


def test_a_gpu_in_exclusive_process_mode_is_measured_only_on_an_order(serve, host):
    host.set(*gpus(1, exclusive=True))
    daemon = serve(LOOK_OFTEN)
    assert daemon.call("Wait", timeout=30)["status"]["devices"][0]["state"] == "unprobed"
    assert "exclusive-process mode" in refusal(daemon, "Plan", bytes=1).message
    assert host.count("probe") == 0
    assert "error" not in daemon.call("Probe")["outcomes"][0]
    assert daemon.restart().device()["state"] == "ready"
    assert (host.count("probe"), host.count("spot_check")) == (1, 0)


@pytest.mark.skipif(not SIMULATED_CUDA.exists(), reason="needs the simulated CUDA driver")
def test_cuda_is_found_once_it_can_start(start_daemon, short_dir):
    booting = short_dir / "booting"
    booting.touch()
    worker = short_dir / "worker"
    worker.write_text(
        f"#!/bin/sh\n[ ! -e {booting} ] || export COPYPLAN_SIMULATED_INIT_FAILURES=1000\n"
        f"exec '{BIN}/copyplan-worker' --job\n"
    )
    worker.chmod(0o755)
    (short_dir / "vendors").mkdir()
    environment = {
        "COPYPLAN_WORKER": str(worker),
        "LD_LIBRARY_PATH": str(SIMULATED_CUDA),
        "OCL_ICD_VENDORS": str(short_dir / "vendors"),
    }
    daemon = start_daemon(config="probe: {when: never}", env=environment).settle()
    assert "CUDA_ERROR_SYSTEM_NOT_READY" in daemon.status()["problems"][0]
    assert daemon.status()["devices"] == []
    booting.unlink()
    assert eventually(lambda: daemon.status()["devices"])[0]["device"]["label"] == "cuda:0"
    assert not any("cannot start" in problem for problem in daemon.status()["problems"])


def test_a_gpu_whose_jobs_cannot_be_seen_gets_no_long_probe_unasked(serve, host):
    host.set({"serial": 1, "like": "opencl", "unknowable": True})
    daemon = serve()
    assert steps(daemon.restart()) == [("opencl:0", "quick")]
    assert (daemon.device()["state"], summaries(daemon)) == ("ready", [("quick", "measured")])
    assert "`copyplan probe` measures it fully" in daemon.device()["reason"]
    daemon.call("Probe")
    assert summaries(daemon) == [("normal", "measured")]
