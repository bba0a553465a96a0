"""The first question of a notebook: CUDA is running, and there is no daemon and no profile."""

import subprocess
import sys
import time

import copyplan
import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch and an NVIDIA GPU")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")

ANOTHER_JOB = """
import ctypes, sys
driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert driver.cuInit(0) == 0 and driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
print("running", flush=True)
sys.stdin.read()
"""


@pytest.fixture
def client(tmp_path, monkeypatch):
    """As the module's own, with an empty home, in a process that holds the GPU."""
    for name in ("COPYPLAN_SOCKET", "COPYPLAN_DB", "COPYPLAN_PROFILE", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    torch.zeros(1, device="cuda")
    torch.cuda.synchronize()
    with copyplan.Client() as fresh:
        yield fresh


def test_the_first_plan_answers_in_a_process_that_holds_the_gpu(client):
    start = time.monotonic()
    plan = client.plan("15MB")
    seconds = time.monotonic() - start
    print(f"the first plan took {seconds:.1f} s: {plan.best}", *plan.notes, sep="\n")
    assert plan.device.id == client.plan(1, device=0).device.id
    assert plan.basis == "measured"
    assert 1e9 < 15e6 / plan.best.seconds < 1e12
    assert any("short first probe" in note for note in plan.notes)
    assert not any("another process" in note or "lacks" in note for note in plan.notes)
    assert seconds < 12


def test_no_first_probe_runs_beside_another_job(client):
    run = [sys.executable, "-c", ANOTHER_JOB]
    with subprocess.Popen(run, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        assert job.stdout.readline() == "running\n"
        with pytest.raises(copyplan.NotReadyError, match="using it"):
            client.plan("15MB")
