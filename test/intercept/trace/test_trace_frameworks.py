"""On an NVIDIA GPU, a copy is put down to the user's line, and not to the framework's."""

import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from tracing import HERE, MIB, calls_with, trace


def traced(framework, folder):
    if not Path("/dev/nvidiactl").exists() or not find_spec(framework.replace("pytorch", "torch")):
        pytest.skip(f"needs a GPU and {framework}")
    command = [sys.executable, HERE / "framework_steps.py", framework]
    steps = trace(command, folder, XLA_PYTHON_CLIENT_PREALLOCATE="false")
    for mark, operation in (("up", "upload"), ("down", "download")):
        groups = steps.at(f"{framework} {mark}", operation)
        assert sum(group["bytes"] for group in groups) // MIB == 64, steps.text
        assert {steps.site_of(group)["framework"] for group in groups} == {framework}
    return steps


@pytest.mark.parametrize("framework", ["cupy", "jax", "numba"])
def test_the_line_is_the_users(framework, tmp_path):
    traced(framework, tmp_path)


def test_pytorch(tmp_path):
    steps = traced("pytorch", tmp_path)
    for group in (steps.one("item", "download"), steps.one("pinned and blocking", "upload")):
        assert group["waited_seconds"] > 10 * group["seconds"] > 0
        assert calls_with(group, "blocking") == 1
    in_turn = steps.one("in turn", "upload")
    assert calls_with(in_turn, "overlappable") >= 6
    assert in_turn["overlappable_kernel_seconds"] > 0
