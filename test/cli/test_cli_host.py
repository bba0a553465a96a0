"""The verbs with a daemon, a database and a worker: on this machine's devices, and on a made-up host."""

import json
import os
import shutil
import subprocess

import pytest
from cli_support import answer, made_up_export, on_terminal, refused, succeeded
from harness import BIN, Daemon

NOBODY = 65534


@pytest.fixture
def local(copyplan, host):
    """The command with no daemon, on the made-up host."""
    return lambda *args, **options: copyplan(*args, env=host.env, **options)


@pytest.fixture
def as_nobody(short_dir):
    """Runs copies of the programs, as the checkout may be closed to other users."""
    home = short_dir / "home"
    home.mkdir()
    for program in ("copyplan", "copyplan-worker"):
        shutil.copy(BIN / program, home)
    environment = {"HOME": str(home), "COPYPLAN_SYSTEM_SOCKET": str(home / "absent")}
    environment |= {
        name: os.environ[name]
        for name in ("PATH", "OCL_ICD_VENDORS", "LD_LIBRARY_PATH")
        if name in os.environ
    }
    identity = {}
    if os.geteuid() == 0:
        os.chown(home, NOBODY, NOBODY)
        identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []}

    def run(*args):
        command = [home / "copyplan", *args]
        return subprocess.run(
            command, env=environment, cwd=home, capture_output=True, text=True, check=False, **identity
        )

    return run


def test_a_first_question_needs_no_daemon_and_no_root(as_nobody, short_dir):
    first = as_nobody("plan", "15MB", "--json")
    plan = answer(first)
    assert "Probing" in first.stderr
    assert "\x1b" not in first.stderr
    assert plan["source"] == {
        "kind": "database",
        "path": f"{short_dir}/home/.local/state/copyplan/copyplan.db",
    }
    assert plan["best"]["seconds"] > 0

    second = as_nobody("plan", "15MB")
    assert second.stderr == ""
    assert ("This device is a CPU" in succeeded(second)) == (plan["device"]["kind"] == "cpu")


def test_daemon_database_and_file_give_one_answer(copyplan, probed_daemon, probed_once, tmp_path):
    exported = tmp_path / "host.json"
    exported.write_text(copyplan("export", "--socket", probed_daemon.socket).stdout)
    database = shutil.copy(probed_once, tmp_path / "own.db")
    sources = {"daemon": ("--socket", probed_daemon.socket), "database": ("--db", database)}
    sources["file"] = ("--profile", exported)
    theirs = probed_daemon.call("Plan", bytes=3_000_000, reuse=4)["best"]
    for kind, (option, path) in sources.items():
        plan = answer(copyplan(option, path, "plan", "3MB", "--reuse", "4", "--json"))
        assert plan["source"] == {"kind": kind, "path": str(path)}
        assert plan["best"]["strategy"] == theirs["strategy"]
        assert plan["best"]["seconds"] == pytest.approx(theirs["seconds"], rel=1e-3)
        assert str(path) in succeeded(copyplan("plan", "3MB", option, path))


def test_verify_fails_on_a_profile_that_was_made_wrong(copyplan, probed_db, tmp_path):
    export = answer(copyplan("export", "--db", probed_db))
    for series in (each for profile in export["profiles"] for each in profile["series"]):
        for point in series["points"]:
            point[1:5] = [time * 1000 for time in point[1:5]]
    wrong = tmp_path / "wrong.json"
    wrong.write_text(json.dumps(export))
    result = copyplan("verify", "--profile", wrong, "--cases", "6", "--seed", "1", "--json")
    assert result.returncode == 1, result.stderr
    report = json.loads(result.stdout)
    assert len(report["cases"]) == 6
    assert report["error"]["median"] > 1
    assert report["regret"].keys() >= {"mean", "p95"}


def test_verify_refuses_a_profile_of_other_hardware(copyplan, tmp_path):
    foreign = tmp_path / "foreign.json"
    foreign.write_text(made_up_export("discrete"))
    assert "not on this machine" in refused(copyplan("verify", "--profile", foreign), 5)


def test_with_no_device_it_says_what_to_install(copyplan, tmp_path):
    hidden = {"OCL_ICD_VENDORS": str(tmp_path), "CUDA_VISIBLE_DEVICES": "-1"}
    for command in (["plan", "15MB"], ["crossovers"], ["probe"], ["wait"], ["export"], ["verify"]):
        assert "pocl-opencl-icd" in refused(copyplan(*command, env=hidden), 5)
    assert "pocl-opencl-icd" in succeeded(copyplan("devices", env=hidden))
    assert answer(copyplan("devices", "--json", env=hidden))["devices"] == []


def test_the_system_daemon_is_preferred_while_it_runs(copyplan, serve, host):
    daemon = serve()
    environment = {**host.env, "COPYPLAN_SYSTEM_SOCKET": str(daemon.socket)}
    assert answer(copyplan("plan", "1MB", "--json", env=environment))["source"]["kind"] == "daemon"
    daemon.kill()
    result = copyplan("plan", "1MB", "--json", env=environment)
    assert answer(result)["source"]["kind"] == "database"
    assert "using your own database" in result.stderr


def test_devices_and_status_probe_nothing(local, host):
    host.set({"serial": 1, "like": "cpu"}, {"serial": 2})
    devices = answer(local("devices", "--json"))["devices"]
    assert {device["kind"]: device["default"] for device in devices} == {"cpu": False, "gpu": True}
    assert "Profile none" in succeeded(local("status"))
    assert host.count("probe") == 0


def test_probe_measures_what_is_named_at_the_effort_given(local, host):
    host.set({"serial": 1}, {"serial": 2})
    assert "at thorough effort" in succeeded(local("probe", "--device", "cuda:1", "--effort", "thorough"))
    assert (host.count("probe", 1), host.count("probe", 2)) == (0, 1)


