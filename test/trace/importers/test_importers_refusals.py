"""Files that copyplan analyze cannot read: each gets a message that names the cause."""

import contextlib
import gzip
import json
import lzma
import sqlite3

import pytest
from cli_support import RECORDED, refused
from profiler_files import Program, pytorch_profile, write_nsight

PROGRAM = Program()
PROGRAM.copy("HtoD", 1000, 2)
PROFILE = json.dumps(pytorch_profile(PROGRAM), indent=1).encode()
ONE_LINE = json.dumps(pytorch_profile(PROGRAM)).encode()
ZIPPED = gzip.compress(PROFILE)

FILES = {
    "it is empty": b" \n",
    "cut short: its JSON ends too soon, at line 30": b"\n".join(PROFILE.splitlines()[:30]),
    "cut short: its JSON ends too soon, at byte 300": ONE_LINE[:300],
    "cut short: its gzip data": ZIPPED[:-20],
    "its gzip data is damaged": ZIPPED[:-8] + bytes(8),
    "not valid JSON at line 21": PROFILE.replace(b'"bytes": ', b'"bytes" '),
    "not valid JSON at byte": ONE_LINE + ONE_LINE,
    "a size that is negative": PROFILE.replace(b'"bytes": 1000', b'"bytes": -1000'),
    "a time that is out of range": PROFILE.replace(b'"dur": 2', b'"dur": 1e300'),
    'lacks its "ts" or "dur"': PROFILE.replace(b'"dur": 2', b'"dur": null'),
    "nests more than 64 deep": b"[" * 100_000,
    "is too long": gzip.compress(b'{"traceEvents": "' + b"x" * 9_000_000),
    'no "traceEvents"': b'{"loss": [0.5, 0.4]}',
    "neither a recording nor a PyTorch profile": RECORDED.read_bytes(),
    "ProfilerActivity.CUDA": b'{"traceEvents": [{"ph": "X", "cat": "cpu_op", "ts": 1, "dur": 1}]}',
    "a Chrome trace, but": b'[{"ph": "X", "cat": "v8", "name": "GC", "ts": 1, "dur": 1}]',
    r'It starts with "\xfd7zXZ': lzma.compress(PROFILE),
    r'It starts with "\xff\xfe{': PROFILE.decode().encode("utf-16"),
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\n",
    "nsys export --type sqlite": b"NVIDIA Tegra Profiler Report 2025@1",
    'It starts with "Name,Self CPU\\x1b': b"Name,Self CPU\x1b\n",
}


@pytest.fixture
def refusal(copyplan):
    def run(path):
        message = refused(copyplan("analyze", path, "--profile", RECORDED), 2)
        assert str(path) in message
        return message

    return run


@pytest.mark.parametrize("cause", FILES)
def test_the_message_names_the_cause(refusal, tmp_path, cause):
    (tmp_path / "file").write_bytes(FILES[cause])
    assert cause in refusal(tmp_path / "file")


def test_what_is_no_file(refusal, tmp_path):
    assert "No such file" in refusal(tmp_path / "absent.json")
    assert "it is a folder" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("cause", "change"),
    [
        ("cut short: it has 5,000 of", lambda data: data[:5000]),
        ("cut short, within its database header", lambda data: data[:50]),
        ("a gzipped database", gzip.compress),
        ("is corrupt", lambda data: data[:4096] + bytes(len(data) - 4096)),
    ],
)
def test_an_export_that_is_not_whole(refusal, tmp_path, cause, change):
    path = write_nsight(tmp_path / "a.sqlite", PROGRAM)
    path.write_bytes(change(path.read_bytes()))
    assert cause in refusal(path)


NO_CUDA = "DROP TABLE CUPTI_ACTIVITY_KIND_MEMCPY; DROP TABLE CUPTI_ACTIVITY_KIND_RUNTIME;"


@pytest.mark.parametrize(
    ("cause", "script"),
    [
        ("--trace cuda", NO_CUDA),
        ("not an export of Nsight Systems", NO_CUDA + "DROP TABLE StringIds"),
        ("lacks CUPTI_ACTIVITY_KIND_MEMCPY.bytes", "ALTER TABLE CUPTI_ACTIVITY_KIND_MEMCPY DROP bytes"),
    ],
)
def test_a_database_that_lacks_the_copies_is_left_as_it_was(refusal, tmp_path, cause, script):
    path = write_nsight(tmp_path / "a.sqlite", PROGRAM)
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(script)
    before = path.read_bytes()
    assert cause in refusal(path)
    assert (path.read_bytes(), list(tmp_path.glob("a.sqlite?*"))) == (before, [])
