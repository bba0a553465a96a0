#include "intercept/opencl/stand_in.hpp"

#include <algorithm>
#include <span>
#include <thread>

#include "intercept/opencl/shapes.hpp"
#include "transfer/opencl/image.hpp"

namespace copyplan::intercept::opencl {
namespace {

using copyplan::opencl::cl;

bool has_property(cl_command_queue queue, cl_command_queue_properties property) {
  return (copyplan::opencl::queue_info<cl_command_queue_properties>(queue, CL_QUEUE_PROPERTIES) & property) !=
         0;
}

// OpenCL cannot say whether a queue is idle, so a non-blocking call sees whether a tiny command ends. Only
// forced rerouting gets this far with one, and tests need the same outcome on a loaded host.
constexpr Seconds patience{0.1};

bool is_pending(cl_event event) { return state_of(event) > CL_COMPLETE; }

}  // namespace

StandIn::StandIn(const Call& call, QueueTurn& turn, ContextMover& owner, EventTimes& times)
    : call_{call},
      turn_{turn},
      owner_{owner},
      times_{times},
      in_order_{!has_property(call.queue, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)},
      profiled_{has_property(call.queue, CL_QUEUE_PROFILING_ENABLE)} {}

cl_int StandIn::run() noexcept {
  if (!call_.blocking && waits_for_events()) return leave(Reason::busy_stream);
  if (in_order_ && call_.upload && !clear_for_upload()) return leave(Reason::busy_stream);
  cl_event event = nullptr;
  Call opening = first_element_of(call_);
  opening.event = &event;
  const cl_int status = opening.make();
  if (status == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) return fail_as(event, status);
  if (status != CL_SUCCESS) return leave(Reason::invalid);

  // A driver may return from a small blocking write before it has run.
  if (call_.blocking) cl().clWaitForEvents(1, &event);
  const cl_int state = call_.blocking ? state_of(event) : state_soon(event);
  if (state < 0) return fail_as(event, status);
  try {
    opening_.reset(event, copyplan::opencl::Release{});
    const bool may_move = state == CL_COMPLETE && (!in_order_ || call_.upload || turn_.claim());
    return may_move ? move() : leave(Reason::busy_stream);
  } catch (const std::exception&) {
    return leave(Reason::our_failure);
  }
}

// An upload's opening changes the buffer, so the queue is claimed before it. Nobody is kept out while we wait
// for earlier work, which may itself be waiting for them.
bool StandIn::clear_for_upload() {
  if (waits_for_events()) return false;
  if (call_.blocking && cl().clFinish(call_.queue) != CL_SUCCESS) return false;
  return turn_.claim();
}

bool StandIn::waits_for_events() const {
  return std::ranges::any_of(std::span{call_.wait_list, call_.wait_count}, is_pending);
}

cl_int StandIn::state_soon(cl_event opening) const {
  cl().clFlush(call_.queue);
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (is_pending(opening) && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  return state_of(opening);
}

// The whole copy would have ended as its opening has. The call is not made again, since a driver may never
// end a command whose wait list had failed beforehand.
cl_int StandIn::fail_as(cl_event opening, cl_int status) const {
  settings().count_left(Reason::invalid, call_.bytes());
  if (opening && call_.event) *call_.event = opening;
  if (opening && !call_.event) cl().clReleaseEvent(opening);
  return status;
}

cl_int StandIn::move() {
  // The mover waits for all that is in its queue, and an out-of-order queue may hold what the call must not
  // wait for.
  cl_command_queue queue = in_order_ ? call_.queue : owner_.own_queue();
  copyplan::opencl::ImageRegion region{call_.memory, call_.device.origin, call_.region, call_.element_bytes};
  const Payload payload =
      payload_of(call_, call_.form == Form::image ? static_cast<void*>(&region) : call_.memory);
  cl_int status = CL_SUCCESS;
  const auto own_call = [&] { status = in_order_ ? call_.make() : make_followed_by(queue); };
  return owner_.mover().move(direction(), payload, call_.bytes(), queue, own_call) ? close() : status;
}

// The mover times the plain call by waiting for its own queue.
cl_int StandIn::make_followed_by(cl_command_queue queue) const {
  cl_event ours = nullptr;
  Call own = call_;
  if (!own.event) own.event = &ours;
  const cl_int status = own.make();
  if (status == CL_SUCCESS && cl().clFlush(call_.queue) == CL_SUCCESS)
    cl().clEnqueueBarrierWithWaitList(queue, 1, own.event, nullptr);
  if (ours) cl().clReleaseEvent(ours);
  return status;
}

cl_int StandIn::close() {
  if (!call_.event) return CL_SUCCESS;
  Call closing = first_element_of(call_);
  closing.blocking = CL_FALSE;  // PoCL's blocking calls wait for the whole queue, even out of order.
  if (closing.make() != CL_SUCCESS) return call_.make();
  cl().clWaitForEvents(1, call_.event);
  if (!profiled_) return CL_SUCCESS;
  try {
    times_.add(opening_.get(), *call_.event);
  } catch (const std::bad_alloc&) {
    // The event then has the closing's own times.
  }
  return CL_SUCCESS;
}

cl_int StandIn::leave(Reason reason) const {
  settings().count_left(reason, call_.bytes());
  if (in_order_ || !opening_) return call_.make();
  // The opening uses the program's memory, so the call must not end first. It has the wait list behind it.
  cl_event opening = opening_.get();
  Call own = call_;
  own.wait_count = 1;
  own.wait_list = &opening;
  return own.make();
}

}  // namespace copyplan::intercept::opencl
