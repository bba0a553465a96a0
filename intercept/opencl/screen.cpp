#include "intercept/opencl/screen.hpp"

#include <optional>

#include "intercept/opencl/driver_memory.hpp"
#include "intercept/opencl/shared_list.hpp"
#include "intercept/preload/gate.hpp"
#include "intercept/preload/hook.hpp"

namespace copyplan::intercept::opencl {
namespace {

constinit RerouterEntry<decltype(copyplan_reroute_opencl)> copy_entry{"copyplan_reroute_opencl"};
constinit RerouterEntry<decltype(copyplan_reroute_opencl_time)> time_entry{"copyplan_reroute_opencl_time"};
constinit RerouterEntry<decltype(copyplan_reroute_opencl_release)> release_entry{
    "copyplan_reroute_opencl_release"};
constinit Hook image_info{"clGetImageInfo", loader_name, nullptr};

// One for each of the program's references beyond a context's first. The driver's own count will not do, as
// some drivers count every queue and buffer in it.
struct Reference {
  cl_context context;
};
constinit SharedList<Reference> extra_references;

// Only a copy is a reason to load it.
template <class Function>
Function* if_loaded(RerouterEntry<Function>& entry) {
  return copy_entry.cache ? entry.get() : nullptr;
}

std::optional<Reason> first_objection(const Call& call) {
  if (touches_driver_memory(call.data, call.bytes())) return Reason::pinned;
  // Staging would hold up a program that could have worked on meanwhile. That costs nothing but speed.
  if (!call.blocking && !settings().forced) return Reason::non_blocking;
  return {};
}

}  // namespace

cl_int screen(const Call& call) {
  QueueTurn turn{call.queue};
  const std::size_t bytes = call.bytes();
  if (ignored(bytes)) return call.make();
  const Visit visit;
  if (!visit.admits(bytes)) return call.make();
  const auto objection = first_objection(call);
  if (auto* const reroute = objection ? nullptr : copy_entry.get()) return reroute(call, turn);
  settings().count_left(objection.value_or(Reason::our_failure), bytes);
  return call.make();
}

std::size_t pixel_bytes(cl_mem image) {
  const auto ask = reinterpret_cast<decltype(&clGetImageInfo)>(image_info.behind_export());
  std::size_t bytes = 0;
  return ask && ask(image, CL_IMAGE_ELEMENT_SIZE, sizeof bytes, &bytes, nullptr) == CL_SUCCESS ? bytes : 0;
}

cl_int profiling_info(decltype(&clGetEventProfilingInfo) real, cl_event event, cl_profiling_info name,
                      std::size_t size, void* value, std::size_t* written) {
  const cl_int status = real(event, name, size, value, written);
  if (status != CL_SUCCESS || !value || name < CL_PROFILING_COMMAND_QUEUED ||
      name > CL_PROFILING_COMMAND_START)
    return status;
  if (auto* const correct = if_loaded(time_entry)) correct(event, name, static_cast<cl_ulong*>(value));
  return status;
}

cl_int retain_context(decltype(&clRetainContext) real, cl_context context) {
  const cl_int status = real(context);
  if (status == CL_SUCCESS) extra_references.add({context});
  return status;
}

cl_int release_context(decltype(&clReleaseContext) real, cl_context context) {
  const bool last = !extra_references.remove_one([&](Reference extra) { return extra.context == context; });
  if (auto* const release = last ? if_loaded(release_entry) : nullptr) release(context);
  return real(context);
}

}  // namespace copyplan::intercept::opencl
