#pragma once

#include <span>

#include "intercept/cuda/driver.hpp"

// Turns the arguments of CUDA's many copy calls into a Copy. Whatever is odd about them is left for the
// driver to judge, so that the error is its own.
namespace copyplan::intercept::cuda {

// One side, as the call names it. An array has no address.
struct End {
  Place place;
  CUmemorytype stated = CU_MEMORYTYPE_UNIFIED;
};

struct CopyArgs {
  End to;
  End from;
  Extent extent;
  Shape shape = Shape::block;
  bool is_known_form = true;
  Pieces pieces;  // As for an upload.
};

CopyArgs args_of(const CUDA_MEMCPY2D& copy);
CopyArgs args_of(const CUDA_MEMCPY3D& copy);
#if CUDA_VERSION >= 12080
// A batch counts as one copy, in the direction of its first piece.
CopyArgs args_of(Pieces pieces, const CUmemcpyAttributes* attributes, const std::size_t* starts,
                 std::size_t groups);
CopyArgs args_of(std::span<const CUDA_MEMCPY3D_BATCH_OP> boxes);
#endif

Copy decode(const CopyArgs& args, void* stream, bool asynchronous, Seconds gap);

}  // namespace copyplan::intercept::cuda
