"""The feature file for Kubernetes' node-feature-discovery."""

import re
import stat
from datetime import UTC, datetime, timedelta

import pytest
from harness import eventually

NAMESPACE = "copyplan.feature.node.kubernetes.io/"
LABEL_PART = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


@pytest.fixture
def file(short_dir):
    (short_dir / "features.d").mkdir()
    return short_dir / "features.d" / "copyplan"


def labels(file):
    """Without their namespace. Each must be one that Kubernetes takes."""
    lines = file.read_text().splitlines()[1:] if file.exists() else []
    found = dict(line.removeprefix(NAMESPACE).split("=") for line in lines)
    assert all(line.startswith(NAMESPACE) for line in lines) and len(found) == len(lines)
    assert all(LABEL_PART.fullmatch(part) for pair in found.items() for part in pair)
    return found


def shows(file, expected):
    return eventually(lambda: (found := labels(file)).items() >= expected.items() and found)


def test_each_gpu_has_a_class_and_a_health_and_the_node_the_worst(serve, host, file):
    twin = {"serial": 1, "like": "opencl"}
    host.set(
        {"serial": 2, "speed": 0.5},
        {"serial": 1, "name": "H100 \n=é"},
        {"serial": 3},
        twin,
        {"serial": 9, "like": "cpu"},
    )
    serve(f"feature_file: {file}\nprobe: {{effort: quick}}", umask=0o077)
    expected = {"gpus": "3", "health": "fail", "class": "25"}
    for gpu, (speed, health) in enumerate([("50", "pass"), ("25", "fail"), ("50", "pass")]):
        expected |= {f"gpu{gpu}.class": speed, f"gpu{gpu}.health": health, f"gpu{gpu}.profile": "measured"}
    assert shows(file, expected) == expected
    assert stat.S_IMODE(file.stat().st_mode) == 0o644
    assert list(file.parent.iterdir()) == [file]
    expiry = re.fullmatch(r"# \+expiry-time=(\S+Z)", file.read_text().splitlines()[0])[1]
    assert timedelta(minutes=20) < datetime.fromisoformat(expiry) - datetime.now(UTC) <= timedelta(minutes=30)


def test_the_labels_follow_the_devices(serve, host, file):
    first = {"serial": 1, "hold": "normal"}
    host.set(first, {"serial": 2}, {"serial": 3, "name": "Broken", "busy": True})
    daemon = serve(f"feature_file: {file}\nprobe: {{retries: 0, busy_interval: 50ms}}", wait=False)
    waiting = {"health": "unknown", "gpu1.profile": "borrowed", "gpu1.health": "pass", "gpu2.profile": "none"}
    assert shows(file, waiting).keys().isdisjoint({"class", "gpu2.class"})
    host.set({"serial": 1}, {"serial": 2}, {"serial": 3, "name": "Broken", "fault": "error"})
    daemon.reload(daemon.config.read_text())
    shows(file, {"health": "fail", "gpu2.health": "fail", "gpu1.profile": "measured"})
    daemon.reload("")
    eventually(lambda: not file.exists())


def test_a_file_that_cannot_be_written_is_reported_and_tried_again(serve, file):
    file.parent.rmdir()
    daemon = serve(f"feature_file: {file}\nprobe: {{rescan_interval: 50ms}}")
    (notice,) = eventually(lambda: daemon.status()["notices"])
    assert notice == f"cannot write the feature file {file}: No such file or directory"
    file.parent.mkdir()
    shows(file, {"health": "pass"})
    eventually(lambda: not daemon.status()["notices"])
    assert daemon.log.count("cannot write the feature file") == 1


@pytest.mark.parametrize("expected", ["expect_gpus: 2", "min_bandwidth: 40GB/s"])
def test_a_node_that_falls_short_of_the_configuration_fails(serve, host, file, expected):
    host.set({"serial": 1, "speed": 0.33})
    daemon = serve(f"feature_file: {file}")
    shows(file, {"health": "pass"})
    daemon.reload(f"feature_file: {file}\ndoctor: {{{expected}}}")
    shows(file, {"health": "fail"})


def test_a_mistyped_feature_file_is_neither_replaced_nor_removed(serve, file):
    file.write_text("example.com/rack=7\n")
    daemon = serve(f"feature_file: {file}\nprobe: {{effort: quick}}")
    eventually(lambda: "holds something else" in daemon.log)
    daemon.reload(f"feature_file: {file}-2")
    shows(file.with_name("copyplan-2"), {"gpus": "1"})
    assert file.read_text() == "example.com/rack=7\n"
