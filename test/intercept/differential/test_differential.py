"""CUDA's programs run on whichever libcuda.so.1 the loader finds, and OpenCL's on a GPU or else on PoCL."""

import pytest
from compare import BUILD, NoDevice, compare


def compared(api, *arguments):
    if not (BUILD / f"bin/random_{api}").exists():
        pytest.skip("needs a build with CUDA")
    try:
        found = compare(api, *arguments)
    except NoDevice:
        pytest.skip("needs a GPU")
    assert not found.faults, "\n".join(found.faults)
    return found


@pytest.mark.parametrize("api", ["cuda", "opencl"])
def test_random_programs_see_no_difference(api):
    found = compared(api, 0, 40)
    assert found.programs == 40
    assert min(found.rerouted["forced", "h2d"], found.rerouted["forced", "d2h"]) > 10


@pytest.mark.parametrize("api", ["cuda", "opencl"])
def test_no_other_threads_work_lands_inside_a_copy(api):
    found = compared(api, 100, 12, "race", ["plain", "forced"])
    assert min(found.rerouted["forced", "h2d"], found.rerouted["forced", "d2h"]) > 0


@pytest.mark.parametrize("api", ["cuda", "opencl"])
def test_a_download_takes_no_private_memory_and_follows_advice(api):
    assert compared(api, 200, 6, "memory", ["plain", "forced"]).rerouted["forced", "d2h"] >= 12
