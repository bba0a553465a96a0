"""On an NVIDIA GPU, a checkpoint thread never sees a mixture of two training steps."""

import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from preloading import BUILD, run, run_counted

pytestmark = pytest.mark.skipif(
    not Path("/dev/nvidiactl").exists() or not find_spec("torch"), reason="needs a GPU and PyTorch"
)
SNAPSHOTS = [sys.executable, Path(__file__).with_name("snapshots.py")]


@pytest.mark.parametrize(
    ("how", "size"), [("cpu", 32), ("cpu", 160), ("copy_", 2), ("copy_", 3), ("copy_", 64)]
)
def test_a_rerouted_copy_is_one_operation(how, size, tmp_path):
    output, counts = run_counted([*SNAPSHOTS, how, size], tmp_path)
    mixed, seen, _ = map(int, output.split())
    assert mixed == 0 < seen
    assert counts["down" if how == "cpu" else "up"] > 0


def test_so_is_a_download_by_to():
    mixed, seen, staged = map(int, run([*SNAPSHOTS, "to", 96], PYTHONPATH=BUILD / "wheel/site").split())
    assert (mixed, seen) == (0, 40)
    assert staged > 0
