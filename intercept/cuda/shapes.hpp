#pragma once

#include <cuda.h>

#include <cstddef>
#include <optional>
#include <type_traits>

// The arguments of CUDA's many copy calls, in two forms. Whatever is odd about them is left for the driver to
// judge, so that the error is its own.
namespace copyplan::intercept::cuda {

struct End {
  CUdeviceptr address = 0;
  CUmemorytype stated = CU_MEMORYTYPE_UNIFIED;
  std::size_t pitch = 0;
};

struct Shape {
  End to;
  End from;
  std::size_t width = 0;
  std::size_t rows = 1;
};

// How a call names one side: as host memory, as device memory, or as either.
inline End end_of(const void* host, CUmemorytype /*otherwise*/) {
  return {reinterpret_cast<CUdeviceptr>(host), CU_MEMORYTYPE_HOST};
}
inline End end_of(CUdeviceptr address, CUmemorytype stated) { return {address, stated}; }

template <class To, class From>
Shape block(To to, From from, std::size_t size) {
  constexpr CUmemorytype stated = std::is_same_v<To, From> ? CU_MEMORYTYPE_UNIFIED : CU_MEMORYTYPE_DEVICE;
  return {end_of(to, stated), end_of(from, stated), size};
}

// Unset for an array, and for slices that are not simply more rows.
std::optional<Shape> shape_of(const CUDA_MEMCPY2D& copy);
std::optional<Shape> shape_of(const CUDA_MEMCPY3D& copy);

inline std::size_t bytes_of(const CUDA_MEMCPY2D& copy) { return copy.WidthInBytes * copy.Height; }
inline std::size_t bytes_of(const CUDA_MEMCPY3D& copy) {
  return copy.WidthInBytes * copy.Height * copy.Depth;
}

struct Batch {
  const CUdeviceptr* to;
  const CUdeviceptr* from;
  const std::size_t* sizes;
  std::size_t count;
};

#if CUDA_VERSION >= 12080
// Whether they are well formed, and ask for nothing but an order of access.
bool are_plain(const CUmemcpyAttributes* attributes, const std::size_t* starts, std::size_t groups,
               std::size_t pieces);
#endif

}  // namespace copyplan::intercept::cuda
