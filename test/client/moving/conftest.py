"""Fixtures for the tests of `to` and `prefetch`. PYTHONPATH locates the installed package."""

import gc
import os
import sys
from pathlib import Path

import pytest
from isolation import isolated

sys.path.append(str(Path(__file__).parent.parent / "python"))

# A DataLoader's worker aborts if it collects a GPU tensor that an earlier test has left in a cycle.
os.register_at_fork(after_in_child=gc.freeze)


@pytest.fixture(scope="session", autouse=True)
def _isolated_session(tmp_path_factory):
    with isolated(tmp_path_factory, cache=os.environ.get("XDG_CACHE_HOME")):
        yield


@pytest.fixture(scope="session")
def queue():
    pyopencl = pytest.importorskip("pyopencl", reason="needs PyOpenCL")
    return pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))


@pytest.fixture
def cuda(monkeypatch):
    """PyTorch on a GPU, or on the simulated driver. Gives a function that keeps the current stream busy."""
    import simulated

    torch = pytest.importorskip("torch", reason="needs PyTorch")
    if simulated.PRESENT:
        from simulated_torch import SimulatedTorch

        with SimulatedTorch(monkeypatch) as pretended:
            yield lambda seconds: pretended.current_stream().sleep(seconds)
    elif torch.cuda.is_available():
        yield lambda seconds: torch.cuda._sleep(int(seconds * 2e9))
        torch.cuda.synchronize()
    else:
        pytest.skip("needs an NVIDIA GPU or the simulated driver")


@pytest.fixture
def copied_blocks(monkeypatch):
    """The size of each tensor that the library copies for `to`."""
    from copyplan._adapters.pytorch import jobs

    sizes, real = [], jobs.copy_blocks
    monkeypatch.setattr(jobs, "copy_blocks", lambda *call: sizes.extend(call[1][3::4]) or real(*call))
    return sizes


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    """On CUDA it stages all it can, whatever the host."""
    import copyplan
    import simulated
    from exports import favouring_staging

    if simulated.PRESENT:
        simulated.use_primary_context()
        name = simulated.device_name()
    elif Path("/dev/nvidiactl").exists():
        name = pytest.importorskip("torch", reason="needs PyTorch").cuda.get_device_name()
    else:
        yield copyplan.Client()
        return
    with copyplan.Client(profile=favouring_staging(name, tmp_path_factory.mktemp("profile"))) as staging:
        staging.prepare(0)
        yield staging
