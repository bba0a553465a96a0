"""The daemon has all GPUs copy at once, and keeps out of the way of jobs while it does."""

from cli_support import answer
from harness import alive, eventually

SHARING = {"serial": 1, "keeps": 0.5}


def says_shared(daemon):
    plan = daemon.call("Plan", bytes=10**9, memory="pinned", device="cuda:0")
    return any("The link is shared" in note for note in plan["notes"])


def test_it_is_measured_once_unasked_and_outlasts_a_restart(serve, host, copyplan):
    host.set(SHARING, {"serial": 2})
    daemon = serve()
    assert says_shared(daemon)
    assert says_shared(daemon.restart())
    assert host.count("at_once") == 1
    export = answer(copyplan("export", "--socket", daemon.socket))
    assert all("shared" in profile["readings"] for profile in export["profiles"])


def test_a_probe_of_all_devices_includes_it(serve, host, copyplan):
    host.set(SHARING, {"serial": 2})
    daemon = serve("probe: {when: never}")
    assert host.count("at_once") == 0
    assert copyplan("probe", "--socket", daemon.socket).returncode == 0
    assert says_shared(daemon)


def test_it_yields_to_a_job_on_any_gpu_and_is_made_up_for(serve, host):
    host.set(SHARING | {"hold": "at_once"}, {"serial": 2})
    daemon = serve("probe: {busy_interval: 100ms}", wait=False)
    (worker,) = eventually(lambda: host.pids("at_once"))
    host.set(SHARING | {"hold": "at_once"}, {"serial": 2, "busy": True})
    eventually(lambda: not alive(worker))
    eventually(lambda: {device["state"] for device in daemon.status()["devices"]} == {"ready"})
    assert (says_shared(daemon), host.count("at_once")) == (False, 1)
    host.set(SHARING, {"serial": 2})
    eventually(lambda: says_shared(daemon))


def test_a_gpu_in_exclusive_mode_is_left_alone(serve, host, copyplan):
    host.set(SHARING, {"serial": 2, "exclusive": True})
    daemon = serve()
    assert copyplan("probe", "--device", "cuda:1", "--socket", daemon.socket).returncode == 0
    daemon.settle()
    assert host.count("at_once") == 0


def test_its_failure_is_logged_and_fails_no_device(serve, host):
    host.set(SHARING, {"serial": 2}, fault_at_once="error")
    daemon = serve()
    assert [device["state"] for device in daemon.status()["devices"]] == ["ready", "ready"]
    assert "not measured all at once: the driver said no" in daemon.log
    assert host.count("at_once") == 1
