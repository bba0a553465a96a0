"""Questions from Python, against the real daemon, database and bundled command."""

import datetime
import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import copyplan
import numpy as np
import pytest
from exports import command, slowed
from harness import Daemon, eventually

SIZE = 2_000_000
RECORDED = Path(__file__).parents[2] / "profiles" / "nvidia.json"


@pytest.fixture
def slower(exported, tmp_path):
    return slowed(exported, tmp_path / "slower.json")


@pytest.fixture
def daemon(probed):
    with tempfile.TemporaryDirectory(prefix="copyplan-") as folder:
        database = Path(folder) / "copy.db"
        database.write_bytes(probed.read_bytes())
        with Daemon(Path(folder), config="probe: {when: never}", db=database) as running:
            running.call("Wait", timeout=60)
            yield running


def test_every_source_gives_the_commands_answer(probed, exported, daemon):
    expected = json.loads(command("plan", "15MB", "--direction", "d2h", "--reuse", "100", "--json"))
    for source in ({}, {"database": probed}, {"profile": exported}, {"socket": daemon.socket}):
        plan = copyplan.Client(**source).plan("15MB", direction="d2h", reuse=100)
        assert plan.best.strategy == expected["best"]["strategy"]
        assert plan.best.seconds == expected["best"]["seconds"]
        assert [other.strategy for other in plan.alternatives] == [
            other["strategy"] for other in expected["alternatives"]
        ]
        assert plan.device.id == expected["device"]["id"]
        assert plan.json["request"] == expected["request"]


def test_sizes_and_options_as_python_spells_them(probed, queue):
    for size, dtype in (
        (348_160, None),
        (np.int64(348_160), None),
        ((1, 17, 80, 64), np.float32),
        (87_040, "float32"),
    ):
        assert copyplan.plan(size, dtype=dtype).request["bytes"] == 348_160
    plan = copyplan.plan(
        "4MiB", rows=1024, pitch="16KiB", compute="5ms", exclude="pageable/rect", device=queue.device
    )
    assert (plan.request["rows"], plan.request["pitch"]) == (1024, 16384)
    assert "pageable/rect" not in [candidate.strategy for candidate in (plan.best, *plan.alternatives)]
    assert copyplan.question(reuse=9).ask(SIZE).strategy == copyplan.plan(SIZE, reuse=9).best.strategy


def words_of(*arguments):
    """What the command prints, but for the line that names its source."""
    return command(*arguments).rpartition("\nRead from ")[0]


@pytest.mark.parametrize(
    "options", [{}, {"pieces": 1000, "direction": "d2h"}, {"compute": "5ms", "reuse": 9}]
)
def test_a_plan_prints_as_the_command_prints_it(options, capfd):
    plan = copyplan.Client(profile=RECORDED).plan("64MB", **options)
    flags = [f"--{key}={value}" for key, value in options.items()]
    assert str(plan) == words_of("plan", "64MB", "--profile", RECORDED, *flags)
    assert str(pickle.loads(pickle.dumps(plan))) == str(plan)
    assert repr(plan).startswith("<Plan for 64,000,000 bytes")
    assert len(repr(plan)) < 120
    assert capfd.readouterr() == ("", "")


def test_a_diagnosis_is_the_commands():
    client = copyplan.Client(profile=RECORDED)
    asked = ["diagnose", "15MB", "--direction=d2h", "--took=70ms", "--profile", RECORDED]
    for flag in ("", "synced", "first_call_only"):
        arguments = [*asked, "--" + flag.replace("_", "-")] if flag else asked
        expected = json.loads(command(*arguments, "--json"))
        del expected["source"]
        for took in ("70ms", 0.07, datetime.timedelta(milliseconds=70)):
            found = client.diagnose("15MB", took=took, direction="d2h", **({flag: True} if flag else {}))
            assert found.json == expected
        assert str(found) == words_of(*arguments)
        assert [cause.id for cause in found.causes] == [cause["id"] for cause in expected["causes"]]
    assert client.diagnose("1GB", took="2GB/s").observed_seconds == 0.5
    for words, options in {
        "took": {"took": "70"},
        "finite": {"took": float("inf")},
        "resue": {"resue": 2},
    }.items():
        with pytest.raises(copyplan.BadInputError, match=words):
            client.diagnose(1, **{"took": 1, **options})


def test_an_array_tells_its_size_direction_and_device(probed, queue):
    images = np.zeros((4, 3, 100), "float32")
    there = copyplan.to(images, queue)
    for array, options, direction in (
        (images, {}, "h2d"),
        (there, {}, "d2h"),
        (there, {"direction": "h2d"}, "h2d"),
    ):
        for answer in (copyplan.plan(array, **options), copyplan.diagnose(array, took=1, **options)):
            assert (answer.request["bytes"], answer.request["direction"]) == (4800, direction)
    assert copyplan.plan(np.array([1000])).request["bytes"] == 1000
    with pytest.raises(copyplan.BadInputError, match="is empty"):
        copyplan.plan(images[:0])


def test_any_dtype_of_numpy_has_its_size(probed):
    record = [("x", "f4"), ("id", "u1")]
    for dtype in (record, np.dtype(record, align=True), "M8[ns]", "m8[s]", ">f4", "U3", "S5", ("f4", (2, 3))):
        known = np.dtype(dtype)
        assert copyplan.plan((10, 2), dtype=known).request["bytes"] == 20 * known.itemsize
    with pytest.raises(ValueError, match="int8 for 8 bits, or int64"):
        copyplan.plan(10, dtype="i8")
    assert copyplan.plan(10, dtype=np.dtype("i8")).request["bytes"] == 80
    assert copyplan.plan(10, dtype=pytest.importorskip("ml_dtypes").int4).request["bytes"] == 5
    with pytest.raises(ValueError, match="Python objects"):
        copyplan.plan(10, dtype=np.dtype(object))


