"""The real daemon, worker, SQLite and PoCL together."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from harness import BIN, INTERFACE, refusal

NOBODY = 65534


def cpu_device(daemon):
    return next(entry for entry in daemon.status()["devices"] if entry["device"]["kind"] == "cpu")


def test_plans_from_the_probe(probed_daemon):
    device = cpu_device(probed_daemon)["device"]
    small, large = (probed_daemon.call("Plan", bytes=size, device=device["id"]) for size in (64, 15_000_000))
    assert large["request"] == {"bytes": 15_000_000, "direction": "h2d", "memory": "pageable", "reuse": 1}
    assert large["device"]["api"] == "opencl"
    assert 0 < small["best"]["seconds"] < large["best"]["seconds"]
    assert large["alternatives"]


def test_the_points_can_be_queried_with_sql(probed_daemon):
    profile = probed_daemon.call("GetProfile", device=cpu_device(probed_daemon)["device"]["id"])["profile"]
    label = f"opencl:{cpu_device(probed_daemon)['device']['ordinal']}"
    with closing(sqlite3.connect(probed_daemon.db)) as db:
        (count,) = db.execute("SELECT count(*) FROM current_points WHERE device = ?", [label]).fetchone()
    assert count == sum(len(series["points"]) for series in profile["profile"]["series"]) > 50


def test_the_idle_daemon_holds_no_driver_and_no_worker(probed_daemon):
    process = Path(f"/proc/{probed_daemon.settle().process.pid}")
    maps = (process / "maps").read_text().lower()
    assert "sqlite" in maps
    assert not [name for name in ("opencl", "pocl", "libcuda", "nvidia") if name in maps]
    assert not "".join(path.read_text() for path in process.glob("task/*/children"))


def test_an_independent_client_introspects_plans_and_probes(probed_daemon):
    varlink = pytest.importorskip("varlink")
    device = cpu_device(probed_daemon)
    with varlink.Client(f"unix:{probed_daemon.socket}") as client:
        with client.open("org.varlink.service") as service:
            assert INTERFACE in service.GetInfo()["interfaces"]
        with client.open(INTERFACE) as planner:
            plan = planner.Plan(bytes=15_000_000, device=device["device"]["id"], direction="d2h", reuse=100)
            assert plan["request"]["reuse"] == 100
            # The client drops what the interface does not declare.
            assert plan == probed_daemon.call("Plan", device=device["device"]["id"], **plan["request"])
            assert planner.GetStatus()["status"]["devices"] == probed_daemon.status()["devices"]
            replies = list(planner.Probe(device=device["device"]["id"], effort="quick", _more=True))
            with pytest.raises(varlink.VarlinkError, match="NoSuchDevice"):
                planner.Plan(bytes=1, device="opencl:99")
    fractions = [reply["progress"]["fraction"] for reply in replies[:-1]]
    assert len(set(fractions)) > 2
    (outcome,) = replies[-1]["outcomes"]
    # On a loaded machine the probe may be disturbed, and then the earlier profile rightly stays.
    replaced = cpu_device(probed_daemon)["profile"]["generation"] != device["profile"]["generation"]
    assert replaced != ("disturbed" in (outcome.get("error") or ""))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_a_service_user_without_a_home_finds_pocl(start_daemon, short_dir):
    for program in ("copypland", "copyplan-worker"):
        shutil.copy(BIN / program, short_dir)
    folder = short_dir / "service"
    folder.mkdir()
    os.chown(folder, NOBODY, NOBODY)
    daemon = start_daemon(
        folder,
        config="probe: {when: never}",
        program=short_dir / "copypland",
        env={"HOME": "/nonexistent", "XDG_CACHE_HOME": "", "TMPDIR": str(folder)},
        user=NOBODY,
        group=NOBODY,
        extra_groups=[],
    )
    assert cpu_device(daemon.settle())["state"] == "unprobed"


def test_with_no_driver_it_says_what_to_install(start_daemon, tmp_path):
    daemon = start_daemon(env={"OCL_ICD_VENDORS": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}).settle()
    error = refusal(daemon, "Plan", bytes=1)
    assert error.name == "NoSuchDevice"
    assert "install" in error.message.lower()
