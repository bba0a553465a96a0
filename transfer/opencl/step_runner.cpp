#include "transfer/opencl/step_runner.hpp"

#include <system_error>

#include "base/error.hpp"
#include "transfer/host/signals.hpp"

namespace copyplan::opencl {

StepRunner::Lane& StepRunner::lane_of(Stream stream) {
  lanes_.remove_if([](const Lane& lane) { return lane.ended; });
  for (Lane& lane : lanes_) {
    if (lane.stream == stream) return lane;
  }
  // Listed only once it has its thread, or its queue would be held for ever.
  std::list<Lane> added(1);
  Lane& lane = added.front();
  lane.stream = stream;
  try {
    const SignalsBlocked blocked;
    lane.thread = std::jthread{[this, &lane] { run(lane); }};
  } catch (const std::system_error& error) {
    throw Exception{Failure::failed, std::string{"cannot start a thread: "} + error.what()};
  }
  lanes_.splice(lanes_.end(), added);
  return lane;
}

void StepRunner::enqueue(const Context& context, Stream stream, std::function<void()> work) {
  // Held throughout, so that steps are listed in the order in which the queue has them.
  const std::lock_guard lock{mutex_};
  Lane& lane = lane_of(stream);
  cl_event reached = nullptr;
  check(cl().clEnqueueMarkerWithWaitList(queue_of(stream), 0, nullptr, &reached), "mark the queue");
  // Listed before the queue is held, since listing can fail, and only a listed step lets the queue go on.
  lane.steps.push_back({Owned<cl_event>{reached},
                        create("create an event", cl().clCreateUserEvent, context.handle.get()),
                        std::move(work)});
  cl_event done = lane.steps.back().done.get();
  const cl_int held = cl().clEnqueueBarrierWithWaitList(queue_of(stream), 1, &done, nullptr);
  if (held != CL_SUCCESS) lane.steps.pop_back();
  check(held, "hold the queue");
  // The lane waits for an event of this queue, which need never come unless the queue is flushed.
  cl().clFlush(queue_of(stream));
}

void StepRunner::run(Lane& lane) {
  for (;;) {
    std::unique_lock lock{mutex_};
    lane.ended = lane.steps.empty();
    if (lane.ended) return;
    const Step step = std::move(lane.steps.front());
    lane.steps.pop_front();
    lock.unlock();

    cl_event reached = step.reached.get();
    const cl_int status = cl().clWaitForEvents(1, &reached);
    if (status == CL_SUCCESS) step.work();
    cl().clSetUserEventStatus(step.done.get(), status == CL_SUCCESS ? CL_COMPLETE : status);
  }
}

}  // namespace copyplan::opencl
