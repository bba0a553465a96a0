"""The daemon as a service: systemd's protocols, reloading, and /metrics."""

import http.client
import os
import shutil
import signal
import socket
import subprocess

import pytest
from harness import BIN, Daemon, eventually


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def fetch(port, path="/metrics", method="GET"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def test_it_keeps_the_service_manager_informed(serve, short_dir):
    def await_state(start):
        while not manager.recv(4096).decode().startswith(start):
            pass

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(short_dir / "notify"))
        manager.settimeout(30)
        daemon = serve(
            env={"NOTIFY_SOCKET": str(short_dir / "notify"), "WATCHDOG_USEC": "400000"}, wait=False
        )
        for state in ("READY=1", "STATUS=Serving 1 of 1 devices", "WATCHDOG=1", "WATCHDOG=1"):
            await_state(state)
        daemon.process.send_signal(signal.SIGHUP)
        await_state("RELOADING=1\nMONOTONIC_USEC=")
        await_state("READY=1")
        daemon.process.terminate()
        await_state("STOPPING=1")
        assert daemon.process.wait(30) == 0


@pytest.mark.skipif(not shutil.which("systemd-socket-activate"), reason="systemd is not installed")
def test_socket_activation(host, short_dir):
    daemon = Daemon(short_dir / "d", env=host.env)
    passed_on = [f"--setenv={name}" for name in host.env]
    daemon.command = ["systemd-socket-activate", "--listen", daemon.socket, *passed_on, *daemon.command]
    with daemon:
        assert daemon.settle().call("Plan", bytes=1)["best"]
    assert "the socket that it was given" in daemon.log
    assert daemon.socket.exists()


def test_lines_for_the_journal_have_a_priority_and_no_time(host, short_dir):
    host.set({"serial": 1, "fault": "crash", "name": "GPU\n<0>forged"})
    daemon = Daemon(short_dir / "d", env=host.env)
    (daemon.folder / "log").touch()
    stream = (daemon.folder / "log").stat()
    daemon.env = {**host.env, "JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino}"}
    with daemon:
        daemon.settle()
    assert {line[:3] for line in daemon.log.splitlines()} == {"<6>", "<3>"}


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ("histroy: 3", 'copyplan.yaml:1:1: unknown key "histroy"'),
        ("admin_group: no-such-group", "no-such-group"),
    ],
)
def test_a_reload_applies_a_good_file_and_keeps_the_old_settings_for_a_bad_one(serve, host, bad, words):
    def strategy():
        return daemon.call("Plan", bytes=1 << 28)["best"]["strategy"]

    daemon = serve()
    before = daemon.device()["profile"]["generation"]
    usual = strategy()
    daemon.reload(f"devices: [{{match: all, forbid: {usual}}}]")
    assert strategy() != usual
    assert daemon.device()["profile"]["generation"] != before
    assert words in daemon.reload(bad).status()["notices"][0]
    assert strategy() != usual
    assert daemon.reload("").status()["notices"] == []
    assert (strategy(), daemon.device()["profile"]["generation"]) == (usual, before)
    assert host.count("probe") == 2  # The first and the finer, and none for a reload.


def test_a_bad_configuration_stops_the_start_and_touches_nothing(short_dir):
    daemon = Daemon(short_dir / "d", config="probe:\n  efort: quick\n")
    assert daemon.run() == 2
    assert 'copyplan.yaml:2:3: unknown key "efort"; did you mean "effort"?' in daemon.log
    assert sorted(os.listdir(daemon.folder)) == ["copyplan.yaml", "log"]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["--help"], 0, "--config FILE"),
        (["--frobnicate"], 2, "--help"),
        (["stray"], 2, "stray"),
        (["--config", "/nonexistent.yaml"], 2, "No such file"),
        (["--config", "/dev/null", "--socket", "/" + "x" * 200], 2, "107 bytes"),
    ],
)
def test_usage(arguments, code, words):
    run = subprocess.run(
        [BIN / "copypland", *arguments], capture_output=True, text=True, timeout=30, check=False
    )
    assert (run.returncode, words in run.stdout + run.stderr) == (code, True)


def test_metrics_are_served_only_where_configured(serve):
    def tcp_addresses():
        links = {
            os.path.realpath(fd.path).rpartition(":")[2]
            for fd in os.scandir(f"/proc/{daemon.process.pid}/fd")
        }
        with open("/proc/net/tcp") as table:
            return [row[1] for row in map(str.split, table) if f"[{row[9]}]" in links]

    daemon = serve()
    assert tcp_addresses() == []
    port = free_port()
    daemon.reload(f"metrics: {{port: {port}}}")
    assert tcp_addresses() == [f"0100007F:{port:04X}"]
    status, text = fetch(port)
    assert (status, 'device="cuda:0"' in text) == (200, True)
    assert fetch(port, method="HEAD") == (200, "")
    assert fetch(port, "/metricsx")[0] == 404
    assert fetch(port, method="DELETE")[0] == 405
    assert fetch(port, "/" + "x" * 9000)[0] == 400

    with socket.create_server(("127.0.0.1", 0)) as taken:
        daemon.reload(f"metrics: {{port: {taken.getsockname()[1]}}}")
    assert "already in use" in daemon.status()["notices"][0]
    assert fetch(port)[0] == 200
    daemon.reload("")
    eventually(lambda: tcp_addresses() == [])
