"""A running copypland, and a bare Varlink connection to it."""

import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("COPYPLAN_BIN", ROOT / "build" / "bin"))
INTERFACE = "org.copyplan.planner"


def eventually(condition, timeout=120):
    """The first true value of condition()."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def refusal(caller, method, **parameters):
    """The CallError that the call must end in."""
    try:
        reply = caller.call(method, **parameters)
    except CallError as error:
        return error
    raise AssertionError(f"{method} was answered: {reply}")


class CallError(Exception):
    def __init__(self, reply):
        super().__init__(reply)
        self.name = reply["error"].rpartition(".")[2]
        self.parameters = reply.get("parameters", {})
        self.message = self.parameters.get("message", "")


class Connection:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.pending = b""
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise
        self.socket.settimeout(330)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, method, parameters=None, **flags):
        name = method if "." in method else f"{INTERFACE}.{method}"
        self.socket.sendall(
            json.dumps({"method": name, "parameters": parameters or {}, **flags}).encode() + b"\0"
        )

    def receive(self):
        """The next reply, or None if the daemon has hung up."""
        while b"\0" not in self.pending:
            try:
                data = self.socket.recv(1 << 20)
            except ConnectionResetError:
                return None
            if not data:
                return None
            self.pending += data
        frame, _, self.pending = self.pending.partition(b"\0")
        return json.loads(frame)

    def call(self, method, **parameters):
        self.send(method, parameters)
        reply = self.receive()
        if reply is None:
            raise ConnectionResetError("the daemon hung up")
        if "error" in reply:
            raise CallError(reply)
        return reply["parameters"]


class Daemon:
    """Has .socket, .db, .config (paths), .process and .log. `popen` goes to subprocess.Popen."""

    def __init__(self, folder, config="", db=None, env=None, program=None, **popen):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.socket = folder / "s"
        self.db = db or folder / "copyplan.db"
        self.config = folder / "copyplan.yaml"
        self.config.write_text(config)
        self.env = env or {}
        self.popen = popen
        program = program or BIN / "copypland"
        self.command = [program, "--config", self.config, "--socket", self.socket, "--db", self.db]
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def launch(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                self.command, stderr=log, env={**os.environ, **self.env}, **self.popen
            )
        return self

    def start(self):
        self.launch()
        eventually(self._answers)
        return self

    def _answers(self):
        assert self.process.poll() is None, self.log
        try:
            return self.status()
        except (FileNotFoundError, ConnectionError):
            return None

    def stop(self):
        """Fails unless a daemon that still runs ends cleanly, so a sanitizer's report fails its test."""
        if self.process is None or self.process.poll() is not None:
            return
        self.process.terminate()
        try:
            assert self.process.wait(120) == 0, self.log
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def reload(self, config):
        def outcomes():
            return self.log.count("reloaded") + self.log.count("reload was refused")

        before = outcomes()
        self.config.write_text(config)
        self.process.send_signal(signal.SIGHUP)
        eventually(lambda: outcomes() > before)
        return self

    def connect(self):
        return Connection(self.socket)

    def call(self, method, **parameters):
        with self.connect() as connection:
            return connection.call(method, **parameters)

    def status(self):
        return self.call("GetStatus")["status"]

    def device(self, index=0):
        return self.status()["devices"][index]

    def settle(self):
        """Waits until no discovery, spot check or probe is running or due."""

        def settled():
            status = self.status()
            states = {device["state"] for device in status["devices"]}
            return not status["discovering"] and not states & {"queued", "checking", "probing"}

        eventually(settled, timeout=300)
        return self

    def restart(self):
        self.stop()
        return self.start().settle()

    def run(self, timeout=120):
        """For a daemon that is to refuse to start: its exit code."""
        try:
            return self.launch().process.wait(timeout)
        finally:
            self.kill()
