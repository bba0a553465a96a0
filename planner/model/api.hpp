#pragma once

#include <algorithm>
#include <string_view>

#include "base/names.hpp"

namespace copyplan {

enum class Api { cuda, opencl };
constexpr auto names_of(Api /*tag*/) { return spelled("cuda", "opencl"); }

struct ApiTraits {
  Api api;
  std::string_view display_name;
  std::string_view stream_word = "stream";
  std::string_view finish_call = "the API's synchronising call";
  bool pinning_brings_pages = false;         // On any kind of device, and not only on a discrete GPU.
  bool registered_memory_is_pinned = false;  // So the plain calls take it as they take pinned memory.
  bool unpinning_waits = false;              // For all work on the device, in whichever stream.
  bool has_device_pointers = false;          // So a piece's offset may be a whole address.
  bool has_host_functions = false;           // One operation can hold a stream until the host lets it go.
  bool has_profiling_queues = false;
  bool has_implicit_transfers = false;  // The driver moves a host-backed buffer, whole, when it sees fit.
};

// Every API, the preferred first: the default device is the first GPU of the first API that has one.
inline constexpr auto apis = std::to_array<ApiTraits>({
    {.api = Api::cuda,
     .display_name = "CUDA",
     .finish_call = "cudaStreamSynchronize",
     .pinning_brings_pages = true,
     .registered_memory_is_pinned = true,
     .unpinning_waits = true,
     .has_device_pointers = true,
     .has_host_functions = true},
    {.api = Api::opencl,
     .display_name = "OpenCL",
     .stream_word = "queue",
     .finish_call = "clFinish",
     .has_profiling_queues = true,
     .has_implicit_transfers = true},
});
static_assert(apis.size() == names_of(Api{}).size(), "each API needs a row");

constexpr const ApiTraits& traits(Api api) { return *std::ranges::find(apis, api, &ApiTraits::api); }

}  // namespace copyplan
