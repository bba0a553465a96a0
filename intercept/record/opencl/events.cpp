#include "intercept/record/opencl/events.hpp"

namespace copyplan::intercept::opencl {
namespace {

struct AwaitedEvent : record::TimingSlot {
  cl_event event = nullptr;
};

constinit std::array<AwaitedEvent, 32> awaited_events;
constinit std::atomic<int> awaited_count{};

}  // namespace

void await_event(cl_event event, const record::Timing& timing) {
  for (AwaitedEvent& slot : awaited_events) {
    if (!slot.take(record::TimingSlot::unused)) continue;
    ask.retain_event(slot.event = event);
    ++awaited_count;
    record::CopyCall::await(slot, timing);
    return;
  }
}

void read_event_times() {
  if (awaited_count.load(std::memory_order_relaxed) == 0) return;
  for (AwaitedEvent& slot : awaited_events) {
    const std::uint64_t serial = slot.state;
    if (serial <= record::TimingSlot::in_a_threads_hands || !slot.take(serial)) continue;
    if (!has_ended(slot.event)) {
      slot.state = serial;
      continue;
    }
    const auto start = info<cl_ulong>(ask.profiling_info, slot.event, CL_PROFILING_COMMAND_START);
    const auto end = info<cl_ulong>(ask.profiling_info, slot.event, CL_PROFILING_COMMAND_END);
    if (start != 0 && end > start) {
      slot.timing.on_device = static_cast<record::Nanoseconds>(end - start);
      slot.timing.revise();
    }
    ask.release_event(slot.event);
    --awaited_count;
    slot.state = record::TimingSlot::unused;
  }
}

}  // namespace copyplan::intercept::opencl
