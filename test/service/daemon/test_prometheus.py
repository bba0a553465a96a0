"""The metrics and the alert rules, judged by Prometheus itself."""

import json
import shutil
import socket
import subprocess
import urllib.parse
import urllib.request
from contextlib import ExitStack

import pytest
from harness import ROOT, eventually

RULES = ROOT / "packaging/prometheus/copyplan.rules.yml"
RECORDED = ROOT / "test/profiles/nvidia.json"

pytestmark = pytest.mark.skipif(not shutil.which("promtool"), reason="Prometheus is not installed")


def promtool(*args, text=None):
    done = subprocess.run(["promtool", *args], input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def free_ports(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def fetch(port, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}{path}", timeout=30) as reply:
        return reply.read().decode()


def query(port, expression):
    try:
        reply = fetch(port, "/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
    except OSError:
        return []
    return json.loads(reply)["data"]["result"]


def test_the_rules_fire_when_they_should():
    promtool("test", "rules", ROOT / "test/service/health/rules_test.yml")


def test_a_real_gpu_with_a_hostile_name_gives_clean_metrics(copyplan, tmp_path):
    export = json.loads(RECORDED.read_text())
    export["profiles"][0]["device"]["name"] = 'a"} 1\nup{b="\\'
    (tmp_path / "gpu.json").write_text(json.dumps(export))
    text = copyplan("metrics", "--profile", tmp_path / "gpu.json").stdout
    promtool("check", "metrics", text=text)
    assert all(line.startswith(("copyplan_", "# ")) for line in text.splitlines())
    assert 'direction="h2d",strategy="pageable/staged"}' in text
    assert "_total" not in text


def test_prometheus_scrapes_two_daemons(copyplan, start_daemon, probed_db, tmp_path):
    *ports, web = free_ports(3)
    daemons = [
        start_daemon(
            db=shutil.copy(probed_db, tmp_path / f"{port}.db"),
            config=f"probe: {{when: never}}\nmetrics: {{port: {port}}}",
        )
        for port in ports
    ]
    for daemon in daemons:
        daemon.call("Wait", timeout=60)
    for _ in range(3):
        daemons[0].call("Plan", bytes=1000)
    export = json.loads(copyplan("export", "--socket", daemons[1].socket, "--device", "opencl:0").stdout)
    for direction in ("upload_seconds", "download_seconds"):
        export["profiles"][0]["readings"][direction] *= 2
    (tmp_path / "slow.json").write_text(json.dumps(export))
    fetch(ports[1], "/metrics")  # So that the scrapes below must notice the new profile.
    assert copyplan("import", "--socket", daemons[1].socket, tmp_path / "slow.json").returncode == 0

    targets = [f"127.0.0.1:{port}" for port in ports]
    config = {
        "global": {"scrape_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [{"job_name": "copyplan", "static_configs": [{"targets": targets}]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    command = [
        "prometheus",
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/data",
    ]

    def by_daemon(expression):
        values = {each["metric"]["instance"]: float(each["value"][1]) for each in query(web, expression)}
        return [values.get(target) for target in targets]

    with subprocess.Popen(
        [*command, f"--web.listen-address=127.0.0.1:{web}", "--log.level=warn"]
    ) as prometheus:
        try:
            eventually(lambda: prometheus.poll() is not None or by_daemon("up") == [1, 1])
            assert by_daemon("copyplan_plans_total") == [3, 0]
            rate = 'copyplan_bandwidth_bytes_per_second{device="opencl:0"}'
            share = f"{rate} / copyplan_best_bandwidth_bytes_per_second"
            assert by_daemon(share) == pytest.approx([1, 0.5], rel=0.01)
            names = {each["metric"]["__name__"] for each in query(web, '{__name__=~"copyplan_.*"}')}
        finally:
            prometheus.kill()

    words = RULES.read_text().replace("(", " ").replace("{", " ").replace("[", " ").split()
    assert {word for word in words if word.startswith("copyplan_")} <= names

    def series_of(text):
        return [line.rpartition(" ")[0] for line in text.splitlines()]

    assert series_of(copyplan("metrics", "--socket", daemons[0].socket).stdout) == series_of(
        fetch(ports[0], "/metrics")
    )
