"""What an admin expects of a node: doctor's options, the configuration, and the check for Slurm."""

import json
import os
import socket
import subprocess

import pytest
from cli_support import RECORDED, answer, refused
from harness import BIN, ROOT, eventually


def gpus(count, **changes):
    """Sound made-up GPUs, which copy at 50 GB/s. Such as gpu2={"speed": 0.5} changes one."""
    return [{"serial": n + 1, "series": 4, **changes.get(f"gpu{n}", {})} for n in range(count)]


@pytest.fixture
def local(copyplan, host, tmp_path):
    return lambda *args, db="node.db": copyplan("--db", tmp_path / db, *args, env=host.env)


@pytest.fixture
def reference(local, host, tmp_path):
    """Gives the export of a node with these devices."""

    def export(*devices):
        host.set(*devices)
        assert local("probe", db="reference.db").returncode == 0
        path = tmp_path / "reference.json"
        path.write_text(local("export", db="reference.db").stdout)
        return path

    return export


def failures(done):
    """(device, check) of each confirmed failure, which must agree with the exit code."""
    report = json.loads(done.stdout)
    found = [(each["device"], each["check"]) for each in report["checks"] if each["confirmed"]]
    assert (done.returncode, report["ok"]) == ((1, False) if found else (0, True)), done.stderr
    return found


def without_lost_gpu(found):
    """That it has left the PCI bus can be told only on a machine that shows its bus."""
    return [each for each in found if each != ("cuda:1", "device")]


def findings(done, check):
    return {each["device"]: each for each in json.loads(done.stdout)["checks"] if each["check"] == check}


def test_a_node_without_a_gpu_fails_only_if_something_is_expected(local, host):
    host.set()
    assert failures(local("doctor", "--json")) == []
    assert failures(local("doctor", "--json", "--expect-gpus", 0)) == []
    assert failures(local("doctor", "--json", "--expect-gpus", 1)) == [(None, "gpu_count")]
    assert failures(local("doctor", "--json", "--min-bandwidth", "1GB/s")) == [(None, "min_bandwidth")]
    assert failures(local("doctor", "--json", "--reference", RECORDED)) == [(None, "reference")]


def test_a_card_counts_once_and_a_cpu_not_at_all(local, host):
    host.set(*gpus(2), {"serial": 8, "like": "opencl", "slot": 1}, {"serial": 9, "like": "cpu", "speed": 0.1})
    assert failures(local("doctor", "--json", "--expect-gpus", 2, "--min-bandwidth", "45GB/s")) == []
    done = local("doctor", "--expect-gpus", 3, "--no-measure")
    assert done.returncode == 1
    assert "\nFailed: gpu_count: 2 GPUs, where 3 are expected\n" in done.stdout
    spare = local("doctor", "--json", "--expect-gpus", 1, "--no-measure")
    assert (failures(spare), findings(spare, "gpu_count")[None]["grade"]) == ([], "warn")


def test_a_lone_gpu_at_a_third_of_its_speed(local, host, reference):
    sound = reference(*gpus(1))
    host.set(*gpus(1, gpu0={"speed": 1 / 3}))
    assert failures(local("doctor", "--json")) == []
    assert failures(local("doctor", "--json", "--min-bandwidth", "15GB/s")) == []
    before = host.count("spot_check")
    assert failures(local("doctor", "--json", "--min-bandwidth", "45 GB/s")) == [("cuda:0", "min_bandwidth")]
    assert host.count("spot_check") == before + 2
    done = local("doctor", "--json", "--reference", sound)
    assert failures(done) == [("cuda:0", "reference")]
    assert findings(done, "reference")["cuda:0"]["summary"].startswith("at 33% of the reference")


