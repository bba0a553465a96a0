
#include <bit>
#include <span>
#include <utility>

#include "intercept/record/calls.hpp"
#include "intercept/record/job.hpp"
#include "intercept/record/opencl/recorder.hpp"

namespace copyplan::intercept::opencl {
namespace {

constexpr cl_device_info device_uuid = 0x106A;  // Of cl_khr_device_uuid.

constinit LockFreeCache<256> known_devices;

KnownDevice describe(cl_device_id device) {
  if (!device) return {};
  const std::uint64_t key = mix(0, reinterpret_cast<record::Address>(device));
  if (const auto known = known_devices.find(key))
    return std::bit_cast<KnownDevice>(static_cast<std::uint16_t>(*known));
  auto name = info<std::array<char, 1024>>(driver.device_info, device, CL_DEVICE_NAME);
  name.back() = 0;
  const auto uuid = info<std::array<unsigned char, 16>>(driver.device_info, device, device_uuid);
  const KnownDevice found{
      record::device_index(Api::opencl, name.data(), uuid),
      info<cl_bool>(driver.device_info, device, CL_DEVICE_HOST_UNIFIED_MEMORY) == CL_TRUE};
  known_devices.put(key, std::bit_cast<std::uint16_t>(found));
  return found;
}

// Times a copy by its event, in a queue where the program has turned profiling on. We never turn it on, as
// some drivers then copy another way.
struct AwaitedEvent : record::TimingSlot {
  cl_event event = nullptr;
};

constinit std::array<AwaitedEvent, 32> awaited_events;
constinit std::atomic<int> awaited_count{};

// After the copy was entered. Unless too many are awaited, the event is retained until it is read.
void await_event(cl_event event, const record::Timing& timing) {
  for (AwaitedEvent& slot : awaited_events) {
    if (!slot.take(record::TimingSlot::unused)) continue;
    driver.retain_event(slot.event = event);
    ++awaited_count;
    record::CopyCall::await(slot, timing);
    return;
  }
}

// Reads the events that have ended, and waits for none.
void read_event_times() {
  if (awaited_count.load(std::memory_order_relaxed) == 0) return;
  for (AwaitedEvent& slot : awaited_events) {
    const std::uint64_t serial = slot.state;
    if (serial <= record::TimingSlot::claimed || !slot.take(serial)) continue;
    if (!has_ended(slot.event)) {
      slot.state = serial;
      continue;
    }
    const auto start = info<cl_ulong>(driver.profiling_info, slot.event, CL_PROFILING_COMMAND_START);
    const auto end = info<cl_ulong>(driver.profiling_info, slot.event, CL_PROFILING_COMMAND_END);
    if (start != 0 && end > start) {
      slot.timing.on_device = static_cast<record::Nanoseconds>(end - start);
      slot.timing.revise();
    }
    driver.release_event(slot.event);
    --awaited_count;
    slot.state = record::TimingSlot::unused;
  }
}

struct LastCommand {
  cl_command_queue queue = nullptr;
  cl_event event = nullptr;   // The program's. It is only compared.
  cl_event marker = nullptr;  // Ours, just before a large copy that did not block.
  bool is_running_copy = false;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local LastCommand last_command;
[[gnu::tls_model("initial-exec")]] constinit thread_local std::uint8_t last_device = 0;

// Then a queue may never drain by itself, so we must not wait ahead of a call that the driver may refuse.
constinit std::atomic<bool> has_user_events{};

void replace_last_command(const LastCommand& next) {
  if (last_command.marker) driver.release_event(last_command.marker);
  last_command = next;
}

cl_event event_of(const Command& command) { return command.event() ? *command.event() : nullptr; }

bool may_wait(const Command& command) { return command.waits() > 0 || record::may_be_busy(command.queue()); }

// It ends when the command could start. Null where there is no such marker.
cl_event marker_before(const Command& command, bool in_order) {
  cl_event marker = nullptr;
  if (has_user_events || (!in_order && command.waits() == 0)) return nullptr;
  return driver.enqueue_marker(command.queue(), command.waits(), command.list(), &marker) == CL_SUCCESS
             ? marker
             : nullptr;
}

void record_wait(const record::Stream* queue, auto make) {
  record::WaitCall call{queue};
  if (queue && *queue == last_command.queue && last_command.marker) {
    call.wait_first([] { driver.wait_for_events(1U, &last_command.marker); });
    replace_last_command({last_command.queue, last_command.event});
  }
  if (!make()) return;
  const bool ended_copy = call.end_copy();
  read_event_times();
  if (!ended_copy) call.enter(last_device);
  last_command.is_running_copy = false;
}

}  // namespace

KnownDevice device_of(cl_command_queue queue) {
  return describe(info<cl_device_id>(driver.queue_info, queue, CL_QUEUE_DEVICE));
}

KnownDevice first_device_of(cl_context context) {
  return describe(
      info<std::array<cl_device_id, 64>>(driver.context_info, context, CL_CONTEXT_DEVICES).front());
}

void record_copy(const Copy& copy, const Command& command, FunctionRef<bool()> take_turn,
                 FunctionRef<bool()> make) {
  if (copy.bytes() == 0) return static_cast<void>(make());
  record::CopyCall call{copy, last_device = device_of(command.queue()).row};
  call.may_wait = may_wait(command);
  const bool is_timed = record::is_large(copy) && copy.bypass != Reason::invalid;
  if (is_timed && call.may_wait && copy.blocks() && (!copy.bypass || !has_user_events) &&
      call.wait_first(take_turn) && copy.in_order) {
    record::note_drained(command.queue());
  }
  const bool is_profiled =
      is_timed && !copy.blocks() && has_property(command.queue(), CL_QUEUE_PROFILING_ENABLE);
  const bool is_marked = is_timed && call.may_wait && !copy.blocks() && !is_profiled;
  cl_event marker = is_marked ? marker_before(command, copy.in_order) : nullptr;

  cl_event own_event = nullptr;
  if (is_profiled && !command.event()) command.set_event(&own_event);
  const bool succeeded = call.make(make);
  replace_last_command(
      {command.queue(), succeeded && !own_event ? event_of(command) : nullptr, marker, !copy.blocks()});
  if (!succeeded) return;
  if (copy.drains || is_profiled) read_event_times();
  const record::Timing& timing = call.enter();
  if (is_profiled) await_event(*command.event(), timing);
  if (own_event) driver.release_event(own_event);
}

void record_command(const Command& command, bool is_kernel) {
  if (!command.make()) return;
  if (command.queue() != last_command.queue) last_device = device_of(command.queue()).row;
  is_kernel ? record::record_launch(command.queue()) : record::note_queued(command.queue());
  replace_last_command({command.queue(), event_of(command)});
}

void record_idle_map(cl_mem memory, bool blocks, const Command& command) {
  const record::Stream queue = command.queue();
  if (blocks && may_wait(command)) return record_wait(&queue, [&] { return command.make(); });
  const record::Nanoseconds start = record::now();
  if (command.make()) add_to_pinning(memory, record::now() - start);
}

void record_finish(Call& call, cl_command_queue queue) {
  const record::Stream whole = queue;
  record_wait(queue ? &whole : nullptr, [&] { return call.make() == CL_SUCCESS; });
}

void record_wait_for_events(Call& call, cl_uint count, const cl_event* list) {
  const std::span events{list, list ? count : 0};
  const bool is_for_last =
      last_command.event && std::ranges::find(events, last_command.event) != events.end();
  const record::Stream queue = last_command.queue;
  // PyOpenCL waits for each copy's event once more when it drops it.
  if (list && count == 1 && !(is_for_last && last_command.is_running_copy) && has_ended(*list)) {
    if (is_for_last) record::note_drained(queue);
    read_event_times();
    return static_cast<void>(call.make());
  }
  record_wait(is_for_last ? &queue : nullptr, [&] { return call.make() == CL_SUCCESS; });
}

// An event of ours would keep the queue and its context alive.
void release_queue(Call& call, cl_command_queue queue) {
  if (queue == last_command.queue) replace_last_command({});
  read_event_times();
  call.make();
}

void create_user_event(Call& call) {
  has_user_events = true;
  call.make();
}

}  // namespace copyplan::intercept::opencl
