#include "intercept/record/opencl/queues.hpp"

#include <span>
#include <utility>

#include "intercept/record/job.hpp"
#include "intercept/record/opencl/buffers.hpp"
#include "intercept/record/opencl/events.hpp"
#include "intercept/record/opencl/loader.hpp"

namespace copyplan::intercept::opencl {
namespace {

struct LastCommand {
  cl_command_queue queue = nullptr;
  cl_event event = nullptr;   // The program's. It is only compared.
  cl_event marker = nullptr;  // Ours, just before a large copy that did not block.
  bool is_running_copy = false;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local LastCommand last_command;
[[gnu::tls_model("initial-exec")]] constinit thread_local std::uint8_t last_device = 0;

// Then a queue may never drain by itself, so we must not wait where the driver might not have.
constinit std::atomic<bool> has_user_events{};

void replace_last_command(const LastCommand& next) {
  if (last_command.marker) ask.release_event(last_command.marker);
  last_command = next;
}

cl_event event_of(const Command& command) { return command.event ? *command.event : nullptr; }

bool may_wait(const Command& command) { return command.waits > 0 || record::may_be_busy(command.queue); }

// It ends when the command could start. Null where there is no such marker.
cl_event marker_before(const Command& command, bool in_order) {
  cl_event marker = nullptr;
  if (has_user_events || (!in_order && command.waits == 0)) return nullptr;
  return ask.enqueue_marker(command.queue, command.waits, command.list, &marker) == CL_SUCCESS ? marker
                                                                                               : nullptr;
}

cl_int record_wait(const record::Stream* queue, auto own_call) {
  record::WaitCall call{queue};
  if (queue && *queue == last_command.queue && last_command.marker) {
    call.wait_first([] { ask.wait_for_events(1U, &last_command.marker); });
    replace_last_command({last_command.queue, last_command.event});
  }
  const cl_int status = own_call();
  if (status != CL_SUCCESS) return status;
  const bool ended_copy = call.end_copy();
  read_event_times();
  if (!ended_copy) call.enter(last_device);
  last_command.is_running_copy = false;
  return status;
}

}  // namespace

cl_int record_copy(record::Copy copy, const Command& command, Enqueue enqueue) {
  if (copy.bytes == 0) return enqueue(command.event);
  const auto modes = info<cl_command_queue_properties>(ask.queue_info, command.queue, CL_QUEUE_PROPERTIES);
  const bool in_order = (modes & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) == 0;
  copy.device = last_device = device_of(command.queue).row;
  copy.stream = command.queue;
  // Of an upload, the driver may only have taken the bytes.
  copy.drains = copy.blocks && in_order && copy.operation == record::Operation::download;
  copy.may_wait = may_wait(command);
  record::CopyCall call{copy};

  const bool is_profiled = copy.is_large() && !copy.blocks && (modes & CL_QUEUE_PROFILING_ENABLE) != 0;
  cl_event marker =
      copy.is_large() && copy.may_wait && !is_profiled ? marker_before(command, in_order) : nullptr;
  if (marker && copy.blocks) {
    call.wait_first([&] { ask.wait_for_events(1U, &marker); });
    ask.release_event(std::exchange(marker, nullptr));
    if (in_order) record::note_drained(command.queue);
  }

  cl_event own_event = nullptr;
  cl_event* const event = command.event || !is_profiled ? command.event : &own_event;
  const cl_int status = call.make([&] { return enqueue(event); });
  replace_last_command(
      {command.queue, status == CL_SUCCESS ? event_of(command) : nullptr, marker, !copy.blocks});
  if (status != CL_SUCCESS) return status;
  if (copy.drains || is_profiled) read_event_times();
  const record::Timing& timing = call.enter();
  if (is_profiled) await_event(*event, timing);
  if (own_event) ask.release_event(own_event);
  return status;
}

cl_int record_kernel(const Command& command, Enqueue enqueue) {
  const cl_int status = record_queued(command, enqueue);
  if (status == CL_SUCCESS) record::record_launch(command.queue);
  return status;
}

cl_int record_queued(const Command& command, Enqueue enqueue) {
  const cl_int status = enqueue(command.event);
  if (status != CL_SUCCESS) return status;
  if (command.queue != last_command.queue) last_device = device_of(command.queue).row;
  record::note_queued(command.queue);
  replace_last_command({command.queue, event_of(command)});
  return status;
}

cl_int record_idle_map(cl_mem memory, bool blocks, const Command& command, Enqueue enqueue) {
  const record::Stream queue = command.queue;
  if (blocks && may_wait(command)) return record_wait(&queue, [&] { return enqueue(command.event); });
  const record::Nanoseconds start = record::now();
  const cl_int status = enqueue(command.event);
  if (status == CL_SUCCESS) add_to_pinning(memory, record::now() - start);
  return status;
}

cl_int finish(decltype(&clFinish) real, cl_command_queue queue) {
  const record::Stream whole = queue;
  return queue ? record_wait(&whole, [=] { return real(queue); }) : real(queue);
}

cl_int wait_for_events(decltype(&clWaitForEvents) real, cl_uint count, const cl_event* list) {
  if (!list || count == 0) return real(count, list);
  const std::span events{list, count};
  const bool is_for_last =
      last_command.event && std::ranges::find(events, last_command.event) != events.end();
  const record::Stream queue = last_command.queue;
  // PyOpenCL waits for each copy's event once more when it drops it.
  if (count == 1 && !(is_for_last && last_command.is_running_copy) && has_ended(*list)) {
    if (is_for_last) record::note_drained(queue);
    read_event_times();
    return real(count, list);
  }
  return record_wait(is_for_last ? &queue : nullptr, [=] { return real(count, list); });
}

// An event of ours would keep the queue and its context alive.
cl_int release_queue(decltype(&clReleaseCommandQueue) real, cl_command_queue queue) {
  if (queue == last_command.queue) replace_last_command({});
  read_event_times();
  return real(queue);
}

cl_event create_user_event(decltype(&clCreateUserEvent) real, cl_context context, cl_int* status) {
  has_user_events = true;
  return real(context, status);
}

}  // namespace copyplan::intercept::opencl