def test_the_reference_sets_the_number_the_model_and_each_slots_rate(local, host, reference):
    narrow = {"speed": 0.5, "link": "PCIe 5 x8"}
    sound = reference(*gpus(2, gpu1=narrow))
    assert failures(local("doctor", "--json", "--reference", sound)) == []
    host.set(*gpus(1))
    assert without_lost_gpu(failures(local("doctor", "--json", "--reference", sound))) == [
        (None, "reference")
    ]
    assert failures(local("doctor", "--json", "--reference", sound, "--device", "cuda:0")) == []
    host.set(*gpus(2, gpu1={"name": "Lesser GPU"}))
    assert failures(local("doctor", "--json", "--reference", sound, db="other.db")) == [(None, "reference")]


def test_a_shared_switch_is_a_warning_unless_the_reference_has_none(local, host, reference):
    sound = reference(*gpus(3))
    host.set(*gpus(3, gpu0={"keeps": 0.5}, gpu1={"keeps": 0.5}))
    done = local("doctor", "--json")
    assert failures(done) == []
    shared = findings(done, "shared_link")
    assert [shared[f"cuda:{n}"]["grade"] for n in range(3)] == ["warn", "warn", "pass"]
    assert shared["cuda:0"]["summary"] == "it keeps 50% of its rate while the other 2 GPUs copy too"
    before = host.count("at_once")
    done = local("doctor", "--json", "--reference", sound)
    assert failures(done) == [("cuda:0", "reference"), ("cuda:1", "reference")]
    assert "all GPUs at once" in findings(done, "reference")["cuda:0"]["summary"]
    assert host.count("at_once") == before + 2


def test_a_probe_stores_the_shared_link_and_plans_mention_it(local, host):
    host.set({"serial": 1, "keeps": 0.5}, {"serial": 2})
    assert local("probe").returncode == 0

    def notes(*question):
        return " ".join(answer(local("plan", *question, "--memory", "pinned", "--json"))["notes"])

    assert "The link is shared: while cuda:1 copies too, uploads get 2" in notes("1GB")
    assert "shared" not in notes("1KB")
    assert "shared" not in notes("1GB", "--device", "cuda:1")
    assert (host.count("probe"), host.count("at_once")) == (2, 1)


def test_one_card_under_two_apis_shares_its_link_and_is_sound(local, host):
    host.set({"serial": 1, "keeps": 0.5}, {"serial": 2, "slot": 1, "like": "opencl", "keeps": 0.5})
    finding = findings(local("doctor", "--json"), "shared_link")["cuda:0"]
    assert finding["summary"] == "it keeps 50% of its rate while opencl:0, the same card, copies too"
    assert finding["grade"] == "pass"


def test_a_busy_gpu_is_judged_by_its_last_probe_and_never_measured(local, host):
    host.set(*gpus(2, gpu1={"speed": 0.8}))
    assert local("probe").returncode == 0
    host.set(*gpus(2, gpu1={"speed": 0.8, "busy": True}))
    assert failures(local("doctor", "--json", "--min-bandwidth", "45GB/s")) == [("cuda:1", "min_bandwidth")]
    assert (host.count("spot_check", 2), host.count("at_once")) == (0, 1)

    never_probed = local("doctor", "--min-bandwidth", "45GB/s", db="new.db")
    assert never_probed.returncode == 6
    assert "could be judged" in never_probed.stderr


def test_a_disturbed_probe_fails_no_node(local, host):
    host.set({"serial": 1, "speed": 0.5, "disturbance": "a job ran"})
    done = local("doctor", "--json", "--no-measure", "--min-bandwidth", "45GB/s")
    assert (failures(done), findings(done, "min_bandwidth")["cuda:0"]["grade"]) == ([], "fail")


def test_an_export_is_accepted_on_another_machine(copyplan, host):
    def run(*options):
        return failures(copyplan("doctor", "--json", "--profile", RECORDED, *options, env=host.env))

    assert run("--expect-gpus", 1, "--min-bandwidth", "50GB/s", "--reference", RECORDED) == []
    assert run("--expect-gpus", 2, "--min-bandwidth", "60GB/s") == [
        ("cuda:0", "min_bandwidth"),
        (None, "gpu_count"),
    ]


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("--expect-gpus", "eight", "--expect-gpus"),
        ("--min-bandwidth", "50", "GB/s"),
        ("--reference", "absent.json", "the reference: absent.json: No such file"),
    ],
)
def test_a_bad_expectation_is_refused_before_any_probe(local, host, option, value, words):
    assert words in refused(local("doctor", option, value), 2)
    assert host.count("probe") == 0


