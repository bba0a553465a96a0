"""What may happen in the middle of a load or a save."""

import errno
import os
import pty
import resource
import signal
import sys
import threading
from types import SimpleNamespace

import copyplan
import numpy as np
import pytest
from samples import noise, write_sparse

SIZE = 70_000_000  # More than is copied before the first report.


@pytest.fixture
def at_first_report(monkeypatch):
    """Runs an action when a copy with progress=True first reports. Gives the lines that are reported."""

    def arrange(action):
        lines = []

        def write(line):
            lines.append(line)
            if len(lines) == 1:
                action()

        monkeypatch.setattr(sys, "stderr", SimpleNamespace(write=write, flush=lambda: None))
        return lines

    return arrange


@pytest.fixture(params=["device", "host"])
def big(request, gpu):
    return gpu.array(np.zeros(SIZE, "uint8")) if request.param == "device" else np.zeros(SIZE, "uint8")


def test_a_file_that_shrinks(big, tmp_path, at_first_report):
    path = tmp_path / "big.safetensors"
    write_sparse(path, SIZE)
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    at_first_report(lambda: os.truncate(path, SIZE - 1_000_000))
    with pytest.raises(copyplan.BadInputError, match="big.safetensors: .*(shrank|changed) while it was read"):
        copyplan.load(path, out={"big": big}, progress=True)


def test_a_file_that_is_rewritten(gpu, tmp_path, at_first_report):
    path = tmp_path / "a.npy"
    np.save(path, np.zeros(9))
    os.utime(path, (0, 0))
    at_first_report(lambda: np.save(path, np.ones(9)))
    with pytest.raises(copyplan.BadInputError, match="changed while it was read"):
        copyplan.load(path, out=gpu.array(np.zeros(9)), progress=True)


def test_ctrl_c_stops_a_save_and_keeps_the_old_file(big, tmp_path, at_first_report):
    path = tmp_path / "a.npy"
    path.write_text("old")
    lines = at_first_report(lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        copyplan.save(big, path, progress=True)
    assert len(lines) == 1
    assert "100%" not in lines[0]
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_signal_during_the_librarys_call_is_not_lost(gpu, tmp_path):
    array = gpu.array(noise((1 << 20,)))
    copyplan.save(array, tmp_path / "a.npy")
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    release = gpu.hold()

    def interrupt():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGALRM)
        release()

    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, interrupt).start()
            copyplan.load(tmp_path / "a.npy", out=array)
    finally:
        signal.signal(signal.SIGALRM, before)


def test_running_out_of_room_keeps_all_old_shards(gpu, tmp_path):
    small = {"a": gpu.array(np.zeros(9)), "b": gpu.array(np.zeros(9))}
    copyplan.save(small, tmp_path, shard_size=72)
    old = {file: file.read_bytes() for file in tmp_path.iterdir()}
    state = {"a": gpu.array(np.ones(9)), "b": gpu.array(noise((5_000_000,)))}
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, before[1]))
    try:
        with pytest.raises(OSError, match="model-00002-of-00002.safetensors") as caught:
            copyplan.save(state, tmp_path, shard_size=72)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert caught.value.errno == errno.EFBIG
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == old


def test_progress_shows_only_on_a_terminal(gpu, tmp_path, monkeypatch, capfd):
    array = gpu.array(np.zeros(250_000))
    gpu.sleep(0.6)
    copyplan.save(array, tmp_path / "a.npy")
    assert capfd.readouterr().err == ""

    screen, terminal = pty.openpty()
    with open(terminal, "w") as stderr, open(screen, "rb", buffering=0) as reader:
        monkeypatch.setattr(sys, "stderr", stderr)
        monkeypatch.setattr("copyplan._files.progress._QUIET_SECONDS", 0)
        copyplan.save(array, tmp_path / "a.npy", progress=False)
        copyplan.load(tmp_path / "a.npy", out=array)
        print("end", file=stderr, flush=True)
        shown = reader.readline()
    assert shown.startswith(b"\rLoading 100% of 2 MB at ")
    assert shown.endswith(b"/s: a.npy\x1b[K\r\x1b[Kend\r\n")
