#pragma once

#include <span>

#include "intercept/cuda/call.hpp"
#include "intercept/cuda/shapes.hpp"
#include "intercept/record/calls.hpp"

// Each makes the program's own call, records it if it succeeds, and returns its status.
namespace copyplan::intercept::cuda {

// An array has CU_MEMORYTYPE_ARRAY, and no address.
struct Asked {
  End to;
  End from;
  std::size_t bytes = 0;
  trace::Shape shape = trace::Shape::block;
  std::size_t parts = 0;
  record::HostBytes to_bytes;  // For the side that turns out to be the host's.
  record::HostBytes from_bytes;
  bool run_knows_form = true;
};

Asked asked_block(End to, End from, std::size_t bytes);
Asked asked_by(const CUDA_MEMCPY2D& copy);
Asked asked_by(const CUDA_MEMCPY3D& copy);
// It counts as one copy, in the direction of its first piece.
Asked asked_by(const Batch& batch, bool is_plain);
#if CUDA_VERSION >= 12080
Asked asked_by(std::span<const CUDA_MEMCPY3D_BATCH_OP> batch);
#endif

CUresult record_copy(const Asked& asked, Form form, CUstream stream, OwnCall own_call);

// `stream` is null for a wait for less than a whole stream.
CUresult record_wait(const record::Stream* stream, OwnCall own_call);

CUresult record_pin(std::size_t bytes, OwnCall own_call);
CUresult record_unpin(const void* memory, OwnCall own_call);

}  // namespace copyplan::intercept::cuda
