"""A slip in a path costs no file, and what the user typed stays out of what is passed around."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from cli_support import RECORDED, refused, succeeded
from harness import BIN, ROOT, Daemon

RECORDING = ROOT / "test" / "trace" / "version1.trace"


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "files",
    [
        {"protein.pdb": b"HEADER    OXYGEN STORAGE\n" * 10},
        {"copyplan.yaml": b"probe: {effort: quick}\n"},
        {"Thumbs.db": b"\xd0\xcf\x11\xe0" + bytes(600)},
        {"Pipfile": b"[packages]\n", "Pipfile.lock": b"{}"},
        {"weights": b"\x80\x02" * 100, "weights.lock": b""},
        {"count": b"7"},
        {"cut.sqlite": b"SQLite format 3\0\x10\0"},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_file_that_is_named_as_the_database_is_refused_and_untouched(
    copyplan, host, short_dir, work, files
):
    for name, data in files.items():
        (work / name).write_bytes(data)
        (work / name).chmod(0o644)
    theirs = work / next(iter(files))
    assert "left as it is" in refused(copyplan("--db", theirs, "status", env=host.env), 2)
    assert "left as it is" in refused(copyplan("probe", env={**host.env, "COPYPLAN_DB": str(theirs)}), 2)
    daemon = Daemon(short_dir / "daemon", config=f"database: {theirs}", env=host.env)
    daemon.command = daemon.command[:-2]
    assert (daemon.run(), "left as it is" in daemon.log) == (2, True)
    assert contents(work) == files


def test_a_folder_with_the_name_of_a_databases_own_keeps_its_files(serve, work):
    (work / "cluster.hosts").mkdir()
    (work / "cluster.hosts" / "node-1.json").write_text("{}")
    serve("probe: {when: never}", db=work / "cluster")
    assert contents(work / "cluster.hosts") == {"node-1.json": b"{}"}


@pytest.mark.parametrize(
    "words",
    [
        ["trace", "-o", "x.py", "echo", "x.py"],
        ["trace", "-o", "x.py", "echo", "ran"],
        ["trace", "--html", "x.py", "echo", "ran"],
        ["trace", "-o", "link.trace", "echo", "ran"],
        ["trace", "-o", "old.trace", "echo", "--input=old.trace"],
        ["trace", "--html", "in.html", "echo", "./in.html"],
        ["trace", "-o", "gpu.json", "--profile", "gpu.json", "echo", "ran"],
        ["analyze", "old.trace", "--html", "old.trace"],
        ["analyze", "old.trace", "--html", "gpu.json", "--profile", "gpu.json"],
        ["analyze", "old.trace", "--html", "x.py", "--profile", "gpu.json"],
        ["report", "-o", "x.py", "--no-measure", "--profile", "gpu.json"],
    ],
    ids=" ".join,
)
def test_no_output_replaces_a_script_or_an_input(copyplan, work, words):
    (work / "x.py").write_text("print('mine')\n")
    (work / "in.html").write_text("<p>mine")
    (work / "link.trace").symlink_to("x.py")
    shutil.copy(RECORDING, work / "old.trace")
    shutil.copy(RECORDED, work / "gpu.json")
    before = contents(work)
    assert "would be lost" in refused(copyplan(*words, cwd=work), 2)
    assert contents(work) == before


def test_a_file_that_the_program_makes_is_not_replaced(copyplan, work):
    result = copyplan("trace", "-o", "result", "sh", "-c", "echo mine > result", cwd=work)
    assert (result.returncode, "would be lost" in result.stderr) == (1, True)
    assert contents(work) == {"result": b"mine\n"}


def test_earlier_outputs_and_empty_files_are_replaced(copyplan, work):
    (work / "kept").touch()
    for program in ("true", "echo"):
        succeeded(copyplan("trace", "-o", "kept", "--html", "page", program, cwd=work))
        assert json.loads((work / "kept").read_text())["title"] == program
    succeeded(copyplan("report", "-o", "page", "--no-measure", "--profile", RECORDED, cwd=work))
    assert "<title>copyplan report" in (work / "page").read_text()


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "-"])
@pytest.mark.parametrize("into", ["pipe", "file"])
def test_a_recording_on_standard_output_follows_the_programs_own(work, name, into):
    command = [BIN / "copyplan", "trace", "-o", name, "echo", "ran"]
    with (work / "log").open("w+") as log:
        stream = log if into == "file" else subprocess.PIPE
        piped = subprocess.run(command, stdout=stream, text=True, cwd=work, check=True).stdout
    first, _, rest = (piped or (work / "log").read_text()).partition("\n")
    assert (first, json.loads(rest)["title"], os.listdir(work)) == ("ran", "echo", ["log"])


def test_a_page_on_standard_output_has_nothing_after_it(copyplan):
    page = succeeded(copyplan("report", "-o", "/dev/stdout", "--no-measure", "--profile", RECORDED))
    assert page.startswith("<!DOCTYPE html>") and page.endswith("</html>")


@pytest.mark.parametrize(
    ("words", "title"),
    [
        (["true", "-m", "a private note"], "true"),
        (["true", "private.csv"], "true"),
        (["python3", "job.py", "private.csv"], "python3 job.py"),
        (["python3", "-m", "job", "-m", "private"], "python3 -m job"),
        (["python3", "-c", "'private'"], "python3"),
    ],
)
def test_no_argument_is_in_a_recording_or_a_page(copyplan, work, words, title):
    (work / "job.py").touch()
    (work / "private.csv").touch()
    (work / "python3").symlink_to(sys.executable)
    path = f"{work}:{os.environ['PATH']}"
    succeeded(
        copyplan("trace", "-o", "job.trace", "--html", "job.html", "--", *words, cwd=work, env={"PATH": path})
    )
    assert json.loads((work / "job.trace").read_text())["title"] == title
    assert "private" not in (work / "job.trace").read_text() + (work / "job.html").read_text()
