"""The database under crashes, damage and a failing disk."""

import os
import random
import resource
import select
import shutil
import socket
import sqlite3
import time
from contextlib import closing

import pytest
from harness import BIN, Daemon, eventually

NOBODY = 65534
# At quick effort, one probe is all that a device gets.
QUICK = "probe: {effort: quick, borrow: no}"
SPOTLESS = "probe: {effort: quick, spot_check: no, rescan_interval: 50ms}"


def sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def stored_profiles(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("SELECT count(*) FROM profiles").fetchone()[0]


def test_200_kills_lose_and_tear_nothing(serve, host):
    """Imports reach the disk as probes do, and fast enough for many kills to land in a write."""
    host.set({"serial": 1, "series": 8})
    daemon = serve("history: 3\nprobe: {when: never}")
    daemon.call("Probe")
    template = daemon.call("GetProfile")["profile"]["profile"]

    def numbered(number):
        return {**template, "ring_bytes": number, "series": template["series"][: 4 + number % 5]}

    chance = random.Random(1)
    journal = daemon.db.with_name(daemon.db.name + "-journal")
    daemon.call("Import", profiles=[numbered(1)])
    acknowledged = sent = 1
    torn_writes = 0
    for kill in range(5000):
        # On a busy host, a write more often ends before the kill arrives.
        if kill >= 200 and torn_writes >= 10:
            break
        with daemon.connect() as admin:
            # Every other kill waits for a write to begin.
            deadline = time.monotonic() + chance.uniform(0, 0.02)
            due = False
            while not due:
                sent += 1
                admin.send("Import", {"profiles": [numbered(sent)]})
                while not due and not select.select([admin.socket], [], [], 0)[0]:
                    due = time.monotonic() > deadline and (kill % 2 or journal.exists())
                if not due:
                    assert "error" not in admin.receive()
                    acknowledged = sent
            daemon.kill()
        torn_writes += journal.exists()
        served = daemon.start().call("GetProfile")["profile"]["profile"]
        assert served["ring_bytes"] in (acknowledged, sent)
        assert served == numbered(served["ring_bytes"])
        acknowledged = served["ring_bytes"]
        status = daemon.status()
        assert (status["notices"], status["storage_problem"]) == ([], "")
    assert torn_writes >= 10
    daemon.stop()
    with closing(sqlite3.connect(daemon.db)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("PRAGMA foreign_key_check").fetchall() == []
    assert stored_profiles(daemon.db) == 3


def overwrite_pages(path):
    data = path.read_bytes()
    path.write_bytes(data[:8192] + b"\xa5" * (len(data) - 8192))


DAMAGE = {
    "garbage": lambda path: path.write_bytes(random.Random(1).randbytes(5000)),
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "pages": overwrite_pages,
    "table": lambda path: sql(path, "DROP TABLE points"),
    "value": lambda path: sql(path, "UPDATE points SET seconds = seconds * 1.001 WHERE series_id = 1"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_corrupt_database_is_set_aside_and_rebuilt(serve, host, damage):
    daemon = serve(QUICK)
    daemon.stop()
    DAMAGE[damage](daemon.db)
    damaged = daemon.db.read_bytes()
    status = daemon.start().settle().status()
    (aside,) = daemon.folder.glob("*.corrupt-*")
    assert aside.read_bytes() == damaged
    assert aside.name in status["notices"][0]
    assert host.count("probe") == 2
    assert stored_profiles(daemon.db) == 1


def test_sound_profiles_are_saved_from_a_corrupt_database(serve, host):
    host.set({"serial": 1}, {"serial": 2})
    daemon = serve(QUICK)
    daemon.stop()
    DAMAGE["value"](daemon.db)
    daemon.start().settle()
    assert (host.count("probe", 1), host.count("probe", 2)) == (2, 1)
    assert stored_profiles(daemon.db) == 2


def test_a_database_that_is_deleted_under_the_daemon_is_written_anew(serve, host):
    daemon = serve(SPOTLESS)
    daemon.db.unlink()
    eventually(lambda: daemon.db.exists() and daemon.db.stat().st_size > 100_000)
    daemon.restart()
    assert host.count("probe") == 1


@pytest.mark.parametrize("patterns", [["*.db.lock"], ["*.db", "*.db.lock", "s"]])
def test_deleted_files_are_made_again_even_during_a_probe(serve, host, short_dir, patterns):
    host.set({"serial": 1, "hold": "normal"})
    first = serve(wait=False)
    eventually(lambda: host.count("probe") == 2)
    for pattern in patterns:
        next(first.folder.glob(pattern)).unlink()
    eventually(
        lambda: "is made again" in first.log and ("s" not in patterns or "listening there again" in first.log)
    )
    assert "was deleted" in eventually(lambda: first.status()["notices"])[0]
    assert stored_profiles(first.db) == 1
    second = Daemon(short_dir / "second", db=first.db, env=host.env)
    assert second.run() == 1
    assert "in use by a running copypland" in second.log
    first.stop()
    assert not first.socket.exists()


def test_a_file_that_takes_the_sockets_place_is_kept_and_reported(serve):
    daemon = serve()
    (daemon.folder / "draft").write_text("precious")
    (daemon.folder / "draft").rename(daemon.socket)
    eventually(lambda: "no new client can connect" in daemon.log)
    assert daemon.socket.read_text() == "precious"
    daemon.socket.unlink()
    eventually(lambda: "listening there again" in daemon.log)
    assert daemon.call("Plan", bytes=1)["best"]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("PRAGMA application_id = 0x43504c4e; PRAGMA user_version = 99; CREATE TABLE t (x)", "newer"),
        ("PRAGMA journal_mode = WAL; CREATE TABLE invoices (x)", "another program"),
        ("PRAGMA application_id = 7; PRAGMA user_version = 1", "another program"),
    ],
)
def test_a_foreign_database_is_refused_untouched(host, short_dir, tmp_path, script, words):
    path = tmp_path / "theirs.db"
    sql(path, script)
    before = path.read_bytes()
    daemon = Daemon(short_dir / "d", db=path, env=host.env)
    assert daemon.run() == 2
    assert words in daemon.log
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_full_disk_keeps_answers_coming_and_catches_up(serve, host):
    daemon = serve(SPOTLESS)
    pid = daemon.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (daemon.db.stat().st_size, limits[1]))
    assert "error" not in daemon.call("Probe", effort="thorough")["outcomes"][0]
    assert "copyplan.db" in daemon.status()["storage_problem"]
    eventually(lambda: "answers come from memory" in daemon.log)
    assert daemon.call("GetProfile")["profile"]["profile"]["effort"] == "thorough"
    assert len(daemon.call("GetHistory")["history"]) == 2
    resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    eventually(lambda: not daemon.status()["storage_problem"])
    assert daemon.restart().device()["profile"]["effort"] == "thorough"
    assert host.count("probe") == 2


def test_a_read_only_database_is_served_and_says_so(serve, host, short_dir):
    first = serve()
    first.stop()
    first.db.chmod(0o444)
    folder = short_dir / "unprivileged"
    folder.mkdir()
    folder.chmod(0o777)
    options = {}
    if os.geteuid() == 0:
        options = {
            "program": shutil.copy(BIN / "copypland", folder),
            "env": {"COPYPLAN_WORKER": shutil.copy(BIN / "made_up_worker", folder)},
            "user": NOBODY,
        }
    before, probes = first.db.read_bytes(), host.count("probe")
    daemon = serve(folder=folder, db=first.db, **options)
    assert host.count("probe") == probes
    daemon.call("Probe", effort="quick")
    assert daemon.device()["profile"]["effort"] == "quick"
    assert "readonly" in daemon.status()["storage_problem"]
    assert first.db.read_bytes() == before


def test_a_second_daemon_takes_neither_the_socket_nor_the_database(serve, host, short_dir):
    first = serve()
    link = short_dir / "link.db"
    link.symlink_to(first.db)
    same_database = Daemon(short_dir / "second", db=link, env=host.env)
    assert same_database.run() == 1
    assert "in use by a running copypland" in same_database.log
    same_socket = Daemon(first.folder, db=short_dir / "other.db", env=host.env)
    assert same_socket.run() == 1
    assert "another daemon is listening" in same_socket.log
    assert first.call("Plan", bytes=1)["best"]


def test_a_socket_that_is_about_to_close_is_waited_for(host, short_dir):
    daemon = Daemon(short_dir / "d", "probe: {when: never}", env=host.env)
    with socket.socket(socket.AF_UNIX) as closing_soon:
        closing_soon.bind(str(daemon.socket))
        closing_soon.listen()
        daemon.launch()
        was_tried = select.select([closing_soon], [], [], 60)[0]
    try:
        assert was_tried
        eventually(lambda: "listen" in daemon.log)
        assert f"is listening on {daemon.socket}" in daemon.log
        assert daemon.status()["notices"] == []
    finally:
        daemon.stop()


def test_a_file_in_the_sockets_place_is_kept(host, short_dir):
    daemon = Daemon(short_dir / "d", env=host.env)
    daemon.socket.write_text("precious")
    assert daemon.run() == 1
    assert daemon.socket.read_text() == "precious"
