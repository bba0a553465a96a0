#include <cstring>

#include "intercept/cuda/copy_hooks.hpp"
#include "intercept/preload/hook.hpp"

namespace copyplan::intercept::cuda {

void* hooked(const char* name, void* found, int version, cuuint64_t flags,
             void* (*ask)(void*, const char*, int, cuuint64_t), void* real);

// `Status` is where CUDA 12 says why there is no such function, or nothing for CUDA 11.
template <class... Status>
struct ProcAddress {
  using Real = CUresult(const char*, void**, int, cuuint64_t, Status...);

  static void* ask(void* real, const char* name, int version, cuuint64_t flags) {
    void* found = nullptr;
    const CUresult result = reinterpret_cast<Real*>(real)(name, &found, version, flags, Status{}...);
    return result == CUDA_SUCCESS ? found : nullptr;
  }

  static CUresult get(Real* real, const char* name, void** found, int version, cuuint64_t flags,
                      Status... status) {
    const CUresult result = real(name, found, version, flags, status...);
    if (result == CUDA_SUCCESS && name && found && *found)
      *found = hooked(name, *found, version, flags, ask, reinterpret_cast<void*>(real));
    return result;
  }
};

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming): the names are CUDA's.
COPYPLAN_HOOK(cuGetProcAddress, driver_library, ProcAddress<>::get, CUDA_ERROR_NOT_INITIALIZED,
              (const char* name, void** found, int version, cuuint64_t flags), name, found, version, flags)
COPYPLAN_HOOK(cuGetProcAddress_v2, driver_library, ProcAddress<CUdriverProcAddressQueryResult*>::get,
              CUDA_ERROR_NOT_INITIALIZED,
              (const char* name, void** found, int version, cuuint64_t flags,
               CUdriverProcAddressQueryResult* status),
              name, found, version, flags, status)

// Each row: the name, its suffixes for the version and for the per-thread default stream, the version of CUDA
// that brought it, what stands in for it, its parameters and their names.
// clang-format off
#define COPIES(ROW) \
  ROW(cuMemcpy, , _ptds, 4000, Inferred::blocking, (CUdeviceptr to, CUdeviceptr from, size_t size), to, from, size) \
  ROW(cuMemcpyHtoD, _v2, _ptds, 3020, Upload::blocking, (CUdeviceptr to, const void* from, size_t size), \
      to, from, size) \
  ROW(cuMemcpyDtoH, _v2, _ptds, 3020, Download::blocking, (void* to, CUdeviceptr from, size_t size), \
      to, from, size) \
  ROW(cuMemcpyAsync, , _ptsz, 4000, Inferred::asynchronous, \
      (CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream), to, from, size, stream) \
  ROW(cuMemcpyHtoDAsync, _v2, _ptsz, 3020, Upload::asynchronous, \
      (CUdeviceptr to, const void* from, size_t size, CUstream stream), to, from, size, stream) \
  ROW(cuMemcpyDtoHAsync, _v2, _ptsz, 3020, Download::asynchronous, \
      (void* to, CUdeviceptr from, size_t size, CUstream stream), to, from, size, stream) \
  ROW(cuMemcpy2D, _v2, _ptds, 3020, ShapedCopy<CUDA_MEMCPY2D>::blocking, (const CUDA_MEMCPY2D* copy), copy) \
  ROW(cuMemcpy2DUnaligned, _v2, _ptds, 3020, ShapedCopy<CUDA_MEMCPY2D>::blocking, \
      (const CUDA_MEMCPY2D* copy), copy) \
  ROW(cuMemcpy3D, _v2, _ptds, 3020, ShapedCopy<CUDA_MEMCPY3D>::blocking, (const CUDA_MEMCPY3D* copy), copy) \
  ROW(cuMemcpy2DAsync, _v2, _ptsz, 3020, ShapedCopy<CUDA_MEMCPY2D>::asynchronous, \
      (const CUDA_MEMCPY2D* copy, CUstream stream), copy, stream) \
  ROW(cuMemcpy3DAsync, _v2, _ptsz, 3020, ShapedCopy<CUDA_MEMCPY3D>::asynchronous, \
      (const CUDA_MEMCPY3D* copy, CUstream stream), copy, stream) \
  BATCHES(ROW)

#if CUDA_VERSION >= 12080
#define BATCHES(ROW) \
  ROW(cuMemcpyBatchAsync, _v2, _ptsz, 13000, BatchCopy<>::asynchronous, \
      (CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count, CUmemcpyAttributes* attributes, \
       size_t* starts, size_t groups, CUstream stream), \
      to, from, sizes, count, attributes, starts, groups, stream) \
  ROW(cuMemcpyBatchAsync, , _ptsz, 12080, BatchCopy<size_t*>::asynchronous, \
      (CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count, CUmemcpyAttributes* attributes, \
       size_t* starts, size_t groups, size_t* failed, CUstream stream), \
      to, from, sizes, count, attributes, starts, groups, failed, stream)
#else
#define BATCHES(ROW)
#endif

#define DEFINE_BOTH(name, version, variant, since, body, ...) \
  COPYPLAN_HOOK(name##version, driver_library, body<false>, CUDA_ERROR_NOT_INITIALIZED, __VA_ARGS__) \
  COPYPLAN_HOOK(name##version##variant, driver_library, body<true>, CUDA_ERROR_NOT_INITIALIZED, __VA_ARGS__)
#define LIST_BOTH(name, version, variant, ...) &name##version##_hook, &name##version##variant##_hook,
#define DESCRIBE(name, version, variant, since, ...) \
  Function{#name, since, &name##version##_hook, &name##version##variant##_hook},

COPIES(DEFINE_BOTH)

// A function as cuGetProcAddress knows it.
struct Function {
  const char* name;
  int since;
  Hook* legacy;
  Hook* per_thread;
};

constexpr std::array all_hooks{COPIES(LIST_BOTH) &cuGetProcAddress_hook, &cuGetProcAddress_v2_hook};
constexpr std::array functions{
    COPIES(DESCRIBE)
    Function{"cuGetProcAddress", 12000, &cuGetProcAddress_v2_hook, &cuGetProcAddress_v2_hook},
    Function{"cuGetProcAddress", 11030, &cuGetProcAddress_hook, &cuGetProcAddress_hook}};
// clang-format on
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

// A later CUDA may give the same name to a function with other parameters, and the driver need not hand out
// the addresses that it exports. So it is asked again, for the version that we know: if the answer is the
// same address, it is the same function.
void* hooked(const char* name, void* found, int version, cuuint64_t flags,
             void* (*ask)(void*, const char*, int, cuuint64_t), void* real) {
  constexpr int first_with_per_thread_streams = 7000;
  const bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  if (flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) return found;
  for (const Function& function : functions) {
    if (function.since > version || std::strcmp(function.name, name) != 0) continue;
    const int known = per_thread && function.since < first_with_per_thread_streams
                          ? first_with_per_thread_streams
                          : function.since;
    if (ask(real, name, known, flags) != found) continue;
    // A driver whose own references bind to our exports hands those out.
    return is_ours(found) ? found : (per_thread ? function.per_thread : function.legacy)->stand_in_for(found);
  }
  return found;
}

}  // namespace copyplan::intercept::cuda

copyplan::intercept::HookTable copyplan::intercept::cuda_hooks() { return cuda::all_hooks; }
