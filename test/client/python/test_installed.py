"""What `cmake --install` and the wheel hold, and the examples built against them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import copyplan
import pytest
from harness import BIN, ROOT

EXAMPLES = ROOT / "client" / "examples"
SIMULATED = BIN.parent / "simulated_cuda"
PACKAGE = Path(copyplan.__file__).parent


def run(*command, **environment):
    finished = subprocess.run(
        command, env={**os.environ, **environment}, capture_output=True, text=True, check=False
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    for component in ("library", "development", "command", "daemon"):
        run("cmake", "--install", BIN.parent, "--prefix", folder, "--component", component)
    return folder


@pytest.fixture(scope="module")
def library(prefix):
    return next(prefix.rglob("libcopyplan.so"))


@pytest.fixture(scope="module")
def examples(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    warnings = "-Wall -Wextra -Wpedantic -Werror"
    run(
        "cmake",
        "-GNinja",
        "-S",
        EXAMPLES,
        "-B",
        folder,
        f"-DCMAKE_PREFIX_PATH={prefix}",
        CFLAGS=warnings,
        CXXFLAGS=warnings,
    )
    run("cmake", "--build", folder)
    return folder


def test_the_library_exports_exactly_what_its_header_declares(prefix, library):
    declared = re.findall(
        r"^COPYPLAN_API [^(]*?(copyplan_\w+)\(", (prefix / "include/copyplan.h").read_text(), re.M
    )
    symbols = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    assert set(symbols) - {"COPYPLAN_1"} == {f"{name}@@COPYPLAN_1" for name in declared}
    dynamic = run("readelf", "--dynamic", library)
    assert "[libcopyplan.so.1]" in dynamic
    assert not re.search("cuda|OpenCL|PATH", dynamic)


def test_the_installed_command_finds_its_worker(prefix, tmp_path):
    assert "opencl:0" in run(prefix / "bin/copyplan", "--db", tmp_path / "new.db", "devices")
    assert copyplan.__version__ in run(prefix / "bin/copypland", "--version")


def test_the_c_example_builds_through_cmake_and_pkg_config(examples, library, probed, tmp_path):
    flags = run(
        "pkg-config", "--cflags", "--libs", "copyplan", PKG_CONFIG_PATH=str(library.parent / "pkgconfig")
    )
    run("cc", "-std=c99", "-pedantic-errors", EXAMPLES / "ask.c", "-o", tmp_path / "ask", *shlex.split(flags))
    output = run(tmp_path / "ask", "1MiB", LD_LIBRARY_PATH=str(library.parent))
    assert output.startswith(f"1048576 bytes: {copyplan.plan('1MiB').best.strategy},")
    assert run(examples / "ask", "1MiB") == output


def test_the_opencl_and_python_examples_run(examples, probed):
    assert re.match(r"uploaded by \w+/\w+\n", run(examples / "roundtrip_opencl"))
    assert "half of it: Outcome" in run(sys.executable, EXAMPLES / "roundtrip.py")


def test_the_cuda_example_runs(examples):
    if not shutil.which("nvcc"):
        pytest.skip("needs the CUDA toolkit")
    finished = subprocess.run([examples / "roundtrip_cuda"], capture_output=True, text=True, check=False)
    if finished.returncode == 5:
        pytest.skip(f"built, but needs an NVIDIA GPU ({finished.stderr.strip()})")
    assert finished.returncode == 0, finished.stderr


def test_the_wheel_is_typed_and_suits_every_python():
    assert (PACKAGE / "py.typed").exists()
    assert "Tag: py3-none-linux" in next(PACKAGE.parent.glob("copyplan-*.dist-info/WHEEL")).read_text()
    assert copyplan.__version__ in run(PACKAGE.parent / "bin/copyplan", "--version")


@pytest.mark.skipif(not (SIMULATED / "libcuda.so.1").exists(), reason="needs a build with CUDA")
def test_the_wheel_reroutes_a_programs_copies_without_a_probe(tmp_path):
    program = [sys.executable, ROOT / "test/support/copying_program.py"]
    command = [sys.executable, "-m", "copyplan", "--db", tmp_path / "absent.db", "run", "--report", "--"]
    settings = {"COPYPLAN_RUN_FORCE": "1", "LD_LIBRARY_PATH": str(SIMULATED)}
    assert "run: rerouted" in run("sh", "-c", '"$@" 2>&1', "sh", *command, *program, **settings)
    assert not (tmp_path / "absent.db").exists()


def test_the_wheels_launcher_leaves_no_trace_in_a_program():
    launcher = ["env", "-i", f"PYTHONPATH={PACKAGE.parent}", sys.executable, "-B", "-m", "copyplan", "run"]
    expected = [f"PYTHONPATH={PACKAGE.parent}", f"LD_PRELOAD={PACKAGE}/lib/libcopyplan-run.so"]
    assert run(*launcher, "env").splitlines() == expected
    recorder = run(*launcher[:-1], "trace", "printenv", "LD_PRELOAD")
    assert recorder.strip() == f"{PACKAGE}/lib/libcopyplan-record.so"
    ignored = ["grep", "SigIgn", "/proc/self/status"]
    assert run(*launcher, *ignored) == run(*ignored)


@pytest.mark.parametrize("trap", ["", "trap '' PIPE;", "trap '' XFSZ;"])
def test_the_wheels_command_hands_on_the_signals_that_its_caller_ignores(trap):
    shell = [
        "sh",
        "-c",
        f'{trap} exec "$@" sh -c "grep SigIgn /proc/self/status; env | grep -c CALLERS; :"',
        "sh",
    ]
    assert run(*shell, PACKAGE.parent / "bin/copyplan", "run") == run(*shell, "env")
