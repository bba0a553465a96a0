#pragma once

#include <cuda.h>

#include <span>

#include "intercept/preload/hook.hpp"

// What the CUDA hooks of `run` and of `trace` have in common. Each defines the bodies that the rows name.
namespace copyplan::intercept::cuda {

inline constexpr const char* driver_library = "libcuda.so";

// A function as cuGetProcAddress knows it.
struct Function {
  const char* name;
  int since;
  Hook* legacy;
  Hook* per_thread;
};

// Each of the two libraries defines it. Of two with one name, the later version comes first.
std::span<const Function> hooked_functions();

// `per_thread` says which stream the null one is.
template <bool per_thread>
CUstream named(CUstream stream = nullptr) {
  return stream ? stream : per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

}  // namespace copyplan::intercept::cuda

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarators.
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
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)
