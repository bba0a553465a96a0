#include "capture.hpp"

#include <utility>

#include "streams.hpp"

namespace simulated_cuda {
namespace {

bool forbids_unsafe_calls(const Capture& capture) {
  const CUstreamCaptureMode own_mode = thread_state().capture_mode;
  if (own_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return false;
  if (capture.thread == std::this_thread::get_id()) return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  return own_mode == CU_STREAM_CAPTURE_MODE_GLOBAL && capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

template <class Condition>
bool invalidate_captures_if(Condition condition) {
  bool any = false;
  for (const auto& capture : state().captures) {
    if (condition(*capture)) any = capture->invalidated = true;
  }
  return any;
}

Capture* capture_that_blocks(const Stream& stream) {
  if (stream.kind != Stream::Kind::legacy || state().captures.empty()) return nullptr;
  for (const auto& [handle, other] : state().streams.live) {
    if (other->capture && other->context == stream.context && other->kind == Stream::Kind::blocking) {
      return other->capture.get();
    }
  }
  return nullptr;
}

void begin_capture(Stream& stream, CUstreamCaptureMode mode) {
  require(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
  require(stream.kind != Stream::Kind::legacy, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(!stream.capture, CUDA_ERROR_ILLEGAL_STATE);
  stream.capture =
      std::make_shared<Capture>(Capture{mode, std::this_thread::get_id(), stream.context, stream.handle});
  state().captures.insert(stream.capture);
}

void end_capture(Stream& stream, CUgraph* graph) {
  if (graph) *graph = nullptr;
  const std::shared_ptr<Capture> capture = stream.capture;
  require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  if (capture->origin != stream.handle) invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  require(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture->thread == std::this_thread::get_id(),
          CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  close_capture(capture);
  require(!capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  if (graph) *graph = state().graphs.add(Graph{std::move(capture->work)});
}

CUstreamCaptureStatus capture_status(const Stream& stream) {
  require(!capture_that_blocks(stream), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (!stream.capture) return CU_STREAM_CAPTURE_STATUS_NONE;
  return stream.capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

}  // namespace

void invalidate(Capture& capture, CUresult result) {
  capture.invalidated = true;
  throw Refusal{result};
}

void refuse_if_unsafe() {
  require(!invalidate_captures_if(forbids_unsafe_calls), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void refuse_implicit_capture(const Stream& stream) {
  if (Capture* capture = capture_that_blocks(stream))
    invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
}

bool invalidate_captures_of(const ContextOwner& context) {
  return invalidate_captures_if([&](const Capture& capture) { return capture.context == context; });
}

void join_capture(Stream& stream, const std::shared_ptr<Capture>& capture) {
  require(state().captures.contains(capture), CUDA_ERROR_CAPTURED_EVENT);
  if (stream.kind == Stream::Kind::legacy) invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (stream.capture && stream.capture != capture)
    invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
  stream.capture = capture;
}

void close_capture(const std::shared_ptr<Capture>& capture) {
  // Held here, because the argument may be one of the members that are reset.
  const auto closed = state().captures.extract(capture);
  for (const auto& [handle, stream] : state().streams.live) {
    if (stream->capture == closed.value()) stream->capture.reset();
  }
}

STREAM_ENTRY(cuStreamBeginCapture, _v2, _ptsz, 10010, (CUstream stream, CUstreamCaptureMode mode),
             begin_capture(*stream_at(call, stream), mode));
STREAM_ENTRY(cuStreamEndCapture, , _ptsz, 10000, (CUstream stream, CUgraph* graph),
             end_capture(*stream_at(call, stream), graph));
STREAM_ENTRY(cuStreamIsCapturing, , _ptsz, 10000, (CUstream stream, CUstreamCaptureStatus* status),
             output(status) = capture_status(*stream_at(call, stream)));
ENTRY(cuThreadExchangeStreamCaptureMode, , 10010, (CUstreamCaptureMode * mode), {
  require(output(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED);
  std::swap(*mode, thread_state().capture_mode);
});

}  // namespace simulated_cuda
