#pragma once

#include "intercept/cuda/hook_table.hpp"
#include "intercept/record/cuda/copies.hpp"

// What each copy call does in place of the driver's under `trace`.
namespace copyplan::intercept::cuda::recorded {

template <class To, class From>
struct BlockCopy {
  static Asked asked(To to, From from, std::size_t size) {
    const Shape shape = block(to, from, size);
    return asked_block(shape.to, shape.from, size);
  }

  template <bool per_thread>
  static CUresult blocking(CUresult (*real)(To, From, std::size_t), To to, From from, std::size_t size) {
    return record_copy(asked(to, from, size), Form::blocking, named<per_thread>(),
                       [=] { return real(to, from, size); });
  }

  template <bool per_thread>
  static CUresult asynchronous(CUresult (*real)(To, From, std::size_t, CUstream), To to, From from,
                               std::size_t size, CUstream stream) {
    return record_copy(asked(to, from, size), Form::asynchronous, named<per_thread>(stream),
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
    if (!copy) return real(copy);
    return record_copy(asked_by(*copy), Form::blocking, named<per_thread>(), [=] { return real(copy); });
  }

  template <bool per_thread>
  static CUresult asynchronous(CUresult (*real)(const Copy*, CUstream), const Copy* copy, CUstream stream) {
    if (!copy) return real(copy, stream);
    return record_copy(asked_by(*copy), Form::asynchronous, named<per_thread>(stream),
                       [=] { return real(copy, stream); });
  }
};

// The calls that `run` has no use for. `describe` takes the arguments up to the stream.
template <auto describe, class = decltype(describe)>
struct OtherCopy;

template <auto describe, class... Arguments>
struct OtherCopy<describe, Asked (*)(Arguments...)> {
  template <bool per_thread>
  static CUresult blocking(CUresult (*real)(Arguments...), Arguments... arguments) {
    return record_copy(describe(arguments...), Form::blocking, named<per_thread>(),
                       [=] { return real(arguments...); });
  }

  template <bool per_thread>
  static CUresult asynchronous(CUresult (*real)(Arguments..., CUstream), Arguments... arguments,
                               CUstream stream) {
    return record_copy(describe(arguments...), Form::asynchronous, named<per_thread>(stream),
                       [=] { return real(arguments..., stream); });
  }
};

inline Asked within_device(CUdeviceptr to, CUdeviceptr from, std::size_t size) {
  return asked_block({to, CU_MEMORYTYPE_DEVICE}, {from, CU_MEMORYTYPE_DEVICE}, size);
}
inline Asked between_devices(CUdeviceptr to, CUcontext /*to*/, CUdeviceptr from, CUcontext /*from*/,
                             std::size_t size) {
  return within_device(to, from, size);
}
inline Asked to_array(CUarray /*to*/, std::size_t /*offset*/, const void* from, std::size_t size) {
  return asked_block({0, CU_MEMORYTYPE_ARRAY}, end_of(from, CU_MEMORYTYPE_HOST), size);
}
inline Asked from_array(void* to, CUarray /*from*/, std::size_t /*offset*/, std::size_t size) {
  return asked_block(end_of(to, CU_MEMORYTYPE_HOST), {0, CU_MEMORYTYPE_ARRAY}, size);
}

#if CUDA_VERSION >= 12080
// `Failed` is the index that CUDA 12 writes, or nothing for CUDA 13.
template <class... Failed>
struct BatchCopy {
  using Real = CUresult(CUdeviceptr*, CUdeviceptr*, std::size_t*, std::size_t, CUmemcpyAttributes*,
                        std::size_t*, std::size_t, Failed..., CUstream);
  using RealBoxes = CUresult(std::size_t, CUDA_MEMCPY3D_BATCH_OP*, Failed..., unsigned long long, CUstream);

  template <bool per_thread>
  static CUresult asynchronous(Real* real, CUdeviceptr* to, CUdeviceptr* from, std::size_t* sizes,
                               std::size_t count, CUmemcpyAttributes* attributes, std::size_t* starts,
                               std::size_t groups, Failed... failed, CUstream stream) {
    const auto own_call = [=] {
      return real(to, from, sizes, count, attributes, starts, groups, failed..., stream);
    };
    if (!to || !from || !sizes || count == 0) return own_call();
    return record_copy(asked_by(Batch{to, from, sizes, count}, are_plain(attributes, starts, groups, count)),
                       Form::batch, named<per_thread>(stream), own_call);
  }

  template <bool per_thread>
  static CUresult boxes(RealBoxes* real, std::size_t count, CUDA_MEMCPY3D_BATCH_OP* pieces, Failed... failed,
                        unsigned long long flags, CUstream stream) {
    const auto own_call = [=] { return real(count, pieces, failed..., flags, stream); };
    if (!pieces || count == 0) return own_call();
    return record_copy(asked_by({pieces, count}), Form::batch, named<per_thread>(stream), own_call);
  }
};
#endif

}  // namespace copyplan::intercept::cuda::recorded
