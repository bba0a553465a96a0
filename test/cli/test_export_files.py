"""Exports as files: whose they are, gzipped, large and malformed."""

import gzip
import json
import resource
import signal
import socket
import subprocess

import pytest
from cli_support import RECORDED, answer, made_up_export, refused
from harness import BIN

HEAD = '{"format": "copyplan-profiles", "schema": 1, "profiles": '


def test_exports_and_reports_carry_the_hosts_name(copyplan, host, tmp_path):
    export = answer(copyplan("export", "--db", tmp_path / "db", env=host.env))
    assert export["host"] == socket.gethostname()
    assert "imported" not in export
    path = tmp_path / "other.json"
    path.write_text(json.dumps(export | {"host": "gpu<7>"}))
    assert answer(copyplan("export", "--profile", path))["host"] == "gpu<7>"
    page = copyplan("report", "--profile", path, "--no-measure", "-o", "-", env=host.env).stdout
    assert "<title>copyplan report: gpu&#60;7&#62;</title>" in page
    assert "<h1>How gpu&#60;7&#62; moves bytes</h1>" in page
    assert "host" not in answer(copyplan("export", "--profile", RECORDED))


def test_an_export_says_which_profiles_measured_other_hardware(copyplan, host, tmp_path):
    local = ("--db", tmp_path / "db")
    assert copyplan(*local, "import", RECORDED, "--from", "cuda:0", "--force", env=host.env).returncode == 0
    export = answer(copyplan(*local, "export", env=host.env))
    assert export["imported"] == [export["profiles"][0]["device"]["id"]]


def test_a_gzipped_export_reads_as_the_plain_one(copyplan, tmp_path):
    plain, packed = tmp_path / "host.json", tmp_path / "host.json.gz"
    plain.write_text(made_up_export("discrete"))
    whole = gzip.compress(plain.read_bytes())
    packed.write_bytes(whole)
    assert answer(copyplan("export", "--profile", packed)) == answer(copyplan("export", "--profile", plain))
    for content, words in [
        (whole[: len(whole) // 2], "cut short"),
        (whole[:-8] + bytes(8), "damaged"),
        (gzip.compress(b" " * (1 << 20)) * 1000, "larger than the limit"),
    ]:
        packed.write_bytes(content)
        assert words in refused(copyplan("plan", "1MB", "--profile", packed), 2)


def test_a_fault_in_a_series_is_named_by_its_line_and_path(copyplan, tmp_path):
    lines = made_up_export("discrete").splitlines()
    number = [n for n, line in enumerate(lines) if '"points"' in line][2]
    path = tmp_path / "host.json"
    for wrong, words in [
        ("[[,", f"line {number + 1}, column"),
        ("[[-", "profiles[0].series[2].points[0][0]"),
    ]:
        path.write_text(
            "\n".join([*lines[:number], lines[number].replace("[[", wrong), *lines[number + 1 :]])
        )
        assert words in refused(copyplan("plan", "1MB", "--profile", path), 2)


@pytest.fixture
def within(copyplan, tmp_path):
    """Plans from this text, with an address space of so many megabytes more than the command starts in."""
    if "libasan" in (linked := subprocess.getoutput(f"ldd {BIN / 'copyplan'}")) or "libtsan" in linked:
        pytest.skip("a sanitizer reserves terabytes")

    def limited(megabytes, *args):
        return copyplan(
            *args, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20,) * 2)
        )

    least = next(size for size in range(8, 200, 4) if limited(size, "--version").returncode == 0)

    def run(megabytes, text):
        (tmp_path / "large.json").write_text(text)
        return limited(least + megabytes, "plan", "1MB", "--profile", tmp_path / "large.json")

    return run


def test_a_large_export_takes_memory_in_proportion_and_running_out_is_an_error(within):
    profile = json.loads(RECORDED.read_text())["profiles"][0]
    profiles = [profile | {"device": profile["device"] | {"id": f"cuda-{n}"}} for n in range(8)]
    text = HEAD + json.dumps(profiles, separators=(",", ":")) + "}"
    megabytes = len(text) >> 20
    assert within(4 * megabytes + 4, text).returncode == 0
    assert "not enough memory" in refused(within(megabytes + 1, text), 1)


@pytest.mark.parametrize(
    ("start", "end"), [("[", "]"), (HEAD + "[", "]}"), (HEAD + '[{"series": [{"points": [', "]}]}]}")]
)
def test_31_mib_of_empty_objects_are_refused_in_little_memory(within, start, end):
    refused(within(110, start + "{}," * ((31 << 20) // 3) + "{}" + end), 2)


def test_a_disk_that_fills_up_leaves_the_old_report(copyplan, tmp_path):
    def little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    folder = tmp_path / "reports"
    folder.mkdir()
    (old := folder / "report.html").write_text("the old report")
    done = copyplan("report", "-o", old, "--no-measure", "--profile", RECORDED, preexec_fn=little_room)
    assert (done.returncode, "cannot write" in done.stderr) == (1, True), done.stderr
    assert [each.read_text() for each in folder.iterdir()] == ["the old report"]
