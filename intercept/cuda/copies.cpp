#include "intercept/cuda/copies.hpp"

#include "intercept/preload/process.hpp"
#include "intercept/preload/rerouting.hpp"
#include "intercept/record/cuda/copies.hpp"
#include "intercept/record/job.hpp"

namespace copyplan::intercept::cuda {
namespace {

// While the driver's call waits for the stream, it keeps other threads out of it. So this may too, for as
// long as it takes.
bool reaches_its_place(const Copy& copy) {
  auto* const stream = static_cast<CUstream>(copy.stream);
  if (is_captured(stream)) return false;
  if (!copy.waits_for_stream()) return true;
  if (to_word(stream) == legacy_stream || group_of(to_word(stream)) == 0)
    return ask.wait_for_stream(stream) == CUDA_SUCCESS;
  // An empty stream of the blocking kind still follows the legacy one, which only an event shows.
  CUevent event = nullptr;
  if (ask.create_event(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) return false;
  const bool reached =
      ask.record_event(event, stream) == CUDA_SUCCESS && ask.wait_for_stream(stream) == CUDA_SUCCESS;
  ask.destroy_event(event);
  return reached;
}

// The legacy stream is idle only if all that are ordered with it are. Asking it would ruin a capture in any
// of them.
bool is_idle(void* stream) {
  auto* const asked = group_of(to_word(stream)) == 0 ? static_cast<CUstream>(stream) : CU_STREAM_LEGACY;
  return !is_captured(asked) && ask.query_stream(asked) == CUDA_SUCCESS;
}

}  // namespace

void carry_out(Call& call, const CopyArgs& args, bool asynchronous) {
  if (passed_as_too_small(call, args.extent.bytes(), std::max<std::size_t>(args.pieces.count, 1))) return;
  const Copy copy = decode(args, call.stream, asynchronous);
  if (record::is_on() && !copy.bypass) {
    const CaptureMode relaxed;
    prepare_rerouting(copy);
  }
  const auto take_turn = [&] {
    const CaptureMode relaxed;
    // A source that the driver would read in the stream's order may be read now only if nothing comes before
    // it.
    return call.use->take_turn(copy, [&] { return reaches_its_place(copy); }) &&
           (copy.blocks() || is_idle(copy.stream));
  };
  const auto make = [&] {
    std::optional<CaptureMode> relaxed;
    if (!copy.bypass && reroutes()) relaxed.emplace();
    reroute(copy, take_turn, [&] {
      std::optional<CaptureMode> programs;
      if (relaxed) programs.emplace(relaxed->before());
      call.use->end_staging(copy);
      call.make();
    });
    return call.status() == CUDA_SUCCESS;
  };
  record::is_on() ? record_copy(copy, take_turn, make) : static_cast<void>(make());
}

}  // namespace copyplan::intercept::cuda