@pytest.mark.parametrize("verb", ["doctor", "export", "report -o -"])
def test_a_verb_probes_only_the_device_that_it_is_asked_about(local, host, verb):
    host.set({"serial": 1}, {"serial": 2}, {"serial": 3})
    succeeded(local("plan", "1MB", "--device", "cuda:2"))  # A short profile, which a reader could complete.
    succeeded(local(*verb.split(), "--device", "cuda:1"))
    assert [host.count("probe", serial) for serial in (1, 2, 3)] == [0, 1, 1]
    assert host.count("spot_check", 1) + host.count("spot_check", 3) == 0


def test_export_probes_every_device_only_if_none_has_a_profile(local, host, tmp_path):
    host.set({"serial": 1}, {"serial": 2})
    succeeded(local("probe", "--device", "cuda:1"))
    result = local("export")
    assert [profile["device"]["label"] for profile in answer(result)["profiles"]] == ["cuda:1"]
    assert "leaving out cuda:0" in result.stderr
    assert host.count("probe", 1) == 0
    assert len(answer(local("export", "--db", tmp_path / "new.db"))["profiles"]) == 2


def test_a_profile_from_the_future_is_stale(local, host):
    export = answer(local("export"))
    export["profiles"][0]["measured_at"] = "2199-01-01T00:00:00Z"
    succeeded(local("import", "-", input=json.dumps(export)))
    assert "stale: it is dated 2199-01-01T00:00:00Z, which is in the future" in succeeded(local("status"))
    assert "current:" not in succeeded(local("doctor"))
    assert answer(local("plan", "1MB", "--json"))["basis"] == "measured"
    assert host.count("probe") == 2


def test_one_failed_probe_fails_the_verb_and_spares_the_rest(local, host):
    host.set({"serial": 1, "fault": "error"}, {"serial": 2})
    result = local("probe", "--json")
    assert result.returncode == 1
    assert [outcome["error"] is None for outcome in json.loads(result.stdout)["outcomes"]] == [False, True]
    assert "no new profile for cuda:0" in result.stderr
    exported = local("export")
    assert [profile["device"]["label"] for profile in answer(exported)["profiles"]] == ["cuda:1"]
    assert "leaving out cuda:0" in exported.stderr


def test_progress_is_a_bar_on_a_terminal_and_is_gone_before_the_answer(host):
    code, written = on_terminal("plan", "1MB", env=host.env, columns=60)
    *frames, result = written.split("\r\x1b[K")
    assert code == 0
    assert any(frame.startswith("Probing cuda:0 [#") for frame in frames)
    assert all(len(frame) < 60 and "\n" not in frame for frame in frames)
    assert result.startswith("1,000,000 bytes")


def test_a_busy_device_is_waited_for_unless_forced(copyplan, serve, host):
    host.set({"serial": 1, "busy": True})
    daemon = serve()
    socket = ("--socket", daemon.socket)
    reason = daemon.status()["devices"][0]["reason"]
    assert f"deferred: {reason}" in succeeded(copyplan("status", *socket))
    assert reason in refused(copyplan("plan", "1MB", *socket), 6)
    assert reason in copyplan("wait", "--timeout", "0.2", *socket).stderr
    assert "timed out" in refused(copyplan("wait", "--timeout", "200ms", *socket), 6)
    refused(copyplan("probe", *socket), 1)
    succeeded(copyplan("probe", "--force", *socket))
    assert answer(copyplan("wait", "--json", *socket))["devices"][0]["profile"]


def test_wait_may_start_before_the_daemon(host, short_dir):
    daemon = Daemon(short_dir / "late", env=host.env)
    command = [BIN / "copyplan", "wait", "--socket", daemon.socket, "--timeout", "60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as waiting, daemon:
        assert " probe of " in waiting.communicate()[0]  # A finer one may have begun.
    assert waiting.returncode == 0


def test_wait_fails_when_no_device_can_answer(local, host):
    host.set({"serial": 1, "fault": "error"})
    result = local("wait")
    assert result.returncode == 1
    assert "failed" in result.stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_may_ask_but_not_probe(serve, as_nobody, host):
    socket = ("--socket", serve().socket)
    probes = host.count("probe")
    succeeded(as_nobody("plan", "1MB", *socket))
    refused(as_nobody("probe", *socket), 4)
    assert host.count("probe") == probes


def test_export_and_import_move_a_profile_without_a_probe(local, host, tmp_path):
    exported = local("export").stdout
    other = ("--db", tmp_path / "other.db")
    assert "Imported" in succeeded(local("import", "-", *other, input=exported))
    assert local("export", *other).stdout == exported
    assert host.count("probe") == 1


def test_other_hardware_is_imported_only_by_force_and_then_labelled(local, tmp_path):
    before = local("export").stdout
    export = json.loads(made_up_export("opencl", "integrated"))
    export["profiles"][1]["device"]["name"] = "Another card"
    label = export["profiles"][1]["device"]["label"]
    foreign = tmp_path / "foreign.json"
    foreign.write_text(json.dumps(export))
    assert "--force" in refused(local("import", foreign, "--from", label), 2)
    assert local("export").stdout == before

    (imported,) = answer(local("import", foreign, "--from", label, "--force", "--json"))["imported"]
    assert imported["basis"] == "imported"
    assert answer(local("plan", "1MB", "--json"))["basis"] == "imported"
    for command in (["plan", "1MB"], ["crossovers"], ["curves"], ["diagnose", "1MB", "--took", "1s"]):
        assert "Imported: from" in succeeded(local(*command))
