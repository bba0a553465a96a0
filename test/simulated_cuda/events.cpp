#include "capture.hpp"
#include "contexts.hpp"
#include "streams.hpp"

namespace simulated_cuda {
namespace {

void record_event(Event& event, const StreamOwner& stream) {
  require(event.context == stream->context, CUDA_ERROR_INVALID_HANDLE);
  auto time = std::make_shared<Clock::time_point>();
  event.position = submit(stream, stream->capture ? Work{} : Work{[time] { *time = Clock::now(); }});
  event.time = std::move(time);
  event.capture = stream->capture;
}

Position position_for_host(const Event& event) {
  if (event.capture) invalidate(*event.capture, CUDA_ERROR_CAPTURED_EVENT);
  refuse_if_unsafe();
  require_healthy(*event.context);
  return event.position;
}

void wait_in_stream(const StreamOwner& stream, const Event& event) {
  if (event.capture) return join_capture(*stream, event.capture);
  if (stream->capture && event.position.stream)
    invalidate(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  submit(stream, {}, {event.position});
}

float milliseconds_between(const Event& start, const Event& end) {
  for (const Event* event : {&start, &end}) {
    require(event->time && !(event->flags & CU_EVENT_DISABLE_TIMING), CUDA_ERROR_INVALID_HANDLE);
    require(!event->capture, CUDA_ERROR_CAPTURED_EVENT);
  }
  require(poll(start.position) && poll(end.position), CUDA_ERROR_NOT_READY);
  return std::chrono::duration<float, std::milli>{*end.time - *start.time}.count();
}

}  // namespace

ENTRY(cuEventCreate, , 2000, (CUevent * event, unsigned flags), {
  require(event && flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS));
  output(event) = state().events.add(Event{current_context(), flags});
});
ENTRY(cuEventDestroy, _v2, 4000, (CUevent event), state().events.remove(event));
ENTRY(cuEventQuery, , 2000, (CUevent event), {
  if (!poll(position_for_host(*state().events.at(event)))) call.result = CUDA_ERROR_NOT_READY;
});
ENTRY(cuEventSynchronize, , 2000, (CUevent handle), {
  const auto event = state().events.at(handle);
  wait_for(call.lock, position_for_host(*event));
  require_healthy(*event->context);
});
ENTRY(cuEventElapsedTime, , 2000, (float* time, CUevent start, CUevent end),
      output(time) = milliseconds_between(*state().events.at(start), *state().events.at(end)));
ENTRY(cuEventElapsedTime, _v2, 12080, (float* time, CUevent start, CUevent end),
      output(time) = milliseconds_between(*state().events.at(start), *state().events.at(end)));

STREAM_ENTRY(cuEventRecord, , _ptsz, 2000, (CUevent event, CUstream stream),
             record_event(*state().events.at(event), stream_at(call, stream)));
STREAM_ENTRY(cuStreamWaitEvent, , _ptsz, 3020, (CUstream stream, CUevent event, unsigned flags), {
  require(flags == CU_EVENT_WAIT_DEFAULT, CUDA_ERROR_NOT_SUPPORTED);
  wait_in_stream(stream_at(call, stream), *state().events.at(event));
});

}  // namespace simulated_cuda
