"""Each reference of a program's reaches the definition that it would have reached without us."""

import pytest
from preloading import BUILD, PRELOAD, compiled, run, run_counted

PRELOADS = pytest.mark.parametrize(
    "preload", [PRELOAD, BUILD / "lib/libcopyplan-record.so"], ids=["run", "trace"]
)
BINDINGS = pytest.mark.parametrize("binding", ["-Wl,-z,lazy", "-Wl,-z,now"])

HOST = """
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char** words) {
  for (int i = 1; i < count; ++i) {
    void* module = dlopen(words[i], RTLD_LAZY | RTLD_LOCAL);
    int (*work)(void) = (int (*)(void))dlsym(module, "work");
    if (work) printf("%d\\n", work());
    if (work) dlclose(module);
  }
}
"""
CALLER = """
int clEnqueueWriteBuffer(void*, void*, int, long, long, void*, int, void*, void*);
static char data[1 << 20];
int work(void) { return clEnqueueWriteBuffer((void*)8, (void*)8, 1, 0, sizeof data, data, 0, 0, 0); }
"""


def library(folder, name, source, *flags):
    return compiled(folder, name, source, "-shared", "-fPIC", *flags)


def outputs(folder, preload, *modules):
    command = [compiled(folder, "host", HOST), *modules]
    return run(command, LD_PRELOAD=preload), run(command)


@PRELOADS
def test_a_variable_may_have_a_driver_functions_name(preload, tmp_path):
    source = """
    int (*cuMemcpyHtoD_v2)(void);
    static int seven(void) { return 7; }
    __attribute__((constructor)) static void load(void) { if (!cuMemcpyHtoD_v2) cuMemcpyHtoD_v2 = seven; }
    int work(void) { return cuMemcpyHtoD_v2(); }
    """
    assert outputs(tmp_path, preload, library(tmp_path, "loader.so", source)) == ("7\n", "7\n")


@PRELOADS
@BINDINGS
@pytest.mark.parametrize("beside", [[], ["libOpenCL.so.1"]], ids=["alone", "beside the loader"])
def test_a_module_reaches_a_driver_of_another_name(preload, binding, beside, tmp_path):
    modules = []
    for name, status in (("libmali.so.1", 11), ("libother.so.1", 12)):
        driver = library(tmp_path, name, f"int clEnqueueWriteBuffer(void) {{ return {status}; }}")
        modules.append(library(tmp_path, f"module{status}.so", CALLER, driver, binding))
    assert outputs(tmp_path, preload, *beside, *modules, modules[0]) == ("11\n12\n11\n",) * 2


@PRELOADS
@BINDINGS
def test_a_module_reaches_a_stub_of_its_own(preload, binding, tmp_path):
    source = "int cuMemcpyHtoD_v2(void) { return 13; } int work(void) { return cuMemcpyHtoD_v2(); }"
    assert outputs(tmp_path, preload, library(tmp_path, "stub.so", source, binding)) == ("13\n", "13\n")


@PRELOADS
def test_a_weak_reference_finds_no_driver_that_is_not_there(preload, tmp_path):
    source = "__attribute__((weak)) int cuMemcpy(void); int work(void) { return cuMemcpy != 0; }"
    assert outputs(tmp_path, preload, library(tmp_path, "weak.so", source)) == ("0\n", "0\n")


COPYING = """
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
static char data[1 << 20];
static int status = -1;
__attribute__((constructor)) static void copy(void) {
  cl_platform_id platform;
  cl_device_id device;
  clGetPlatformIDs(1, &platform, 0);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, 0);
  cl_context context = clCreateContext(0, 1, &device, 0, 0, 0);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, 0);
  cl_mem buffer = clCreateBuffer(context, 0, sizeof data, 0, 0);
  __typeof__(&clEnqueueReadBuffer) volatile by_address = clEnqueueReadBuffer;
  status = clEnqueueWriteBuffer(queue, buffer, 1, 0, sizeof data, data, 0, 0, 0) |
           by_address(queue, buffer, 1, 0, sizeof data, data, 0, 0, 0);
}
int work(void) { return status; }
int main(void) { return status; }
"""


@pytest.mark.parametrize("flags", [["-Wl,-z,lazy"], ["-Wl,-z,now"], ["-fno-plt"]], ids=str)
def test_a_modules_constructor_is_rerouted(flags, tmp_path):
    command = [compiled(tmp_path, "host", HOST), library(tmp_path, "m.so", COPYING, "-lOpenCL", *flags)]
    output, counts = run_counted(command, tmp_path, COPYPLAN_RUN_FORCE=1)
    assert (output, counts["up"], counts["down"]) == ("0\n", 1, 1)


