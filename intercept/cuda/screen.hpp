#pragma once

#include "intercept/cuda/call.hpp"
#include "intercept/cuda/hook_table.hpp"
#include "intercept/cuda/shapes.hpp"

// Keeps from libcopyplan-reroute the copies that plainly cannot gain, so that a program whose memory is all
// pinned never loads it. Each returns the status of the call, whoever carried it out.
namespace copyplan::intercept::cuda {

// An unset shape or batch is one of a form that we do not know.
CUresult screen(const std::optional<Shape>& shape, std::size_t bytes, Form form, CUstream stream,
                OwnCall own_call);
CUresult screen(const std::optional<Batch>& batch, std::size_t bytes, CUstream stream, OwnCall own_call);

}  // namespace copyplan::intercept::cuda
