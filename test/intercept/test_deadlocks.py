"""Programs that end when run plainly, although their threads wait for each other, end under `run` too."""

import pytest
from preloading import BUILD, compiled, run_counted

DRIVER = BUILD / "simulated_cuda/libcuda.so.1"

PRELUDE = """
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
int cuInit(int), cuDevicePrimaryCtxRetain(void**, int), cuCtxSetCurrent(void*), cuMemAlloc_v2(void**, long);
int cuStreamCreate(void**, int), cuStreamSynchronize(void*), cuLaunchHostFunc(void*, void (*)(void*), void*);
int cuMemcpyHtoDAsync_v2(void*, void*, long, void*), cuMemsetD8_v2(void*, char, long);
int cuStreamBeginCapture_v2(void*, int), cuStreamEndCapture(void*, void**);
extern void *context, *device;
extern _Atomic int flag;
"""
PROGRAM = (
    PRELUDE
    + """
enum { size = 32 << 20 };
void *context, *device, *host, *blocking, *first, *second;
_Atomic int flag;
char* module;
void scene(void);
int main(int count, char** words) {
  cuInit(0), cuDevicePrimaryCtxRetain(&context, 0), cuCtxSetCurrent(context), cuMemAlloc_v2(&device, size);
  cuStreamCreate(&blocking, 0), cuStreamCreate(&first, 1), cuStreamCreate(&second, 1);
  host = calloc(1, size), module = words[1];
  cuMemcpyHtoDAsync_v2(device, host, size, first), cuStreamSynchronize(first);
  scene();
}
"""
)


def play(folder, scene, module=""):
    library = compiled(folder, "module.so", PRELUDE + module, "-shared", "-fPIC", DRIVER)
    program = compiled(folder, "program", PROGRAM + scene, "-rdynamic", DRIVER)
    assert run_counted([program, library], folder, COPYPLAN_RUN_FORCE=1)[1]["up"] >= 1


@pytest.fixture(autouse=True)
def _simulated():
    if not DRIVER.exists():
        pytest.skip("needs the simulated driver")


def test_a_constructor_may_enqueue_while_another_thread_copies(tmp_path):
    scene = """
    void* load(void* unused) { return cuCtxSetCurrent(context), dlopen(module, RTLD_NOW); }
    void scene(void) {
      pthread_t thread;
      pthread_create(&thread, 0, load, 0);
      while (!flag) usleep(1000);
      cuMemcpyHtoDAsync_v2(device, host, size, blocking);
      pthread_join(thread, 0);
    }
    """
    module = """
    __attribute__((constructor)) void f(void) { flag = 1, usleep(300000), cuMemsetD8_v2(device, 0, 16); }
    """
    play(tmp_path, scene, module)


def test_a_constructor_may_wait_for_a_thread_that_enqueues(tmp_path):
    module = """
    static void* work(void* unused) { return cuCtxSetCurrent(context), cuMemsetD8_v2(device, 0, 16), NULL; }
    __attribute__((constructor)) void f(void) {
      pthread_t thread;
      pthread_create(&thread, 0, work, 0), pthread_join(thread, 0);
    }
    """
    play(tmp_path, "void scene(void) { if (!dlopen(module, RTLD_LAZY)) abort(); }", module)


def test_a_capture_may_begin_while_a_copy_that_was_left_alone_waits(tmp_path):
    scene = """
    void hold(void* unused) { while (!flag) usleep(1000); }
    void* capture(void* graph) {
      cuCtxSetCurrent(context), usleep(500000);
      cuStreamBeginCapture_v2(second, 1), cuStreamEndCapture(second, &graph);
      return flag = 1, NULL;
    }
    void scene(void) {
      pthread_t thread;
      cuLaunchHostFunc(first, hold, 0);
      pthread_create(&thread, 0, capture, 0);
      for (int i = 0; i < 100; ++i) cuMemcpyHtoDAsync_v2(device, host, 2 << 20, first);
      pthread_join(thread, 0);
    }
    """
    play(tmp_path, scene)