@pytest.mark.parametrize("flags", [["-fno-pie", "-no-pie"], ["-pie", "-Wl,-z,now"]], ids=str)
def test_a_program_is_rerouted_however_it_is_linked(flags, tmp_path):
    program = compiled(tmp_path, "program", COPYING, "-lOpenCL", *flags)
    counts = run_counted([program], tmp_path, COPYPLAN_RUN_FORCE=1)[1]
    assert (counts["up"], counts["down"]) == (1, 1)


def test_a_module_without_the_usual_start_up_code_is_rerouted(tmp_path):
    source = COPYING.replace("__attribute__((constructor)) ", "").replace(
        "{ return status", "{ copy(); return status", 1
    )
    module = library(tmp_path, "m.so", source, "-lOpenCL", "-nostartfiles")
    output, counts = run_counted([compiled(tmp_path, "host", HOST), module], tmp_path, COPYPLAN_RUN_FORCE=1)
    assert (output, counts["up"], counts["down"]) == ("0\n", 1, 1)


@PRELOADS
@BINDINGS
def test_a_deeply_bound_module_reaches_its_own_driver_every_time(preload, binding, tmp_path):
    source = """
    #include <dlfcn.h>
    #include <stdio.h>
    int main(int count, char** words) {
      dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_GLOBAL);
      int (*work)(void) = (int (*)(void))dlsym(dlopen(words[1], RTLD_LAZY | RTLD_DEEPBIND), "work");
      printf("%d\\n", work() + work());
    }
    """
    driver = library(tmp_path, "libmali.so.1", "int clEnqueueWriteBuffer(void) { return 11; }")
    module = library(tmp_path, "module.so", CALLER, driver, binding)
    assert run([compiled(tmp_path, "host", source), module], LD_PRELOAD=preload) == "22\n"


def test_a_callback_that_is_still_to_come_is_given_as_the_reason(tmp_path):
    pending = "clSetEventCallback(clCreateUserEvent(context, 0), CL_COMPLETE, (void*)copy, 0); status ="
    program = compiled(tmp_path, "program", COPYING.replace("  status =", pending), "-lOpenCL")
    assert run_counted([program], tmp_path, COPYPLAN_RUN_FORCE=1)[1] == {"processes": 1, "unseen_work": 2}


@pytest.mark.parametrize(
    ("call", "counts"),
    [
        ('clGetExtensionFunctionAddress("clIcdGetPlatformIDsKHR");', {"up": 1, "down": 1}),
        (
            "clSetEventCallback(clCreateUserEvent(context, 0), CL_COMPLETE, (void*)copy, 0);",
            {"unseen_work": 2},
        ),
    ],
)
def test_a_first_call_that_only_the_loader_can_bind_hides_no_later_work(call, counts, tmp_path):
    rival = library(tmp_path, "rival.so", f"void {call.split('(')[0]}(void) {{}}")
    source = COPYING.replace("  status =", f"{call} status =")
    module = library(tmp_path, "m.so", source, "-lOpenCL", "-Wl,-z,lazy,-z,nodelete", "-w")
    command = [compiled(tmp_path, "host", HOST), rival, module]
    assert run_counted(command, tmp_path, COPYPLAN_RUN_FORCE=1) == ("0\n", {"processes": 1, **counts})


def test_a_child_may_load_a_library_whenever_it_was_forked(tmp_path):
    source = """
    #include <dlfcn.h>
    #include <pthread.h>
    #include <sys/wait.h>
    #include <unistd.h>
    static void* look_up(void* library) { for (;;) dlsym(library, "puts"); }
    int main(int count, char** words) {
      pthread_t thread;
      pthread_create(&thread, 0, look_up, dlopen("libc.so.6", RTLD_NOW));
      for (int i = 0, status; i < 300; ++i) {
        if (fork() == 0) alarm(30), _exit(!dlopen(words[1], RTLD_NOW));
        if (wait(&status) < 0 || status != 0) return 1;
      }
      _exit(0);
    }
    """
    assert (
        run([compiled(tmp_path, "forks", source), library(tmp_path, "m.so", "int one;")], LD_PRELOAD=PRELOAD)
        == ""
    )
