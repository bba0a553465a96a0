"""PyOpenCL and ffmpeg give the same results with their copies rerouted."""

import shutil
import sys
from pathlib import Path

import pytest
from preloading import ROOT
from test_opencl import compare

PYOPENCL_PROGRAM = [sys.executable, Path(__file__).parent / "opencl/pyopencl_program.py"]
WHEELS = ROOT / "build/venv/wheels"


def test_pyopencl(tmp_path):
    pytest.importorskip("pyopencl")
    _, counts = compare(PYOPENCL_PROGRAM, tmp_path)
    assert counts == {"up": 1, "down": 2, "busy_stream": 2}


@pytest.mark.skipif(
    not (WHEELS / "pyopencl").exists(), reason="needs PyOpenCL's wheel, from scripts/test --all"
)
def test_pyopencls_wheel_needs_no_loader_but_its_own(tmp_path):
    output, counts = compare(PYOPENCL_PROGRAM, tmp_path, PYTHONPATH=WHEELS)
    assert output.split()[1:] == ["libOpenCL-"]
    assert counts == {"up": 1, "down": 2, "busy_stream": 2}


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
@pytest.mark.parametrize(
    ("pixels", "planes", "filter"), [("yuv420p", 3, "transpose_opencl"), ("rgba", 1, "sobel_opencl")]
)
def test_ffmpegs_filters(pixels, planes, filter, tmp_path):
    options = (
        "-nostdin -v error -init_hw_device opencl=device:0.0 -filter_hw_device device -f lavfi"
        f" -i testsrc2=size=650x362:rate=3:duration=1"
        f" -vf format={pixels},hwupload,{filter},hwdownload,format={pixels}"
        " -f framemd5 -"
    )
    output, counts = compare(["ffmpeg", *options.split()], tmp_path)
    assert len({line.split()[-1] for line in output.splitlines() if not line.startswith("#")}) == 3
    assert counts == {"up": 3 * planes, "down": 3 * planes}
