"""Every call that takes a stream must be kept out of a staged copy, so each needs a stand-in."""

import re
import shutil
from pathlib import Path

import pytest
from preloading import PRELOAD, compiled, run

ONLY_ASKING = re.compile(r"cuStream(Get\w+|IsCapturing|Query|Synchronize)|cuGraphInstantiateWithParams")

COUNTING = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
int main(int count, char** words) {
  void* driver = dlopen(words[1], RTLD_NOW);
  for (int i = 2; i < count; ++i) {
    Dl_info found;
    dladdr(dlsym(driver, words[i]), &found);
    if (!strstr(found.dli_fname, "libcopyplan-run")) puts(words[i]);
  }
}
"""


def unhooked(folder, driver, names):
    stubs = compiled(
        folder, driver, "".join(f"void {name}(void) {{}}\n" for name in names), "-shared", "-fPIC"
    )
    return run([compiled(folder, "counting", COUNTING), stubs, *names], LD_PRELOAD=PRELOAD).split()


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the CUDA toolkit")
def test_each_of_cudas_has_one(tmp_path):
    header = (Path(shutil.which("nvcc")).resolve().parents[1] / "include/cuda.h").read_text()
    names = sorted(set(re.findall(r"__CUDA_API_PT(?:SZ|DS)\((cu\w+)\)", header)))
    assert len(names) > 80
    missing = unhooked(tmp_path, "libcuda.so.9", [*names, *(f"{name}_ptsz" for name in names)])
    assert [name for name in missing if not ONLY_ASKING.match(name)] == []


def test_each_of_opencls_has_one(tmp_path):
    headers = "".join(path.read_text() for path in Path("/usr/include/CL").glob("*.h"))
    names = sorted(set(re.findall(r"\b(clEnqueue\w+)\(", headers)))
    assert len(names) > 40
    assert unhooked(tmp_path, "libOpenCL.so.9", names) == []
