#pragma once

#include <span>

#include "entry.hpp"

namespace simulated_cuda {

// One end of a copy, as the caller names it.
struct Endpoint {
  CUdeviceptr address;
  CUmemorytype type = CU_MEMORYTYPE_UNIFIED;
  std::size_t pitch = 0;
};

enum class SourceRead { at_call_if_pageable, at_call, in_stream, any_time };

struct Copy {
  Endpoint to;
  Endpoint from;
  std::size_t width;
  std::size_t height = 1;
  SourceRead read = SourceRead::at_call_if_pageable;
};

// If one of the copies is invalid, none is made.
void copy_async(Call& call, std::span<const Copy> copies, CUstream stream);
void copy_batch(Call& call, std::span<const Copy> copies, CUstream stream);
void copy_sync(Call& call, std::span<const Copy> copies);

void fill(Call& call, CUdeviceptr to, unsigned char value, std::size_t size, CUstream stream,
          bool synchronous);

}  // namespace simulated_cuda
