#include <pthread.h>

#include <algorithm>
#include <csignal>

#include "capture.hpp"
#include "contexts.hpp"
#include "streams.hpp"

namespace simulated_cuda {
namespace {

CUresult run_unlocked(Lock& lock, Work work) {
  CUresult result = CUDA_SUCCESS;
  lock.unlock();
  try {
    if (work.run) work.run();
  } catch (const Refusal& refusal) {
    result = refusal.result;
  }
  work = {};
  lock.lock();
  return result;
}

void serve(const StreamOwner& stream) {
  thread_state().serves_stream = true;
  pthread_setname_np(pthread_self(), "simulated-cuda");
  Lock lock{state().mutex};
  while (true) {
    stream->wake.wait(lock, [&] { return stream->destroyed || !stream->queue.empty(); });
    if (stream->queue.empty()) return;
    Operation operation = std::move(stream->queue.front());
    stream->queue.pop_front();
    if (Clock::now() < operation.due) {
      stream->wake.wait_until(lock, operation.due, [&] { return stream->awaited > stream->completed; });
    }
    for (const Position& position : operation.after) wait_for(lock, position);
    if (stream->context->sticky_error == CUDA_SUCCESS) {
      const CUresult result = run_unlocked(lock, std::move(operation.work));
      if (result != CUDA_SUCCESS) stream->context->sticky_error = result;
    }
    if (++stream->completed == stream->submitted) state().busy_streams.erase(stream);
    if (stream->completed <= stream->awaited) state().progress.notify_all();
  }
}

// The program's signals are for its own threads. Faults stay open, so that sanitizers can report them.
void start_thread(const StreamOwner& stream) {
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  std::thread{serve, stream}.detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  stream->has_thread = true;
}

}  // namespace

std::vector<Position> implicit_dependencies(const Stream& stream) {
  std::vector<Position> positions;
  if (stream.kind == Stream::Kind::non_blocking) return positions;
  const auto followed = stream.kind == Stream::Kind::legacy ? Stream::Kind::blocking : Stream::Kind::legacy;
  for (const StreamOwner& other : state().busy_streams) {
    if (other->context == stream.context && other->kind == followed)
      positions.push_back({other, other->submitted});
  }
  return positions;
}

void wait_for_pageable_copies(const Stream& stream) {
  const auto keeps_out = [&](const PageableCopy& copy) {
    const bool either_is_legacy =
        copy.stream->kind == Stream::Kind::legacy || stream.kind == Stream::Kind::legacy;
    return copy.thread != std::this_thread::get_id() && copy.stream->context == stream.context &&
           (either_is_legacy || copy.stream.get() == &stream);
  };
  Lock callers{state().mutex, std::adopt_lock};
  state().progress.wait(callers, [&] { return std::ranges::none_of(state().pageable_copies, keeps_out); });
  callers.release();
}

Position submit(const StreamOwner& stream, Work work, std::vector<Position> after) {
  wait_for_pageable_copies(*stream);
  require_healthy(*stream->context);
  refuse_implicit_capture(*stream);
  if (stream->capture) {
    require(!stream->capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    if (work.run) stream->capture->work.push_back(std::move(work));
    return {};
  }
  for (Position& position : implicit_dependencies(*stream)) after.push_back(std::move(position));
  const char* const connections = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
  if (connections && std::string_view{connections} == "1") {
    for (const StreamOwner& other : state().busy_streams) after.push_back({other, other->submitted});
  }
  if (!stream->has_thread) start_thread(stream);
  stream->queue.push_back({std::move(work), std::move(after), Clock::now() + state().delay});
  if (state().busy_streams.insert(stream).second) stream->wake.notify_one();
  return {stream, ++stream->submitted};
}

bool poll(const Position& position) {
  if (!position.stream || position.stream->completed >= position.count) return true;
  if (position.stream->awaited < position.count) {
    position.stream->awaited = position.count;
    position.stream->wake.notify_one();
  }
  return false;
}

void wait_for(Lock& lock, const Position& position) {
  state().progress.wait(lock, [&] { return poll(position); });
}

void wait_for_context(Lock& lock, const ContextOwner& context) {
  std::vector<Position> ends;
  for (const StreamOwner& stream : state().busy_streams) {
    if (stream->context == context) ends.push_back({stream, stream->submitted});
  }
  for (const Position& end : ends) wait_for(lock, end);
}

}  // namespace simulated_cuda
