"""Fixtures for the tests of load and save, on the installed package that PYTHONPATH locates."""

import sys
from pathlib import Path

import pytest
from isolation import isolated

sys.path.append(str(Path(__file__).parent.parent / "python"))


@pytest.fixture(scope="session", autouse=True)
def _isolated_session(tmp_path_factory):
    with isolated(tmp_path_factory):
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
