#include "intercept/opencl/event_times.hpp"

#include "intercept/memo.hpp"
#include "intercept/preload/hook.hpp"

namespace copyplan::intercept::opencl {
namespace {

// Three for each of the latest 65,536 copies.
constinit std::array<std::atomic<cl_ulong>, 3 << 16> true_times{};
constinit std::atomic<std::uint32_t> times_kept{};
constinit Memo<1 << 20> time_indices;

// The event is not held, so its address may go to another. Its own time tells the two apart.
std::uint64_t key_of(cl_event event, cl_profiling_info name, cl_ulong time) {
  return mix(mix(mix(0, to_word(event)), name), time);
}

}  // namespace

void remember_times(cl_event marker, cl_event last) {
  for (const cl_profiling_info name :
       {CL_PROFILING_COMMAND_QUEUED, CL_PROFILING_COMMAND_SUBMIT, CL_PROFILING_COMMAND_START}) {
    const auto time = info<cl_ulong>(ask.profiling_info, marker,
                                     name == CL_PROFILING_COMMAND_START ? CL_PROFILING_COMMAND_END : name);
    if (time == 0) continue;
    const auto index = static_cast<std::uint32_t>(times_kept++ % true_times.size());
    true_times[index] = time;
    time_indices.put(key_of(last, name, info<cl_ulong>(ask.profiling_info, last, name)), index);
  }
}

cl_ulong corrected_time(cl_event event, cl_profiling_info name, cl_ulong time) {
  const auto index = times_kept == 0 ? std::nullopt : time_indices.find(key_of(event, name, time));
  // A later time is that of a copy which has taken this one's place.
  return index ? std::min(true_times[*index].load(), time) : time;
}

}  // namespace copyplan::intercept::opencl
