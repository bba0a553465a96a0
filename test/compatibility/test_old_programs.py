"""Version 1's examples, built against version 1's headers and run with today's library."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from harness import BIN, ROOT

NO_SUCH_DEVICE = 5
PROFILE = ROOT / "test/compatibility/nvidia_export1.json"


def run(*command, **environment):
    finished = subprocess.run(
        command, env={**os.environ, **environment}, capture_output=True, text=True, check=False
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def prefix(version1, tmp_path_factory):
    """Today's installation, with the old headers in place of its own."""
    folder = tmp_path_factory.mktemp("prefix")
    for component in ("library", "development"):
        run("cmake", "--install", BIN.parent, "--prefix", folder, "--component", component)
    shutil.rmtree(folder / "include")
    shutil.copytree(version1 / "include", folder / "include")
    return folder


@pytest.fixture(scope="module")
def examples(version1, prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    run("cmake", "-GNinja", "-S", version1 / "examples", "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder)
    return folder


@pytest.fixture(scope="module")
def python_output(version1):
    """Its question probes the OpenCL device, so the user's database has a profile afterwards."""
    return run(sys.executable, version1 / "examples/roundtrip.py")


def test_the_c_example_gets_the_answers_of_the_command(examples):
    def best(size):
        return json.loads(run(BIN / "copyplan", "--profile", PROFILE, "plan", size, "--json"))["best"]

    planned = best("15MB")
    assert run(examples / "ask", "15MB", COPYPLAN_PROFILE=str(PROFILE)).splitlines() == [
        f"15000000 bytes: {planned['strategy']}, {planned['seconds'] * 1e3:.3g} ms",
        *(f"{size} bytes: {best(str(size))['strategy']}" for size in (1, 10**3, 10**6, 10**9)),
    ]


def test_the_python_example_runs(python_output):
    assert re.match(r"all of it: \w+/\w+, \S+ ms\nhalf of it: Outcome", python_output)


def test_the_opencl_example_runs_without_a_profile(examples, tmp_path):
    output = run(examples / "roundtrip_opencl", XDG_STATE_HOME=str(tmp_path))
    assert output.startswith("uploaded by pageable/copy\nbecause ")


@pytest.mark.usefixtures("python_output")
def test_the_opencl_example_follows_a_profile(examples):
    output = run(examples / "roundtrip_opencl")
    assert re.match(r"uploaded by \w+/\w+\n", output)
    assert "profile" not in output


def test_the_cuda_example_runs(examples):
    if not shutil.which("nvcc"):
        pytest.skip("needs the CUDA toolkit")
    # It links the CUDA runtime, which does not run on the simulated driver.
    finished = subprocess.run([examples / "roundtrip_cuda"], capture_output=True, text=True, check=False)
    if finished.returncode == NO_SUCH_DEVICE:
        pytest.skip(f"built, but needs an NVIDIA GPU ({finished.stderr.strip()})")
    assert finished.returncode == 0, finished.stderr
    assert re.match(r"uploaded by \w+/\w+\n", finished.stdout)
