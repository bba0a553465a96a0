// Another preloaded library, of the kind that profilers and GPU sharers are.
#include <dlfcn.h>
#include <stddef.h>
#include <sys/types.h>

int cuMemcpyHtoD_v2(unsigned long long to, const void* from, size_t size) {
  int (*real)(unsigned long long, const void*, size_t) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), __func__);
  return real(to, from, size);
}

int cuMemcpyDtoH_v2(void* to, unsigned long long from, size_t size) {
  int (*real)(void*, unsigned long long, size_t) = dlsym(RTLD_NEXT, __func__);
  return real(to, from, size);
}

// It would call itself for ever if RTLD_NEXT were taken from another library's place.
pid_t getppid(void) {
  pid_t (*real)(void) = dlsym(RTLD_NEXT, __func__);
  return real();
}
