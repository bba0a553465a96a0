"""Fixtures for the tests of the installed Python package, which PYTHONPATH locates."""

import os
from pathlib import Path

import devices
import pytest
import simulated
from exports import command, favouring_staging
from isolation import SOURCES, isolated


@pytest.fixture(scope="session", autouse=True)
def _isolated_session(request, tmp_path_factory):
    # Only the GPU's tests, run alone, may be given a profile.
    only_gpu = all(item.path.name.startswith("test_gpu") for item in request.session.items)
    with isolated(tmp_path_factory, unset=() if only_gpu else SOURCES):
        yield


@pytest.fixture(scope="session")
def queue(_isolated_session):
    import pyopencl

    return pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))


@pytest.fixture(scope="session")
def probed(queue):
    """The user's database, once a first question has had the wheel's own command probe the device."""
    import copyplan

    copyplan.plan("15MB", device=queue, goal="cpu")  # A plainer one would get only the core curves.
    return Path(os.environ["XDG_STATE_HOME"]) / "copyplan" / "copyplan.db"


@pytest.fixture(scope="session")
def exported(probed, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "profile.json"
    path.write_text(command("export"))
    return path


@pytest.fixture
def gpu(request):
    """The simulated CUDA driver where that is loaded, else OpenCL."""
    if simulated.PRESENT:
        return devices.SimulatedCuda()
    return devices.OpenCl(request.getfixturevalue("queue").context)


@pytest.fixture
def staging(gpu, tmp_path):
    """A client that sends all it can through the ring."""
    import copyplan

    name = simulated.device_name() if simulated.PRESENT else gpu.device.device.name
    with copyplan.Client(profile=favouring_staging(name, tmp_path)) as client:
        client.prepare(gpu.device)
        yield client
