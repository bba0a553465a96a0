#include "intercept/opencl/event_times.hpp"

namespace copyplan::intercept::opencl {
namespace {

using copyplan::opencl::cl;

// A few megabytes at most. Drivers reuse the addresses of released events, so only a program that holds this
// many gets there.
constexpr std::size_t most_remembered = 65536;

std::array<cl_ulong, 3> times_of(cl_event event) {
  std::array<cl_ulong, 3> times{};
  for (cl_uint index = 0; index < times.size(); ++index)
    cl().clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_QUEUED + index, sizeof(cl_ulong), &times[index],
                                 nullptr);
  return times;
}

}  // namespace

cl_int state_of(cl_event event) {
  cl_int state = CL_QUEUED;
  const cl_int status =
      cl().clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr);
  return status == CL_SUCCESS ? state : status;
}

void EventTimes::add(cl_event first, cl_event last) {
  const Ended ended{times_of(first), times_of(last)};
  const std::lock_guard lock{mutex_};
  if (ended_.insert_or_assign(last, ended).second) oldest_first_.push_back(last);
  if (oldest_first_.size() <= most_remembered) return;
  ended_.erase(oldest_first_.front());
  oldest_first_.pop_front();
}

cl_ulong EventTimes::corrected(cl_event event, cl_profiling_info name, cl_ulong time) {
  const std::size_t index = name - CL_PROFILING_COMMAND_QUEUED;
  const std::lock_guard lock{mutex_};
  const auto ended = ended_.find(event);
  if (ended == ended_.end() || ended->second.last[index] != time) return time;
  return ended->second.first[index] != 0 ? ended->second.first[index] : time;
}

}  // namespace copyplan::intercept::opencl
