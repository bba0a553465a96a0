"""Probing, planning, the library, `run` and `trace` on the simulated driver's older and odder editions."""

import ctypes
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import BIN, ROOT, Daemon

EDITIONS = BIN.parent / "simulated_cuda"
BATCHES = {"pageable/batch", "pinned/batch"}
REGISTERED = {"registered/copy", "registered/rect", "registered/kernel", "registered/zero_copy"}
KERNELS = {"pinned/kernel", "registered/kernel", "pinned/zero_copy", "registered/zero_copy"}
MANAGED = {"managed/on_demand", "managed/prefetch"}
LOST = {
    "10.2": BATCHES | KERNELS | MANAGED,
    "11.4": BATCHES,
    "integrated": REGISTERED | {"managed/prefetch"},
    "wsl2": {"registered/kernel", "managed/prefetch"},
}
# With these caps the pinned pools are too large for the WSL2 edition, as a normal probe's are for WSL2.
CONFIG = """
probe: {effort: quick, time_budget: 1s, host_memory: 200MiB, device_memory: 64MiB, retries: 0}
"""


@dataclass
class Edition:
    name: str
    folder: Path

    @property
    def variables(self):
        return {"LD_LIBRARY_PATH": str(EDITIONS / self.name), "OCL_ICD_VENDORS": str(self.folder)}

    def attempt(self, *command, **variables):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("COPYPLAN_")}
        own = {"COPYPLAN_SYSTEM_SOCKET": str(self.folder / "absent"), **self.variables, **variables}
        return subprocess.run(
            list(map(str, command)),
            env=inherited | own,
            cwd=ROOT / "test",
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )

    def output(self, *command, **variables):
        done = self.attempt(*command, **variables)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def passes(self, program, cases):
        """Runs these cases of a doctest program. A star stands for a comma."""
        said = self.output(BIN / program, "--test-case=" + ",".join(cases), COPYPLAN_TEST_API="cuda")
        assert f"test cases: {len(cases)} | {len(cases)} passed" in " ".join(said.split())


@pytest.fixture(scope="module", params=LOST)
def edition(request, tmp_path_factory):
    return Edition(request.param, tmp_path_factory.mktemp("edition"))


@pytest.fixture(scope="module")
def profile(edition):
    path = edition.folder / "profile.json"
    with Daemon(edition.folder, CONFIG, env=edition.variables) as daemon:
        path.write_text(edition.output(BIN / "copyplan", "export", "--socket", daemon.settle().socket))
    return path


@pytest.mark.parametrize(
    ("name", "has", "lacks"),
    [
        (
            "10.2",
            "cuDeviceGetUuid",
            ["cuGetProcAddress", "cuDeviceGetUuid_v2", "cuDevicePrimaryCtxRelease_v2"],
        ),
        ("11.4", "cuGetProcAddress", ["cuGetProcAddress_v2", "cuCtxGetId", "cuStreamGetId_ptsz"]),
    ],
)
def test_an_old_edition_really_lacks_the_newer_functions(name, has, lacks):
    driver = ctypes.CDLL(str(EDITIONS / name / "libcuda.so.1"))
    assert [symbol for symbol in [has, *lacks] if hasattr(driver, symbol)] == [has]
    if has == "cuGetProcAddress":
        found = ctypes.byref(ctypes.c_void_p())
        asked = [(b"cuInit", 11040), (b"cuCtxGetId", 11040), (b"cuCtxGetId", 12000)]
        statuses = [
            driver.cuGetProcAddress(symbol, found, since, ctypes.c_uint64()) for symbol, since in asked
        ]
        assert [status == 0 for status in statuses] == [True, False, False]


def test_a_probe_loses_only_what_the_driver_lacks(edition, profile):
    (measured,) = json.loads(profile.read_text())["profiles"]
    unavailable = measured["unavailable"]
    assert {entry["strategy"] for entry in unavailable} == LOST[edition.name] | {"pageable/zero_copy"}
    assert [entry for entry in unavailable if entry["failed"]] == []
    assert bool(measured["device"].get("pci_address")) == (edition.name != "integrated")


@pytest.mark.parametrize(
    "question", [[], ["--memory", "any"], ["--rows", "1000"], ["--pieces", "1000"]], ids=str
)
def test_a_plan_is_given(edition, profile, question):
    plan = json.loads(
        edition.output(BIN / "copyplan", "plan", "1MB", *question, "--profile", profile, "--json")
    )
    assert plan["best"]["strategy"] not in LOST[edition.name]
    assert plan["best"]["seconds"] > 0


def test_a_question_about_kernels_is_answered_or_told_why_not(edition, profile):
    done = edition.attempt(BIN / "copyplan", "plan", "1MB", "--gpu-passes", "1", "--profile", profile)
    assert ("could not run kernels" in done.stderr, done.returncode) == (
        (True, 2) if edition.name == "10.2" else (False, 0)
    )


