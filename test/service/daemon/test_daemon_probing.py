"""When the daemon measures, when it holds back, and what it makes of a worker that fails."""

import os
import signal

import pytest
from harness import alive, eventually, refusal

# The daemon then needs one probe for a device, and not a first and a finer one.
QUICK = "probe: {effort: quick}"
RETRY_AT_ONCE = "probe: {retries: 2, retry_interval: 50ms}"


def generation(daemon, index=0):
    return daemon.device(index)["profile"]["generation"]


def test_it_answers_during_a_probe_and_then_swaps_the_profile_whole(serve, host):
    daemon = serve()
    old = daemon.call("GetProfile")
    before = daemon.call("Plan", bytes=1 << 28, memory="pinned")
    host.set({"serial": 1, "hold": True})
    with daemon.connect() as admin:
        admin.send("Probe", {"effort": "thorough"}, more=True)
        assert admin.receive()["continues"]
        eventually(lambda: daemon.device()["progress"] == 0.5)
        assert daemon.device()["state"] == "probing"
        assert daemon.call("Plan", bytes=1 << 28, memory="pinned") == before
        assert daemon.call("GetProfile", known_generation=old["generation"]) == {
            "generation": old["generation"]
        }
        host.set({"serial": 1, "speed": 0.5})
        while (reply := admin.receive()).get("continues"):
            assert reply["parameters"]["progress"]["device"] == "cuda:0"
    assert "error" not in reply["parameters"]["outcomes"][0]
    after = daemon.call("Plan", bytes=1 << 28, memory="pinned")
    assert after["best"]["seconds"] == pytest.approx(2 * before["best"]["seconds"], rel=0.01)
    assert (
        daemon.call("GetProfile", known_generation=old["generation"])["profile"]["profile"]["effort"]
        == "thorough"
    )
    efforts = [entry["effort"] for entry in daemon.call("GetHistory")["history"]]
    assert efforts == ["thorough", "normal", "quick"]


def test_a_restart_answers_before_discovery_ends_and_only_spot_checks(serve, host):
    daemon = serve(QUICK)
    before = generation(daemon)
    daemon.stop()
    host.set({"serial": 1}, hold=True)
    assert daemon.start().call("Plan", bytes=1000)["basis"] == "measured"
    assert daemon.status()["discovering"]
    host.set({"serial": 1})
    assert generation(daemon.settle()) == before
    assert (host.count("probe"), host.count("spot_check")) == (1, 1)


def test_one_probe_runs_at_a_time(serve, host):
    host.set({"serial": 1, "hold": True}, {"serial": 2})
    daemon = serve(QUICK, wait=False)
    eventually(lambda: host.count("probe"))
    with daemon.connect() as admin:
        admin.send("Probe", {"device": "cuda:1"})
        error = refusal(daemon, "Wait", timeout=0.2)
        assert (error.name, "cuda:0" in error.message) == ("NotReady", True)
        assert "queued" in refusal(daemon, "Plan", bytes=1, device="cuda:1").message
        assert host.count("probe") == 1
        host.set({"serial": 1}, {"serial": 2})
        assert "error" not in admin.receive()["parameters"]["outcomes"][0]
    assert daemon.settle().status()["counters"]["probes"] == 2


def test_a_oneway_probe_does_not_hold_up_its_connection(serve, host):
    daemon = serve()
    host.set({"serial": 1, "hold": True})
    with daemon.connect() as admin:
        admin.send("Probe", oneway=True)
        eventually(lambda: admin.call("GetStatus")["status"]["devices"][0]["state"] == "probing")


def test_a_busy_gpu_is_left_alone_until_it_is_free(serve, host):
    host.set({"serial": 1, "busy": True}, {"serial": 2})
    daemon = serve("probe: {busy_interval: 50ms, effort: quick, borrow: no}")
    eventually(lambda: host.count("occupancy", 1) >= 3)
    assert [entry["state"] for entry in daemon.status()["devices"]] == ["deferred", "ready"]
    assert "train.py" in daemon.device()["reason"]
    assert "train.py" in refusal(daemon, "Plan", bytes=1).message
    assert "--force" in daemon.call("Probe", device="cuda:0")["outcomes"][0]["error"]
    assert host.count("probe", 1) == 0
    assert daemon.log.count("not measuring") == 1
    host.set({"serial": 1}, {"serial": 2})
    assert daemon.call("Wait", timeout=30)["status"]["devices"][0]["profile"]["basis"] == "measured"
    assert daemon.settle().device()["state"] == "ready"


def test_a_busy_gpu_gets_no_spot_check_but_an_admin_may_force_a_probe(serve, host):
    daemon = serve()
    host.set({"serial": 1, "busy": True})
    assert daemon.restart().device()["state"] == "deferred"
    assert host.count("spot_check") == 0
    assert "error" not in daemon.call("Probe", force=True)["outcomes"][0]
    assert daemon.device()["state"] == "ready"