def test_the_configuration_holds_the_same_and_options_replace_it(copyplan, serve, host, reference):
    sound = reference(*gpus(2))
    host.set(*gpus(2, gpu0={"speed": 0.8}, gpu1={"speed": 0.8}))
    daemon = serve(f"doctor: {{expect_gpus: 3, min_bandwidth: 45GB/s, reference: {sound}}}")

    def run(*options):
        done = copyplan("doctor", "--json", "--socket", daemon.socket, *options, env=host.env)
        assert json.loads(done.stdout)["host"] == socket.gethostname()
        return {check for _, check in without_lost_gpu(failures(done))}

    assert run() == {"gpu_count", "min_bandwidth", "reference"}
    assert run("--expect-gpus", 2, "--min-bandwidth", "35GB/s") == {"reference"}
    assert run("--device", "cuda:1") == {"min_bandwidth", "reference"}
    daemon.reload("doctor: {expect_gpus: 2}").settle()
    assert run() == set()
    host.set(*gpus(1, gpu0={"speed": 0.8}))  # The daemon has not noticed yet.
    assert run() == {"gpu_count"}


@pytest.fixture
def slurm(host, tmp_path):
    """Runs the health check as slurmd would. Gives what scontrol was told to update, and what was logged."""
    tools = tmp_path / "tools"
    tools.mkdir()
    scripts = {
        "scontrol": 'if [ "$1" = show ]; then echo "$NODE_STATE"; else echo "$*" >>"$0.log"; fi',
        "logger": 'echo "$*" >>"$0.log"',
    }
    for name, script in scripts.items():
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)

    def written():
        return [(tools / f"{name}.log").read_text() for name in scripts]

    def run(*options, **env):
        for name in scripts:
            (tools / f"{name}.log").write_text("")
        env = {**os.environ, **host.env, "PATH": f"{tools}:{BIN}", "SLURMD_NODENAME": "gpu7", **env}
        subprocess.run([ROOT / "packaging/slurm-health-check", *options], env=env, check=True, timeout=60)
        return written()

    run.written = written
    return run


def test_slurm_drains_a_node_that_falls_short(slurm, serve, host):
    host.set(*gpus(2))
    daemon = {"COPYPLAN_SOCKET": str(serve("doctor: {expect_gpus: 2}").socket)}
    assert slurm(**daemon) == ["", ""]
    updated, logged = slurm("--min-bandwidth", "60GB/s", **daemon)
    assert updated.startswith("update NodeName=gpu7 State=DRAIN Reason=copyplan: cuda:0 min_bandwidth: ")
    assert "gpu7 fails: cuda:0" in logged
    host.set(*gpus(1))
    assert " gpu_count: 1 GPU, where 2 are expected" in slurm(**daemon)[0]
    assert slurm(NODE_STATE="   Reason=a fan [root]", **daemon)[0] == ""


def test_slurm_drains_no_node_that_could_not_be_checked(slurm, tmp_path):
    updated, logged = slurm(COPYPLAN_SOCKET=str(tmp_path / "absent.sock"))
    assert updated == ""
    assert "gpu7 was not checked: copyplan: " in logged


def test_a_slow_check_outlives_slurms_limit(slurm, host, tmp_path):
    host.set(hold=True)
    assert slurm("--expect-gpus", "1", COPYPLAN_DB=str(tmp_path / "db"), COPYPLAN_CHECK_WAIT="1") == ["", ""]
    host.set()
    eventually(lambda: "State=DRAIN" in slurm.written()[0])
