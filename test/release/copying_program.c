// A CUDA program that knows nothing of copyplan. It reaches the driver both through the linker and through
// dlsym.
#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { size = 4 << 20 };
static CUdeviceptr on_device;
static unsigned char data[size], back[size];

static void check(CUresult result) {
  if (result != CUDA_SUCCESS) abort();
}

// The recorder must tell these two apart, though their stacks have the same shape.
static void upload_first(void) { check(cuMemcpyHtoD(on_device, data, size)); }
static void upload_again(void) { check(cuMemcpyHtoD(on_device, data, size)); }

int main(void) {
  CUcontext context = NULL;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  check(cuMemAlloc(&on_device, size));
  for (int i = 0; i < size; ++i) data[i] = (unsigned char)(i % 251);
  for (int i = 0; i < 3; ++i) upload_first();
  for (int i = 0; i < 2; ++i) upload_again();
  CUresult (*download)(void*, CUdeviceptr, size_t) =
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemcpyDtoH_v2");
  check(download(back, on_device, size));
  return memcmp(data, back, size) != 0;
}