def test_the_library_copies_exactly(edition):
    cases = [
        "threads share a CUDA mover",
        "copies keep the stream's order",
        "CUDA copies need no profile",
        "a stream at a destroyed one's address does not disturb its copy",
    ]
    if edition.name != "integrated":  # These register memory.
        cases += [
            "separate CUDA blocks travel as one job",
            "another thread's capture survives*",
            "a mover outlives a reset*",
            "a mover outlives the context*",
        ]
    edition.passes("test_client", cases)
    every_strategy = [] if edition.name == "10.2" else ["every strategy moves exactly its bytes"]
    edition.passes("test_transfer", ["deferred copies wait for earlier work*", *every_strategy])


def ways_into(edition):
    """The runtime looks each function up with dlsym until CUDA 11.3, and uses cuGetProcAddress_v2 from 12."""
    return {"10.2": "handle", "11.4": "proc_address_v1"}.get(edition.name, "proc_address")


@pytest.mark.parametrize("part", ["forms", "left", "contexts"])
def test_run_reroutes_copies_and_keeps_their_bytes(edition, profile, part):
    """Given the report's counters, the program itself checks that each copy was rerouted, and only once."""
    program = [BIN / "cuda_program", ways_into(edition), part]
    run = [BIN / "copyplan", "run", "--profile", profile, "--report", "--json", "--"]
    done = edition.attempt(*run, *program, COPYPLAN_RUN_FORCE="1")
    assert (done.returncode, done.stdout) == (0, edition.output(*program)), done.stderr
    assert json.loads(done.stderr)["rerouted"]["h2d"]["calls"] > 0


def traced(edition, profile, folder, *program):
    """Returns what the program printed, and the recording's groups."""
    path = folder / "recording"
    said = edition.output(BIN / "copyplan", "trace", "--profile", profile, "-o", path, "--", *program)
    recording = json.loads(path.read_text())
    assert [device["uuid"][:8] for device in recording["devices"]] == ["50515151"]
    return said, recording["groups"]


def total(groups, operation, figure="calls"):
    return sum(group[figure] for group in groups if group["operation"] == operation)


def test_trace_counts_each_copy_once(edition, profile, tmp_path):
    program = [BIN / "cuda_program", ways_into(edition), "forms"]
    said, groups = traced(edition, profile, tmp_path, *program)
    assert said == edition.output(*program)
    pageable = [group for group in groups if group["memory"] == "pageable"]
    assert total(pageable, "upload") == said.count(" up: status 0") > 0
    assert total(pageable, "download") == said.count(" down: status 0") > 0


# Each context has the address of the one before, and a device timer must not keep that one's events.
MODULE = """
#include <stddef.h>
static _Alignas(4096) char pageable[4 << 20];
int work(void) {
  int failed = cuInit(0);
  for (int round = 0; round < 3; ++round) {
    void *context, *device, *pinned;
    failed |= cuCtxCreate_v2(&context, 0, 0);
    failed |= cuMemAlloc_v2(&device, sizeof pageable);
    if (cuMemHostRegister_v2(pinned = pageable, sizeof pageable, 0))
      failed |= cuMemAllocHost_v2(&pinned, sizeof pageable);
    failed |= cuMemcpyHtoDAsync_v2(device, pinned, sizeof pageable, NULL);
    failed |= cuStreamSynchronize(NULL);
    failed |= pinned == pageable ? cuMemHostUnregister(pinned) : cuMemFreeHost(pinned);
    failed |= cuCtxDestroy_v2(context);
  }
  return failed;
}
"""
HOST = """
#include <dlfcn.h>
int main(int count, char** words) { return ((int (*)(void))dlsym(dlopen(words[1], RTLD_LAZY), "work"))(); }
"""


def test_trace_times_a_linked_modules_copies_in_each_context(edition, profile, tmp_path):
    linked = ["-shared", "-fPIC", "-Wl,-z,lazy", EDITIONS / edition.name / "libcuda.so.1"]
    for name, source, flags in (("module", MODULE, linked), ("host", HOST, ["-ldl"])):
        (tmp_path / f"{name}.c").write_text(source)
        lax = "-Wno-implicit-function-declaration"
        edition.output("gcc", lax, "-o", tmp_path / name, tmp_path / f"{name}.c", *flags)
    _, groups = traced(edition, profile, tmp_path, tmp_path / "host", tmp_path / "module")
    assert total(groups, "upload") == 3
    assert total(groups, "unpin", "bytes") == 3 * (4 << 20)
    assert not any(group.get("untimed", {}).get("calls") for group in groups)
