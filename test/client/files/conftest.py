"""Fixtures for the tests of load and save, on the installed package that PYTHONPATH locates."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parent.parent / "python"))


@pytest.fixture(scope="session", autouse=True)
def _isolated_session(tmp_path_factory):
    """Keeps the tests off the system's daemon and the user's files."""
    root = tmp_path_factory.mktemp("session")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("COPYPLAN_SOCKET", "COPYPLAN_DB", "COPYPLAN_PROFILE"):
            patch.delenv(name, raising=False)
        patch.setenv("COPYPLAN_SYSTEM_SOCKET", str(root / "absent.sock"))
        patch.setenv("XDG_STATE_HOME", str(root / "state"))
        patch.setenv("XDG_CACHE_HOME", str(root / "cache"))
        yield


@pytest.fixture(scope="session")
def queue(_isolated_session):
    import pyopencl

    return pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))


@pytest.fixture
def gpu(request):
    """The simulated CUDA driver where that is loaded, else OpenCL."""
    import devices
    import simulated

    if simulated.PRESENT:
        return devices.SimulatedCuda()
    return devices.OpenCl(request.getfixturevalue("queue").context)
