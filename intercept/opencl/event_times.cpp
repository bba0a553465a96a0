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

void EventTimes::add(SharedEvent first, cl_event last) {
  if (cl().clRetainEvent(last) != CL_SUCCESS) return;
  const Running running{std::move(first), {last, copyplan::opencl::Release{}}};
  const std::lock_guard lock{mutex_};
  running_[last] = running;
}

void EventTimes::settle() {
  std::unique_lock lock{mutex_};
  const auto running = running_;
  lock.unlock();
  for (const auto& [last, events] : running) {
    if (state_of(last) > CL_COMPLETE) continue;
    const Ended ended{times_of(events.first.get()), times_of(last)};
    const std::lock_guard noting{mutex_};
    remember(last, ended);
    running_.erase(last);
  }
}

void EventTimes::remember(cl_event last, const Ended& ended) {
  if (ended_.insert_or_assign(last, ended).second) oldest_first_.push_back(last);
  if (oldest_first_.size() <= most_remembered) return;
  ended_.erase(oldest_first_.front());
  oldest_first_.pop_front();
}

cl_ulong EventTimes::corrected(cl_event event, cl_profiling_info name, cl_ulong time) {
  const std::size_t index = name - CL_PROFILING_COMMAND_QUEUED;
  SharedEvent first;
  cl_ulong earlier = 0;
  {
    const std::lock_guard lock{mutex_};
    if (const auto running = running_.find(event); running != running_.end()) {
      first = running->second.first;
    } else if (const auto ended = ended_.find(event);
               ended != ended_.end() && ended->second.last[index] == time) {
      earlier = ended->second.first[index];
    }
  }
  if (first) earlier = times_of(first.get())[index];
  return earlier != 0 ? earlier : time;
}

}  // namespace copyplan::intercept::opencl
