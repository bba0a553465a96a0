#pragma once

#include <cuda.h>

#include <array>
#include <atomic>
#include <cstdlib>

// This needs only libc, because the preloaded libraries use it too. `api` has the driver's functions under
// their own names.
namespace copyplan::cuda {

// One byte that is allocated in a context, and shows whether the context still lives. A dead context's handle
// crashes the driver, but any address may be looked up, and no two allocations ever have the same id.
struct ContextMarker {
  CUdeviceptr address = 0;
  unsigned long long id = 0;
  bool on_host = false;

  // Null once the context has been reset or destroyed.
  CUcontext context(auto& api) const {
    ContextMarker present{address};
    CUcontext owner = nullptr;
    return present.look_up(api, owner) == CUDA_SUCCESS && present.id == id ? owner : nullptr;
  }

  // Allocates it in the current context, without disturbing a graph that is being captured.
  CUresult place(auto& api) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    api.cuThreadExchangeStreamCaptureMode(&mode);
    CUresult result = api.cuMemAlloc(&address, 1U);
    on_host = result != CUDA_SUCCESS;
    if (on_host) {
      void* host = nullptr;
      result = api.cuMemHostAlloc(&host, 1U, unsigned{CU_MEMHOSTALLOC_PORTABLE});
      address = reinterpret_cast<CUdeviceptr>(host);
    }
    api.cuThreadExchangeStreamCaptureMode(&mode);
    CUcontext owner = nullptr;
    return result == CUDA_SUCCESS ? look_up(api, owner) : result;
  }

 private:
  CUresult look_up(auto& api, CUcontext& owner) {
    std::array asked{CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_BUFFER_ID};
    std::array<void*, 2> answers{&owner, &id};
    return api.cuPointerGetAttributes(2U, asked.data(), answers.data(), address);
  }
};

// Drivers before CUDA 12 give contexts no ids. There each context gets one marker for the rest of its life,
// and the marker's id serves as the context's. This finds the current context's marker, or places it.
CUresult find_lasting_marker(auto& api, ContextMarker& marker) {
  struct Node {
    CUcontext context;
    ContextMarker marker;
    const Node* older;
  };
  // The list only grows, so it needs no lock that a fork or a blocked driver call could leave taken.
  // NOLINTNEXTLINE(bugprone-dynamic-static-initializers): it is constinit.
  static constinit std::atomic<const Node*> newest{};

  CUcontext current = nullptr;
  if (const CUresult result = api.cuCtxGetCurrent(&current); result != CUDA_SUCCESS) return result;
  if (!current) return CUDA_ERROR_INVALID_CONTEXT;
  Node* added = nullptr;
  for (const Node* first = newest;;) {
    const Node* known = first;
    while (known && known->context != current) known = known->older;
    if (known && known->marker.context(api) == current) {
      // If another thread was quicker, our own byte stays too, because freeing it would wait for kernels.
      std::free(added);
      marker = known->marker;
      return CUDA_SUCCESS;
    }
    if (!added) {
      if (const CUresult result = marker.place(api); result != CUDA_SUCCESS) return result;
      added = static_cast<Node*>(std::malloc(sizeof(Node)));
      if (!added) return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *added = {current, marker, first};
    if (newest.compare_exchange_strong(first, added)) return CUDA_SUCCESS;
  }
}

}  // namespace copyplan::cuda
