#pragma once

#include "state.hpp"

namespace simulated_cuda {

inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

// Null if all of the bytes are pageable host memory. Otherwise the first range that has any of them.
const Range* range_overlapping(CUdeviceptr start, std::size_t size = 1);

inline bool holds(const Range& range, CUdeviceptr start, std::size_t size) {
  return start >= range.start && size <= range.size && start - range.start <= range.size - size;
}

void release_memory_of(const ContextOwner& context);

}  // namespace simulated_cuda
