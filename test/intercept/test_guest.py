"""What a program that never copies pays for having us preloaded."""

import re
import shutil
import sys

import pytest
from preloading import BUILD, PRELOAD, REROUTER, compiled, run, run_counted

RECORDER = BUILD / "lib/libcopyplan-record.so"


def needed(library):
    return set(re.findall(r"NEEDED.*\[(.*?)\.so", run(["readelf", "-d", library])))


def exported(library):
    return run(["nm", "-D", "--defined-only", "--format=just-symbols", library]).split()


def test_they_need_only_the_c_library():
    parts_of_glibc = {"libc", "libdl", "libpthread", "ld-linux-x86-64", "ld-linux-aarch64"}
    assert needed(PRELOAD) <= parts_of_glibc
    assert needed(RECORDER) <= parts_of_glibc
    assert needed(REROUTER) <= parts_of_glibc | {"libm"}


def test_they_export_no_name_of_a_drivers():
    ours = {"dlsym", "__asan_default_options", "__gmon_start__", "copyplan_front_end"}
    assert set(exported(RECORDER)) == ours
    assert set(exported(PRELOAD)) == ours | {"copyplan_run_is_preloaded"}
    assert [name for name in exported(REROUTER) if not name.startswith("copyplan_reroute_")] == []


def test_a_shell_gains_one_library_and_no_thread_or_file():
    look = ["sh", "-c", "grep Threads /proc/$$/status; ls /proc/$$/fd; grep -o '/.*' /proc/$$/maps; :"]
    plain, entered = run(look).split(), run(look, LD_PRELOAD=PRELOAD).split()
    assert entered[:2] == ["Threads:", "1"]
    assert set(entered) - set(plain) == {str(PRELOAD.resolve())}


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_shell_opens_nothing_more(tmp_path):
    def opened(*options):
        run(["strace", "-o", tmp_path / "calls", "-e", "trace=%file", *options, "sh", "-c", "true"])
        return set(re.findall(r'"(/[^"]*)"', (tmp_path / "calls").read_text()))

    assert opened("-E", f"LD_PRELOAD={PRELOAD}") - opened() == {str(PRELOAD)}


def test_children_are_counted(tmp_path):
    assert run_counted(["sh", "-c", "env true; env true; :"], tmp_path)[1] == {"processes": 5}


def test_counters_that_are_missing_or_short_are_ignored(tmp_path):
    (tmp_path / "short").touch()
    for name in ("short", "missing", "."):
        run(["true"], LD_PRELOAD=PRELOAD, COPYPLAN_RUN_COUNTERS=tmp_path / name)


LOOK_UPS = """
import ctypes, os
libc = ctypes.CDLL(None)
libc.dlsym.restype, libc.dlerror.restype = ctypes.c_void_p, ctypes.c_char_p
for handle in (None, libc._handle, ctypes.CDLL("libm.so.6")._handle):
    for name in (b"cuMemcpy", b"cuGetProcAddress_v2", b"no_such_symbol", b"getpid", b"ffi_call"):
        found = libc.dlsym(ctypes.c_void_p(handle), name)
        error = libc.dlerror()
        print(name, bool(found), error and error.split(b": ", 1)[1])
print(os.getppid())
"""


def test_dlsym_finds_what_it_would_have():
    """From libffi, RTLD_DEFAULT sees ffi_call, which is in no global scope. No driver is loaded."""
    command = [sys.executable, "-c", LOOK_UPS]
    assert run(command, LD_PRELOAD=PRELOAD) == run(command)


def test_rtld_next_starts_from_the_caller():
    command = [sys.executable, "-c", "import os; print(os.getppid())"]
    assert run(command, LD_PRELOAD=f"{PRELOAD} {BUILD}/lib/libneighbour.so") == run(command)


DRIVER_TEST = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
static void look(void) {
  printf("%d ", dlsym(RTLD_DEFAULT, "clCreateBuffer") != NULL);
  printf("%d ", dlerror() != NULL);
  printf("%d ", dlsym(RTLD_NEXT, "clCreateBuffer") != NULL);
  printf("%d\\n", dlerror() != NULL);
}
int main(void) {
  look();
  dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  look();
  dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_GLOBAL);
  look();
}
"""


def test_a_program_finds_a_driver_only_in_its_own_scope(tmp_path):
    command = [compiled(tmp_path, "look", DRIVER_TEST, "-ldl")]
    assert run(command, LD_PRELOAD=PRELOAD) == run(command) == "0 1 0 1\n0 1 0 1\n1 0 1 0\n"


@pytest.mark.parametrize("flag", ["-fsanitize=address", "-fsanitize=thread", "-pg"])
def test_an_instrumented_program_runs(flag, tmp_path):
    program = compiled(tmp_path, "checked", "int main(void) {}", flag)
    run(["env", "-C", tmp_path, "setarch", "-R", program], LD_PRELOAD=PRELOAD, ASAN_OPTIONS="detect_leaks=0")