def test_a_disturbed_probe_does_not_replace_a_good_profile(serve, host):
    daemon = serve()
    before = generation(daemon)
    host.set({"serial": 1, "disturbance": "a job started", "speed": 0.1})
    assert "a job started" in daemon.call("Probe")["outcomes"][0]["error"]
    assert generation(daemon) == before


def test_a_disturbed_first_probe_serves_until_a_better_one(serve, host):
    host.set({"serial": 1, "disturbance": "a job started"})
    daemon = serve("probe: {retries: 10, retry_interval: 50ms}")
    assert daemon.call("GetProfile")["profile"]["profile"]["disturbance"] == "a job started"
    host.set({"serial": 1})
    eventually(lambda: daemon.device()["state"] == "ready")
    assert not daemon.call("GetProfile")["profile"]["profile"].get("disturbance")


@pytest.mark.parametrize("part", ["driver", "link", "cpu", "kernel"])
def test_a_changed_fingerprint_is_served_as_stale_until_probed(serve, host, part):
    daemon = serve("probe: {rescan_interval: 50ms}")
    host.set({"serial": 1, part: "new-one", "hold": True})
    host.announce_change()
    eventually(lambda: daemon.device()["state"] == "probing")
    assert daemon.call("Plan", bytes=1000)["basis"] == "stale"
    reason = daemon.device()["profile"]["basis_reason"]
    assert part in reason.lower() and "new-one" in reason
    host.set({"serial": 1, part: "new-one"})
    daemon.call("Wait", timeout=30)
    assert daemon.call("Plan", bytes=1000)["basis"] == "measured"


@pytest.mark.parametrize(("speed", "probes"), [(0.9, 1), (0.5, 2), (2, 2)])
def test_drift_at_startup_brings_a_probe(serve, host, speed, probes):
    daemon = serve(QUICK)
    host.set({"serial": 1, "speed": speed})
    assert daemon.restart().device()["profile"]["basis"] == "measured"
    assert host.count("probe") == probes
    assert ("drifted" in daemon.log) == (probes == 2)


def test_drift_is_remembered_when_the_probe_fails(serve, host):
    daemon = serve()
    host.set({"serial": 1, "speed": 0.5, "fault": "error"})
    daemon.restart()
    daemon.config.write_text("probe: {when: never}")
    assert "drifted" in daemon.restart().device()["profile"]["basis_reason"]


def test_a_profile_past_the_maximum_age_is_probed_again(serve, host):
    daemon = serve("probe: {max_age: 1s, effort: quick, rescan_interval: 50ms}", wait=False)
    eventually(lambda: host.count("probe") >= 2)
    eventually(lambda: "older than the maximum age" in daemon.log)


def test_when_to_probe(serve, host):
    daemon = serve("probe: {when: never}")
    assert daemon.call("Wait")["status"]["devices"][0]["state"] == "unprobed"
    assert refusal(daemon, "Plan", bytes=1).name == "NotReady"
    daemon.config.write_text("probe: {when: always, effort: quick}")
    daemon.restart().restart()
    assert (host.count("probe"), host.count("spot_check")) == (2, 0)


def test_devices_come_go_and_are_renumbered(serve, host):
    def seconds(device):
        return daemon.call("Plan", bytes=1 << 28, memory="pinned", device=device)["best"]["seconds"]

    def change_to(*devices):
        host.set(*devices)
        host.announce_change()
        eventually(lambda: len(daemon.status()["devices"]) == len(devices))
        daemon.settle()

    fast, slow = {"serial": 1}, {"serial": 2, "speed": 0.25}
    daemon = serve("probe: {rescan_interval: 50ms, effort: quick}")
    change_to(fast, slow)
    times = seconds("cuda:0"), seconds("cuda:1")
    assert times[1] > 3 * times[0]
    change_to(slow)
    assert seconds("cuda:0") == times[1]
    assert refusal(daemon, "Plan", bytes=1, device="cuda:1").name == "NoSuchDevice"
    change_to(slow, fast)
    assert seconds("cuda:1") == times[0]
    assert host.count("probe") == 2


@pytest.mark.parametrize(
    ("fault", "words"),
    [("crash", "Segmentation fault"), ("exit", "status 7"), ("error", "the driver said no")],
)
def test_a_failing_worker_fails_only_its_device_with_bounded_retries(serve, host, fault, words):
    host.set({"serial": 1, "fault": fault}, {"serial": 2, "fault": "chatter"})
    daemon = serve(RETRY_AT_ONCE)
    eventually(lambda: daemon.device()["failures"] == 3)
    failed, sound = daemon.call("Wait")["status"]["devices"]
    assert (failed["state"], sound["state"]) == ("failed", "ready")
    assert words in failed["reason"] and "`copyplan probe` tries again" in failed["reason"]
    assert words in refusal(daemon, "Plan", bytes=1).message
    assert host.count("probe", 1) == 3
    assert "\x1b" not in daemon.log and "\n<0>" not in daemon.log