def test_bad_questions_raise_by_kind(probed, tmp_path):
    for words, ask in {
        "15 parsecs": lambda: copyplan.plan("15 parsecs"),
        "dtype": lambda: copyplan.plan((2, 3)),
        "sideways": lambda: copyplan.plan(1, direction="sideways"),
        "gpu_passes": lambda: copyplan.plan(1, gpu_passes=float("nan")),
        "resue": lambda: copyplan.question(resue=2),
        "nbytes": lambda: copyplan.question().ask(2**64 + 1),
    }.items():
        with pytest.raises(ValueError, match=words):
            ask()
    with pytest.raises(copyplan.NoSuchDeviceError):
        copyplan.plan(1, device="opencl:99")
    with pytest.raises(copyplan.UnreachableError, match="absent"):
        copyplan.Client(socket=tmp_path / "absent").plan(1)
    with pytest.raises(copyplan.NotReadyError):
        copyplan.Client(database=tmp_path / "none.db", probe=False).plan(1)
    assert not (tmp_path / "none.db").exists()


def test_answers_go_on_through_a_restart_and_follow_a_new_profile(daemon, exported, slower, monkeypatch):
    monkeypatch.setenv("COPYPLAN_SYSTEM_SOCKET", str(daemon.socket))
    client = copyplan.Client(refresh=0.02)
    question = client.question()
    before = question.ask(SIZE).seconds
    command("--socket", daemon.socket, "import", slower)
    eventually(lambda: question.ask(SIZE).seconds > 50 * before)

    # The user's own database has the first profile, and must not take the daemon's place.
    daemon.kill()
    with pytest.raises(copyplan.UnreachableError):
        client.refresh()
    assert client.plan(SIZE).best.seconds > 50 * before

    daemon.start()
    daemon.call("Wait", timeout=60)
    command("--socket", daemon.socket, "import", exported)
    eventually(lambda: question.ask(SIZE).seconds == before)


def test_a_change_to_the_database_is_followed(probed, slower, tmp_path):
    database = tmp_path / "own.db"
    database.write_bytes(probed.read_bytes())
    question = copyplan.Client(database=database, refresh=0.02).question()
    before = question.ask(SIZE).seconds
    command("--db", database, "import", slower)
    eventually(lambda: question.ask(SIZE).seconds > 50 * before)


def test_questions_and_copies_follow_the_admins_policy(daemon, queue):
    client = copyplan.Client(socket=daemon.socket, refresh=0.02)
    question = client.question(device=queue)
    only_map = client.question(device=queue, exclude=["pageable/copy", "pageable/staged", "registered/copy"])
    assert only_map.ask(SIZE).strategy == "pageable/map"
    client.prepare(queue)

    forbid = "[pageable/map, pageable/staged, registered/copy]"
    daemon.reload(f"probe: {{when: never}}\ndevices: [{{match: all, forbid: {forbid}}}]")
    eventually(lambda: client.plan(SIZE, device=queue).alternatives == ())
    assert question.ask(SIZE).strategy == "pageable/copy"
    with pytest.raises(copyplan.BadInputError):
        only_map.ask(SIZE)

    # A mover is a subscriber of its own, which the same look reaches a moment earlier or later.
    def uploads_plainly():
        client.upload(bytes(SIZE), stream=queue)
        return copyplan.last_outcome().strategy == "pageable/copy"

    eventually(uploads_plainly)


def test_a_hung_daemon_meets_a_deadline_and_delays_no_known_answer(daemon):
    informed = copyplan.Client(socket=daemon.socket)
    plan = informed.plan(SIZE)
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(copyplan.UnreachableError):
            copyplan.Client(socket=daemon.socket, timeout=0.1).plan(SIZE)
        assert informed.plan(SIZE) == plan
    finally:
        daemon.process.send_signal(signal.SIGCONT)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forks_amid_constant_polling_all_get_answers(daemon, probed):
    clients = [
        copyplan.Client(refresh=0.001, **source)
        for source in ({"socket": daemon.socket}, {"database": probed})
    ]
    expected = [client.plan(SIZE) for client in clients]
    for _ in range(20):
        if (child := os.fork()) == 0:
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(60)
                for client in clients:
                    client.refresh()
                os._exit(int([client.plan(SIZE) for client in clients] != expected))
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0


def test_asking_prints_nothing_and_loads_no_framework_or_driver(exported, tmp_path):
    program = f"""
import sys, copyplan
try:
    copyplan.Client(socket={str(tmp_path / "absent")!r}).plan(1)
except copyplan.UnreachableError:
    copyplan.plan("15MB")
maps = open("/proc/self/maps").read()
sys.exit("numpy" in sys.modules or "libOpenCL" in maps or "libcuda" in maps)
"""
    environment = {**os.environ, "COPYPLAN_PROFILE": str(exported), "XDG_STATE_HOME": str(tmp_path)}
    run = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, check=False)
    assert (run.returncode, run.stdout, run.stderr) == (0, b"", b"")
    assert not list(tmp_path.iterdir())
