#pragma once

#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/error.hpp"
#include "transfer/host/signals.hpp"
#include "transfer/opencl/context.hpp"

namespace copyplan::opencl {

// Runs host code at a place in a queue. Event callbacks could too, but they must not block, and some drivers
// deliver them milliseconds late.
class StepRunner {
 public:
  void enqueue(const Context& context, Stream stream, std::function<void()> work) {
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

 private:
  struct Step {
    Owned<cl_event> reached;
    Owned<cl_event> done;  // A user event that the queue waits for.
    std::function<void()> work;
  };

  // Each queue has a thread while it has steps, so that one which is held up does not hold up the others.
  struct Lane {
    Stream stream;
    std::deque<Step> steps;
    bool ended = false;
    std::jthread thread;
  };

  Lane& lane_of(Stream stream) {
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

  void run(Lane& lane) {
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

  std::mutex mutex_;
  std::list<Lane> lanes_;
};

}  // namespace copyplan::opencl