def test_a_hung_worker_is_killed_with_its_children(serve, host):
    host.set({"serial": 1, "fault": "hang"})
    daemon = serve("probe: {deadline: 10s, retries: 0}")
    assert "hung" in daemon.device()["reason"]
    eventually(lambda: not any(map(alive, host.pids("probe") + host.pids("helper"))))


def test_a_killed_worker_is_tried_again(serve, host):
    host.set({"serial": 1, "hold": True})
    daemon = serve(RETRY_AT_ONCE, wait=False)
    os.kill(eventually(lambda: host.pids("probe"))[0], signal.SIGKILL)
    host.set({"serial": 1})
    eventually(lambda: daemon.device()["state"] == "ready")
    assert "signal 9" in daemon.log


@pytest.mark.parametrize(("how", "code"), [(signal.SIGTERM, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_daemon_that_ends_during_a_probe_leaves_no_orphan(serve, host, how, code):
    host.set({"serial": 1, "fault": "hang"})
    daemon = serve(wait=False)
    workers = eventually(lambda: host.pids("helper")) + host.pids("probe")
    assert not any("copyplan.db" in os.path.realpath(fd.path) for fd in os.scandir(f"/proc/{workers[1]}/fd"))
    os.kill(workers[1], signal.SIGSTOP)
    daemon.process.send_signal(how)
    assert daemon.process.wait(30) == code
    assert daemon.socket.exists() == (how == signal.SIGKILL)
    eventually(lambda: not any(map(alive, workers)))


def test_a_failed_discovery_keeps_the_known_devices(serve, host):
    daemon = serve("probe: {rescan_interval: 50ms, retries: 1, spot_check: no}")
    host.set({"serial": 1}, fault="crash")
    assert "looking for devices failed" in daemon.restart().status()["problems"][0]
    assert daemon.call("Plan", bytes=1)["basis"] == "measured"
    eventually(lambda: host.count("discover") == 3)


def test_rules_bind_the_probe_and_the_plans(serve, host):
    host.set({"serial": 1}, {"serial": 2}, {"serial": 3})
    daemon = serve(
        "devices:\n"
        "- {match: cuda, max_threads: 2}\n"
        "- {match: 'cuda:1', forbid: [pageable/staged], pin_budget: 1MiB, effort: quick}\n"
        "- {match: 'cuda:2', enabled: no}\n"
    )
    assert daemon.call("Plan", bytes=1 << 30, threads=8, pin_budget=1 << 29)["best"]["threads"] == 2
    assert (
        daemon.call("Plan", bytes=1 << 30, device="cuda:1", reuse=100)["best"]["strategy"] == "pageable/copy"
    )
    served = daemon.call("GetProfile", device="cuda:1")["profile"]
    assert served["policy"]["forbidden"] == ["pageable/staged"]
    assert served["profile"]["effort"] == "quick"
    assert "pageable/staged" not in {series["strategy"] for series in served["profile"]["series"]}
    assert host.count("probe", 3) == 0
    assert daemon.status()["problems"] == ["cuda:2 is disabled in the configuration"]

    daemon.stop()
    daemon.config.write_text("devices: [{match: all, max_threads: 2}]\nprobe: {borrow: no}")
    daemon.start().settle()
    assert [host.count("probe", serial) for serial in (1, 2, 3)] == [2, 3, 2]  # A first and a finer one each.
    assert daemon.call("Plan", bytes=1 << 30, device="cuda:1")["best"]["threads"] == 2
    assert daemon.reload("").settle().call("Plan", bytes=1 << 30)["best"]["threads"] > 2
    assert host.count("probe", 1) == 4


def test_import_needs_force_for_other_hardware_and_is_then_labelled(serve, host):
    profile = serve().call("GetProfile")["profile"]["profile"]
    host.set({"serial": 1, "driver": "newer"})
    same_card = serve("probe: {when: never}")
    same_card.call("Import", profiles=[profile])
    assert same_card.call("Plan", bytes=1000)["basis"] == "stale"

    host.set({"serial": 2})
    other_card = serve(QUICK)
    before = generation(other_card)
    error = refusal(other_card, "Import", profiles=[profile])
    assert (error.name, "different hardware" in error.message) == ("BadInput", True)
    assert refusal(other_card, "Import", profiles=[profile, {}], force=True).name == "BadInput"
    assert generation(other_card) == before
    other_card.call("Import", profiles=[profile], force=True)
    plan = other_card.restart().call("Plan", bytes=1000)
    assert (plan["basis"], plan["device"]["id"][-1]) == ("imported", "2")
    assert [entry["imported"] for entry in other_card.call("GetHistory")["history"]] == [True, False]
