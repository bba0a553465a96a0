"""copyplan doctor: on the real device here, on a recorded GPU, and on a scripted one."""

import copy
import json
import sqlite3
import sys
from contextlib import closing

import pytest
from harness import ROOT

RECORDED = ROOT / "test/profiles/nvidia.json"
IDLE = {"processes": 0, "detail": ""}
BUSY = {"processes": 1, "detail": "process 4242"}


def checks_of(done, device):
    return {each["check"]: each for each in json.loads(done.stdout)["checks"] if each["device"] == device}


@pytest.fixture
def gpu():
    """An export of one GPU whose link is sound, at an address that no real bus has."""
    export = json.loads(RECORDED.read_text())
    profile = export["profiles"][0]
    profile["device"].update(id="cuda-scripted", pci_address="")
    profile["readings"]["link"] = {"generation": 5, "width": 16, "max_generation": 5, "max_width": 16}
    return {**export, "profiles": [profile]}


def sound(gpu):
    return {"result": gpu["profiles"][0]["readings"]}


def at_gen2(gpu):
    readings = copy.deepcopy(sound(gpu)["result"])
    readings["link"]["generation"] = 2
    readings["upload_seconds"] = readings["download_seconds"] = readings["bytes"] / 6e9
    return {"result": readings}


@pytest.fixture
def examine(copyplan, gpu, tmp_path):
    """Gives the finished doctor, and how often it measured."""

    def run(spot_checks, *options, occupancy=(IDLE,)):
        script = {
            "discover": [{"result": {"devices": [gpu["profiles"][0]["device"]], "problems": []}}],
            "occupancy": [{"result": each} for each in occupancy],
            "spot_check": spot_checks,
        }
        (tmp_path / "script.json").write_text(json.dumps(script))
        (tmp_path / "script.log").write_text("")
        (tmp_path / "gpu.json").write_text(json.dumps(gpu))
        worker = tmp_path / "worker"
        worker.write_text(f"#!{sys.executable} -S\n" + (ROOT / "test/support/scripted_worker.py").read_text())
        worker.chmod(0o755)
        env = {"COPYPLAN_WORKER": str(worker), "WORKER_SCRIPT": str(tmp_path / "script.json")}
        done = copyplan("doctor", "--profile", tmp_path / "gpu.json", *options, env=env)
        return done, (tmp_path / "script.log").read_text().split().count("spot_check")

    return run


def test_a_sound_gpu_passes_after_one_measurement(examine, gpu):
    done, measured = examine([sound(gpu)], "--json")
    assert (done.returncode, measured) == (0, 1), done.stderr
    assert checks_of(done, "cuda:0")["link"]["grade"] == "pass"


def test_a_link_that_stays_at_gen2_fails_the_node(examine, gpu):
    done, measured = examine([at_gen2(gpu)])
    assert (done.returncode, measured) == (1, 2), done.stderr
    assert "FAIL     link: Gen2 x16 under load" in done.stdout
    assert "Confirmed by measuring again" in done.stdout
    assert "Fix: Drain the node" in done.stdout


def test_one_bad_measurement_does_not(examine, gpu):
    done, _ = examine([at_gen2(gpu), sound(gpu)], "--json")
    assert done.returncode == 0
    assert checks_of(done, "cuda:0")["link"]["grade"] == "warn"


def test_a_gpu_that_cannot_copy_fails_the_node(examine):
    done, _ = examine([{"error": {"failure": 1, "message": "Xid 79"}}], "--json")
    assert done.returncode == 1
    assert json.loads(done.stdout)["ok"] is False
    assert "Xid 79" in checks_of(done, "cuda:0")["device"]["summary"]


def test_a_busy_gpu_is_left_alone(examine, gpu):
    done, measured = examine([at_gen2(gpu)], "--json", occupancy=[BUSY])
    assert (done.returncode, measured) == (0, 0)
    assert "process 4242" in checks_of(done, "cuda:0")["device"]["summary"]


def test_a_measurement_that_a_job_ran_into_is_thrown_away(examine, gpu):
    done, measured = examine([at_gen2(gpu)], "--json", occupancy=[IDLE, BUSY])
    assert (done.returncode, measured) == (0, 1)
    assert checks_of(done, "cuda:0")["device"]["grade"] == "unknown"


def test_no_measure_measures_nothing(examine, gpu):
    done, measured = examine([at_gen2(gpu)], "--no-measure")
    assert (done.returncode, measured) == (0, 0)


def test_another_machines_profile_confirms_nothing(copyplan, gpu, tmp_path):
    gpu["profiles"][0]["readings"] = at_gen2(gpu)["result"]
    gpu["profiles"][0]["device"]["name"] = "GPU\x1b[2J"
    (tmp_path / "gpu.json").write_text(json.dumps(gpu))
    done = copyplan("doctor", "--profile", tmp_path / "gpu.json")
    assert done.returncode == 0, done.stderr
    text = " ".join(done.stdout.split())
    assert "no failure can be confirmed" in text
    assert "where it should reach Gen5 x16 (not confirmed)" in text
    assert "unknown memlock: the profiles are of another machine" in text
    assert "\x1b" not in text


def test_transfers_that_nobody_asked_for_on_a_real_gpu(copyplan):
    profile = next(each for each in json.loads(RECORDED.read_text())["profiles"] if each["buffer_lives"])
    label = profile["device"]["label"]
    done = copyplan("doctor", "--profile", RECORDED, "--device", label, "--no-measure", "--json")
    finding = checks_of(done, label)["implicit_transfers"]
    moves_at = {row[0]: row[-1] for row in finding["table"][1:]}
    assert list(moves_at) == [life["flags"] for life in profile["buffer_lives"]]
    assert moves_at["CL_MEM_READ_WRITE"] == "-"
    assert all(when != "-" for flags, when in moves_at.items() if "COPY_HOST_PTR" in flags)
    assert finding["grade"] == "warn"
    assert "CL_MEM_READ_WRITE" in finding["fix"]


def test_the_real_device_is_measured(copyplan, probed_daemon):
    done = copyplan("doctor", "--socket", probed_daemon.socket, "--device", "opencl:0", "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    checks = checks_of(done, "opencl:0")
    assert checks["device"]["grade"] == "pass"
    assert checks["bandwidth_history"]["grade"] != "unknown"
    assert len(checks["implicit_transfers"]["table"]) > 2
    assert checks_of(done, None)["opencl_registration"]["evidence"]


def test_a_stale_profile_is_reported_and_not_replaced(copyplan, probed_db):
    with closing(sqlite3.connect(probed_db)) as database, database:
        database.execute("UPDATE profiles SET drift = 'uploads have slowed'")
    done = copyplan("doctor", "--db", probed_db, "--no-measure", "--json")
    assert "stale: uploads have slowed" in checks_of(done, "opencl:0")["profile"]["summary"]
    assert "Probing" not in done.stderr


def test_a_driver_that_the_loader_cannot_see_is_named(copyplan, tmp_path):
    env = {"OCL_ICD_VENDORS": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    checks = checks_of(copyplan("doctor", "--json", env=env), None)
    assert checks["device"]["grade"] == "unknown"
    finding = checks["opencl_registration"]
    assert finding["grade"] == "warn"
    assert "libpocl.so.2 is installed but not registered" in finding["summary"]


def test_an_unknown_device_is_refused(copyplan):
    assert copyplan("doctor", "--profile", RECORDED, "--device", "cuda:9").returncode == 5
