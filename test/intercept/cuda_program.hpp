#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include "steps.hpp"

namespace copyplan::test {

// More than the driver buffers, and no whole number of chunks.
inline constexpr std::size_t large = (std::size_t{3} << 20) + 77;

void* libcuda();

// A copy call, reached in the way that the command line names. Null if the driver lacks it.
void* find_copy(const std::string& name, const char* version, int since, bool per_thread);

template <class... Arguments>
int call(void* function, Arguments... arguments) {
  return reinterpret_cast<CUresult (*)(Arguments...)>(function)(arguments...);
}

// The second macro lets cuda.h add the version.
#define SYMBOL_TEXT(name) #name
#define DRIVER(name) reinterpret_cast<decltype(&(name))>(dlsym(libcuda(), SYMBOL_TEXT(name)))

inline void must(int result) {
  if (result == CUDA_SUCCESS) return;
  std::fprintf(stderr, "setting up failed with %d\n", result);
  std::abort();
}

inline CUdeviceptr address(const void* host) { return reinterpret_cast<CUdeviceptr>(host); }

// It is filled with one value, and never freed.
CUdeviceptr allocate(std::size_t size);
CUstream make_stream(unsigned flags = CU_STREAM_NON_BLOCKING);
// By way of pinned memory, which is never rerouted.
void show_device(const std::string& label, CUdeviceptr device, std::size_t size);

void copy_in_every_form(bool per_thread);
void copy_what_must_be_left();
void copy_in_many_contexts();
void copy_across_mappings();
void copy_repeatedly();
void copy_in_bursts();
void pin_memory();
void copy_beside_held_stream();
void copy_first_in_many_threads();

}  // namespace copyplan::test
