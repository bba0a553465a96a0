#include "streams.hpp"

#include <algorithm>
#include <utility>

#include "capture.hpp"
#include "contexts.hpp"

namespace simulated_cuda {
namespace {

bool is_default_stream(CUstream handle) {
  return !handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

// What must be reached for the stream to count as idle.
std::vector<Position> ends_of(const StreamOwner& stream) {
  refuse_implicit_capture(*stream);
  if (stream->capture) invalidate(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  refuse_if_unsafe();
  std::vector<Position> ends;
  if (stream->kind == Stream::Kind::legacy) ends = implicit_dependencies(*stream);
  ends.push_back({stream, stream->submitted});
  return ends;
}

void launch_host_function(const StreamOwner& stream, CUhostFn function, void* data) {
  require(function != nullptr);
  // The real driver runs them one at a time, so one that waits for another deadlocks.
  submit(stream, {[context = stream->context, function, data] {
           const std::lock_guard alone{context->running_host_function};
           function(data);
         }});
}

}  // namespace

CUstream create_stream(const ContextOwner& context, Stream::Kind kind) {
  const auto stream = std::make_shared<Stream>();
  stream->context = context;
  stream->kind = kind;
  if (!state().reusable_stream) return stream->handle = state().streams.add(stream);
  stream->handle = std::exchange(state().reusable_stream, nullptr);
  state().streams.live.emplace(stream->handle, stream);
  return stream->handle;
}

void destroy_stream(CUstream handle) {
  const StreamOwner stream = state().streams.at(handle);
  if (stream->capture && stream->capture->origin == handle) close_capture(stream->capture);
  stream->destroyed = true;
  stream->wake.notify_one();
  state().streams.remove(handle);
}

StreamOwner stream_at(const Call& call, CUstream handle) {
  if (!is_default_stream(handle)) return state().streams.at(handle);
  const ContextOwner context = current_context();
  const bool per_thread = handle ? handle == CU_STREAM_PER_THREAD : call.per_thread_default;
  if (!per_thread) return state().streams.at(context->legacy_stream);
  CUstream& own = thread_state().stream_by_context[context->id];
  if (!own) own = create_stream(context, Stream::Kind::blocking);
  return state().streams.at(own);
}

void wait_for_stream(Lock& lock, const StreamOwner& stream) {
  for (const Position& end : ends_of(stream)) wait_for(lock, end);
  require_healthy(*stream->context);
}

ENTRY(cuStreamCreate, , 2000, (CUstream * stream, unsigned flags), {
  require(stream && flags <= CU_STREAM_NON_BLOCKING);
  output(stream) =
      create_stream(current_context(), flags ? Stream::Kind::non_blocking : Stream::Kind::blocking);
});
ENTRY(cuStreamDestroy, _v2, 4000, (CUstream stream), {
  require(!is_default_stream(stream), CUDA_ERROR_INVALID_HANDLE);
  destroy_stream(stream);
  if (edition().version < 12000) state().reusable_stream = stream;
});

STREAM_ENTRY(cuStreamSynchronize, , _ptsz, 2000, (CUstream stream),
             wait_for_stream(call.lock, stream_at(call, stream)));
STREAM_ENTRY(cuStreamQuery, , _ptsz, 2000, (CUstream handle), {
  const StreamOwner stream = stream_at(call, handle);
  require_healthy(*stream->context);
  if (!std::ranges::all_of(ends_of(stream), poll)) call.result = CUDA_ERROR_NOT_READY;
});
STREAM_ENTRY(cuLaunchHostFunc, , _ptsz, 10000, (CUstream stream, CUhostFn function, void* data),
             launch_host_function(stream_at(call, stream), function, data));

STREAM_ENTRY(cuStreamGetId, , _ptsz, 12000, (CUstream stream, unsigned long long* id),
             output(id) = reinterpret_cast<std::uintptr_t>(stream_at(call, stream)->handle));
STREAM_ENTRY(cuStreamGetFlags, , _ptsz, 5050, (CUstream handle, unsigned* flags), {
  const StreamOwner stream = stream_at(call, handle);
  if (stream->capture) invalidate(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  output(flags) = stream->kind == Stream::Kind::non_blocking ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT;
});
STREAM_ENTRY(cuStreamGetDevice, , _ptsz, 12080, (CUstream stream, CUdevice* device),
             output(device) = stream_at(call, stream)->context->device);
STREAM_ENTRY(cuStreamGetCtx, , _ptsz, 9020, (CUstream stream, CUcontext* context),
             output(context) = stream_at(call, stream)->context->handle);
STREAM_ENTRY(cuStreamGetCtx, _v2, _ptsz, 12050, (CUstream stream, CUcontext* context, void** green_context), {
  output(context) = stream_at(call, stream)->context->handle;
  if (green_context) *green_context = nullptr;
});

}  // namespace simulated_cuda
