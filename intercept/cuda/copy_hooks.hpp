#pragma once

#include "intercept/cuda/screen.hpp"
#include "intercept/preload/gate.hpp"

// What each copy call does in place of the driver's.
namespace copyplan::intercept::cuda {

template <class To, class From>
struct BlockCopy {
  template <bool per_thread>
  static CUresult blocking(CUresult (*real)(To, From, std::size_t), To to, From from, std::size_t size) {
    if (ignored(size)) return real(to, from, size);
    return screen(block(to, from, size), size, Form::blocking, named<per_thread>(),
                  [=] { return real(to, from, size); });
  }

  template <bool per_thread>
  static CUresult asynchronous(CUresult (*real)(To, From, std::size_t, CUstream), To to, From from,
                               std::size_t size, CUstream stream) {
    if (ignored(size)) return real(to, from, size, stream);
    return screen(block(to, from, size), size, Form::asynchronous, named<per_thread>(stream),
                  [=] { return real(to, from, size, stream); });
  }
};
using Upload = BlockCopy<CUdeviceptr, const void*>;
using Download = BlockCopy<void*, CUdeviceptr>;
using Inferred = BlockCopy<CUdeviceptr, CUdeviceptr>;

template <class Copy>
struct ShapedCopy {
  template <bool per_thread>
  static CUresult blocking(CUresult (*real)(const Copy*), const Copy* copy) {
    if (!copy || ignored(bytes_of(*copy))) return real(copy);
    return screen(shape_of(*copy), bytes_of(*copy), Form::blocking, named<per_thread>(),
                  [=] { return real(copy); });
  }

  template <bool per_thread>
  static CUresult asynchronous(CUresult (*real)(const Copy*, CUstream), const Copy* copy, CUstream stream) {
    if (!copy || ignored(bytes_of(*copy))) return real(copy, stream);
    return screen(shape_of(*copy), bytes_of(*copy), Form::asynchronous, named<per_thread>(stream),
                  [=] { return real(copy, stream); });
  }
};

#if CUDA_VERSION >= 12080
// `Failed` is the index that CUDA 12 writes, or nothing for CUDA 13.
template <class... Failed>
struct BatchCopy {
  using Real = CUresult(CUdeviceptr*, CUdeviceptr*, std::size_t*, std::size_t, CUmemcpyAttributes*,
                        std::size_t*, std::size_t, Failed..., CUstream);

  template <bool per_thread>
  static CUresult asynchronous(Real* real, CUdeviceptr* to, CUdeviceptr* from, std::size_t* sizes,
                               std::size_t count, CUmemcpyAttributes* attributes, std::size_t* starts,
                               std::size_t groups, Failed... failed, CUstream stream) {
    const auto own_call = [=] {
      return real(to, from, sizes, count, attributes, starts, groups, failed..., stream);
    };
    if (!to || !from || !sizes || count == 0) return own_call();
    std::size_t bytes = 0;
    for (std::size_t piece = 0; piece < count; ++piece) bytes += sizes[piece];
    if (ignored(bytes / count)) return own_call();
    const bool known = are_plain(attributes, starts, groups, count);
    return screen(known ? std::optional{Batch{to, from, sizes, count}} : std::nullopt, bytes,
                  named<per_thread>(stream), own_call);
  }
};
#endif

}  // namespace copyplan::intercept::cuda
