#pragma once

#include "intercept/opencl/command.hpp"

// Turns the arguments of OpenCL's reads and writes into a Copy. Whatever is odd about them is left for the
// driver to judge, so that the error is its own.
namespace copyplan::intercept::opencl {

// Where a box lies in a buffer or in host memory. As in the API, a pitch of zero means no gaps.
Place place_of(Word base, const std::size_t* origin, std::size_t row_pitch, std::size_t slice_pitch,
               Extent extent);

// `given` has the direction, the shape, the extent, the two places and the object.
Copy decode(Copy given, const Command& command, bool blocking);

}  // namespace copyplan::intercept::opencl
