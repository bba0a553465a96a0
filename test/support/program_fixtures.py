"""Fixtures for tests of the built programs, which COPYPLAN_BIN locates (default: build/bin)."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BIN, Daemon
from isolation import SOURCES, isolated
from made_up_host import MadeUpHost


@pytest.fixture(scope="session", autouse=True)
def _isolated_session(tmp_path_factory):
    """Keeps every test off the system's daemon and the user's own files. PoCL's cache is shared."""
    with isolated(tmp_path_factory, unset=(*SOURCES, "COPYPLAN_WORKER", "NOTIFY_SOCKET", "JOURNAL_STREAM")):
        yield


@pytest.fixture(autouse=True)
def state_home(tmp_path, monkeypatch):
    """This test's own XDG_STATE_HOME."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.fixture(scope="session")
def bin_dir():
    return BIN


@pytest.fixture(scope="session")
def copyplan():
    """copyplan(*args, env={...}, **options of subprocess.run) gives the finished process, with text."""

    def run(*args, env=None, timeout=180, **options):
        command = [BIN / "copyplan", *map(str, args)]
        environment = {**os.environ, **(env or {})}
        return subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=timeout, check=False, **options
        )

    return run


@pytest.fixture(scope="session")
def probed_once(_isolated_session):
    """The database of one real quick probe of every device here. Tests take `probed_db`, a copy."""
    with tempfile.TemporaryDirectory(prefix="copyplan-") as folder:
        with Daemon(Path(folder), config="probe: {effort: quick, retries: 0}") as daemon:
            status = daemon.call("Wait", timeout=300)["status"]
        assert any(device.get("profile") for device in status["devices"]), json.dumps(status, indent=1)
        yield daemon.db


@pytest.fixture
def probed_db(probed_once, tmp_path):
    return Path(shutil.copy(probed_once, tmp_path / "probed.db"))


@pytest.fixture
def short_dir():
    """A folder that other users can enter, and whose path leaves room for a socket's name."""
    with tempfile.TemporaryDirectory(prefix="copyplan-") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture
def start_daemon(short_dir):
    """start_daemon(config="YAML", db=PATH, env={...}) gives a Daemon that answers, until the test ends."""
    daemons = []

    def start(folder=None, **options):
        daemon = Daemon(folder or short_dir / str(len(daemons)), **options)
        daemons.append(daemon)
        return daemon.start()

    yield start
    for daemon in daemons:
        daemon.stop()


@pytest.fixture
def probed_daemon(start_daemon, probed_db):
    """A daemon that serves the shared probe, and probes only when told to."""
    daemon = start_daemon(db=probed_db, config="probe: {when: never, effort: quick}")
    daemon.call("Wait", timeout=60)
    return daemon


@pytest.fixture
def host(short_dir):
    return MadeUpHost(short_dir)


@pytest.fixture
def serve(start_daemon, host):
    """As start_daemon, on the made-up `host`. Unless `wait` is false, it returns once the daemon settles."""

    def start(config="", wait=True, env=None, **options):
        daemon = start_daemon(config=config, env={**host.env, **(env or {})}, **options)
        return daemon.settle() if wait else daemon

    return start


@pytest.fixture(scope="module")
def browser():
    playwright_api = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not installed")
    with playwright_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a file. It must ask for nothing else, and raise no error, policy violation or dialog."""
    page = browser.new_page(viewport={"width": 1320, "height": 1000})
    trouble, opened = [], []
    page.on("request", lambda request: request.url in opened or trouble.append(request.url))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))

    def go(path):
        opened.append(path.as_uri())
        page.goto(path.as_uri())
        return page

    yield go
    page.close()
    assert not trouble
