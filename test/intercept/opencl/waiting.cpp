#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <functional>
#include <future>
#include <thread>

#include "cases.hpp"

namespace rig {
namespace {

bool has_ended(cl_event event) {
  return ask<cl_int>(clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS) <= CL_COMPLETE;
}

// Does `last_step` and sets the event, once the caller has had time to block on it.
std::jthread set_later(cl_event gate, cl_int state, auto last_step) {
  return std::jthread{[=] {
    std::this_thread::sleep_for(std::chrono::milliseconds{100});
    last_step();
    SUCCEEDS(clSetUserEventStatus(gate, state));
  }};
}

// Makes the calls, then does `last_step` and sets the event. A driver may wait in a non-blocking call on
// pageable memory, so the event is set after a while in any case, and the output says which happened.
void set_after(cl_event gate, const std::function<void()>& calls, const std::function<void()>& last_step) {
  auto returned = std::async(std::launch::async, calls);
  const bool waits = returned.wait_for(patience()) == std::future_status::timeout;
  std::printf("non-blocking calls %s\n", waits ? "wait" : "return");
  last_step();
  SUCCEEDS(clSetUserEventStatus(gate, CL_COMPLETE));
  returned.get();
}

// The source is filled only after the calls were made.
void held_by_a_user_event(Rig& rig, bool in_order) {
  const Data sent = noise(some_bytes);
  Data source(some_bytes);
  Data received(some_bytes);
  cl_mem buffer = rig.buffer_of(source);
  cl_event gate = clCreateUserEvent(rig.context, nullptr);
  cl_event written = nullptr;
  cl_event read = nullptr;
  const auto calls = [&] {
    SUCCEEDS(
        clEnqueueWriteBuffer(rig.queue, buffer, CL_FALSE, 0, some_bytes, source.data(), 1, &gate, &written));
    SUCCEEDS(clEnqueueReadBuffer(rig.queue, buffer, CL_FALSE, 0, some_bytes, received.data(),
                                 in_order ? 0 : 1, in_order ? nullptr : &written, &read));
    SUCCEEDS(clFlush(rig.queue));
    REQUIRE(has_ended(gate) || (!has_ended(written) && !has_ended(read)));
  };
  set_after(gate, calls, [&] { std::memcpy(source.data(), sent.data(), some_bytes); });
  SUCCEEDS(clWaitForEvents(1, &read));
  REQUIRE(received == sent);
  // No link moves 200 GB a second.
  const double least = static_cast<double>(some_bytes) / 200e9;
  REQUIRE(check_event(rig, written, CL_COMMAND_WRITE_BUFFER) > least);
  REQUIRE(check_event(rig, read, CL_COMMAND_READ_BUFFER) > least);
  SUCCEEDS(clReleaseEvent(gate));
}

void blocked_by_a_user_event(Rig& rig) {
  Data before = noise(some_bytes);
  const Data after = noise(some_bytes);
  Data source(some_bytes);
  cl_mem buffer = rig.buffer_of(before);
  cl_event gate = clCreateUserEvent(rig.context, nullptr);
  {
    const auto setter =
        set_later(gate, CL_COMPLETE, [&] { std::memcpy(source.data(), after.data(), some_bytes); });
    SUCCEEDS(
        clEnqueueWriteBuffer(rig.queue, buffer, CL_TRUE, 0, some_bytes, source.data(), 1, &gate, nullptr));
    REQUIRE(has_ended(gate));
  }
  SUCCEEDS(clFinish(rig.queue));
  REQUIRE(contents_of(rig, buffer) == after);
  SUCCEEDS(clReleaseEvent(gate));
}

}  // namespace

void user_events() {
  Rig rig;
  held_by_a_user_event(rig, true);
  blocked_by_a_user_event(rig);
}

void out_of_order() {
  Rig rig{CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE};
  held_by_a_user_event(rig, false);
  blocked_by_a_user_event(rig);

  // A copy may pass an earlier command that is held, if the driver lets it.
  const Data sent = noise(some_bytes);
  Data received(some_bytes);
  cl_mem buffer = rig.buffer(some_bytes);
  cl_event gate = clCreateUserEvent(rig.context, nullptr);
  cl_event written = nullptr;
  cl_event read = nullptr;
  SUCCEEDS(clEnqueueFillBuffer(rig.queue, rig.buffer(4), sent.data(), 4, 0, 4, 1, &gate, nullptr));
  bool passed = false;
  const auto calls = [&] {
    SUCCEEDS(
        clEnqueueWriteBuffer(rig.queue, buffer, CL_FALSE, 0, some_bytes, sent.data(), 0, nullptr, &written));
    SUCCEEDS(
        clEnqueueReadBuffer(rig.queue, buffer, CL_FALSE, 0, some_bytes, received.data(), 1, &written, &read));
    SUCCEEDS(clFlush(rig.queue));
    wait_until([&] { return has_ended(read); });
    passed = has_ended(read) && !has_ended(gate);
  };
  set_after(gate, calls, [] {});
  std::printf("copies %s a held command\n", passed ? "pass" : "wait for");
  check_event(rig, written, CL_COMMAND_WRITE_BUFFER);
  check_event(rig, read, CL_COMMAND_READ_BUFFER);
  REQUIRE(received == sent);
  SUCCEEDS(clReleaseEvent(gate));
}

void idle_out_of_order() {
  Rig rig{CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE};
  const Data sent = noise(some_bytes);
  Data received(some_bytes);
  cl_mem buffer = rig.buffer(some_bytes);
  cl_event written = nullptr;
  SUCCEEDS(
      clEnqueueWriteBuffer(rig.queue, buffer, CL_TRUE, 0, some_bytes, sent.data(), 0, nullptr, &written));
  SUCCEEDS(
      clEnqueueReadBuffer(rig.queue, buffer, CL_TRUE, 0, some_bytes, received.data(), 1, &written, nullptr));
  REQUIRE(received == sent);
  check_event(rig, written, CL_COMMAND_WRITE_BUFFER);
}

// While one thread writes a buffer, another takes samples from all over it, each with a single command.
void shared_queue() {
  constexpr std::size_t samples = 24;
  Rig rig;
  std::array<Data, 2> sent{Data(samples * mib, 1), Data(samples * mib, 2)};
  cl_mem buffer = rig.buffer_of(sent[1]);
  cl_mem taken = rig.buffer(samples);
  const auto sample = [&](const std::stop_token& written) {
    const Triple zero{};
    const Triple column{1, samples, 1};
    do {
      // Lets the write begin, since it would be left alone if it met this thread's call.
      std::this_thread::sleep_for(std::chrono::milliseconds{2});
      SUCCEEDS(clEnqueueCopyBufferRect(rig.queue, buffer, taken, zero.data(), zero.data(), column.data(), mib,
                                       0, 1, 0, 0, nullptr, nullptr));
      const Data seen = contents_of(rig, taken);
      REQUIRE(seen == Data(samples, seen[0]));
    } while (!written.stop_requested());
  };
  for (std::size_t round = 0; round < 12; ++round) {
    const std::jthread sampler{sample};
    SUCCEEDS(clEnqueueWriteBuffer(rig.queue, buffer, CL_TRUE, 0, samples * mib, sent.at(round % 2).data(), 0,
                                  nullptr, nullptr));
  }
}

// The source has a page that takes 3 s to fault in. No command that another thread enqueues meanwhile may end
// before that.
void slow_copy() {
  constexpr std::size_t size = 8 * mib;
  static auto* const source =
      static_cast<char*>(mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  static std::atomic<bool> stalled{false};
  static std::atomic<bool> resumed{false};
  Rig rig;
  cl_mem buffer = rig.buffer(size);
  cl_mem other = rig.buffer(4);
  void* const shared = clSVMAlloc(rig.context, CL_MEM_READ_WRITE, 4, 0);
  mprotect(source + size / 2, mib, PROT_NONE);
  std::signal(SIGSEGV, [](int /*number*/) {
    stalled = true;
    sleep(3);
    resumed = true;
    mprotect(source + size / 2, mib, PROT_READ);
  });
  const auto meanwhile = [&](auto enqueue) {
    return std::jthread{[enqueue] {
      while (!stalled) std::this_thread::sleep_for(std::chrono::milliseconds{1});
      cl_event event = nullptr;
      SUCCEEDS(enqueue(&event));
      SUCCEEDS(clWaitForEvents(1, &event));
      REQUIRE(resumed);
      SUCCEEDS(clReleaseEvent(event));
    }};
  };
  const auto copying = meanwhile([&](cl_event* event) {
    return clEnqueueCopyBuffer(rig.queue, buffer, other, 0, 0, 4, 0, nullptr, event);
  });
  const auto filling = meanwhile([&](cl_event* event) {
    return clEnqueueSVMMemFill(rig.queue, shared, &size, 4, 4, 0, nullptr, event);
  });
  const auto native = meanwhile([&](cl_event* event) {
    return clEnqueueNativeKernel(
        rig.queue, [](void* /*none*/) {}, nullptr, 0, 0, nullptr, nullptr, 0, nullptr, event);
  });
  SUCCEEDS(clEnqueueWriteBuffer(rig.queue, buffer, CL_TRUE, 0, size, source, 0, nullptr, nullptr));
}

// A callback that is still to come may enqueue, on a thread that the driver needs.
void callbacks() {
  Rig rig;
  const Data sent = noise(some_bytes);
  cl_mem buffer = rig.buffer(some_bytes);
  cl_event gate = clCreateUserEvent(rig.context, nullptr);
  static std::atomic<bool> called{false};
  const auto enqueue = [](cl_event /*event*/, cl_int /*state*/, void* queue) {
    SUCCEEDS(clEnqueueMarkerWithWaitList(static_cast<cl_command_queue>(queue), 0, nullptr, nullptr));
    called = true;
  };
  const auto write = [&] {
    return clEnqueueWriteBuffer(rig.queue, buffer, CL_TRUE, 0, some_bytes, sent.data(), 0, nullptr, nullptr);
  };
  SUCCEEDS(clSetEventCallback(gate, CL_COMPLETE, enqueue, rig.queue));
  SUCCEEDS(write());
  SUCCEEDS(clSetUserEventStatus(gate, CL_COMPLETE));
  while (!called) std::this_thread::yield();
  SUCCEEDS(write());
  REQUIRE(contents_of(rig, buffer) == sent);
  SUCCEEDS(clReleaseEvent(gate));
}

// The context need not work afterwards, so it is left as it is.
void failed_event() {
  static Rig& rig = *new Rig;
  const Data blank(some_bytes);
  Data held = noise(some_bytes);
  Data received = blank;
  cl_mem buffer = rig.buffer_of(held);
  cl_event gate = clCreateUserEvent(rig.context, nullptr);
  const auto setter = set_later(gate, -1, [] {});
  const cl_int status =
      clEnqueueReadBuffer(rig.queue, buffer, CL_TRUE, 0, some_bytes, received.data(), 1, &gate, nullptr);
  std::printf("after a failed event: %d, %s\n", status, received == blank ? "not copied" : "copied");
}

}  // namespace rig
