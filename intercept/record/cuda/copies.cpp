#include "intercept/record/cuda/copies.hpp"

#include "intercept/cuda/driver.hpp"
#include "intercept/record/cuda/events.hpp"
#include "intercept/record/job.hpp"
#include "intercept/record/sites/site.hpp"

namespace copyplan::intercept::cuda {
namespace {

// By ordinal.
constinit std::array<std::atomic<std::uint8_t>, 64> device_rows{};

std::uint8_t current_device_row() {
  CUdevice device = 0;
  if (ask.current_device(&device) != CUDA_SUCCESS) return 0;
  const bool is_kept = static_cast<std::size_t>(device) < device_rows.size();
  if (const std::uint8_t known = is_kept ? device_rows[device].load() : 0) return known;
  decltype(record::DeviceRow::name) name{};
  CUuuid uuid{};
  ask.device_name(name.data(), static_cast<int>(name.size() - 1), device);
  ask.device_uuid(&uuid, device);
  const auto row =
      record::device_index(Api::cuda, name.data(), std::bit_cast<std::array<unsigned char, 16>>(uuid));
  if (is_kept) device_rows[device] = row;
  return row;
}

bool is_busy(CUstream stream) {
  const CaptureMode relaxed;
  return ask.query_stream(stream) != CUDA_SUCCESS;
}

// `stream` is null for a wait for less than a whole stream.
void record_wait(Call& call, const record::Stream* stream) {
  record::WaitCall wait{stream};
  if (call.make() != CUDA_SUCCESS) return;
  const bool ended_copy = wait.end_copy();
  read_device_times();
  if (!ended_copy) wait.enter(current_device_row());
}

void record_pinning(Call& call, Operation operation, std::size_t bytes) {
  record::Entry entry{
      .kind = record::kind_of(record::own_site(), current_device_row(), operation, bytes, HostMemory::pinned),
      .start = record::now(),
      .bytes = static_cast<std::int64_t>(bytes)};
  if (call.make() != CUDA_SUCCESS) return;
  entry.end = record::now();
  if (operation == Operation::unpin && record::may_be_busy()) {
    // Freeing waits for all work on the device, and by itself takes no more than about this.
    const record::Nanoseconds most = 1'000'000 + entry.bytes / 2;
    entry.waited = std::max<record::Nanoseconds>(entry.end - entry.start - most, 0);
  }
  record::record_timed(entry);
}

}  // namespace

void record_copy(const Copy& copy, FunctionRef<bool()> take_turn, FunctionRef<bool()> make) {
  auto* const stream = static_cast<CUstream>(copy.stream);
  if (copy.bytes() == 0 || copy.within_host) return static_cast<void>(make());
  if (is_captured(stream)) {
    if (make() && copy.operation != Operation::device_copy) ++record::tables().captured;
    return;
  }
  record::CopyCall call{copy, current_device_row()};

  DeviceTimer timer;
  call.may_wait = record::may_be_busy();
  // A batch of pageable memory waits for its stream's own work, and would for an event behind the legacy
  // stream's.
  const bool may_mark = copy.shape != Shape::batch || copy.memory != HostMemory::pageable;
  if (record::is_large(copy) && (copy.blocks() || (may_mark && timer.reserve(false))))
    call.may_wait = is_busy(stream);
  if (record::is_large(copy) && call.may_wait && copy.waits_for_stream()) {
    // The driver gets an upload ready while it waits, and a wait of ours would prevent that. A call that it
    // refuses returns at once, whatever the stream is waiting for.
    if (copy.is_upload() || copy.bypass || !call.wait_first(take_turn))
      timer.reserve(copy.returns == Returns::after_copy);
  }
  // Whether `run` takes such a copy depends on its stream.
  if (!copy.blocks() && call.is_reroutable) call.is_reroutable = take_turn();

  timer.start(stream);
  if (!call.make(make)) return;
  timer.stop(stream);
  if (copy.drains) read_device_times();
  timer.finish(call.enter());
}

void record_launch(Call& call) {
  record::record_launch(call.stream);
  call.make();
}

void record_queued(Call& call) {
  record::note_queued(call.stream);
  call.make();
}

void record_stream_wait(Call& call) {
  const record::Stream whole = call.stream;
  record_wait(call, &whole);
}

void record_event_wait(Call& call) { record_wait(call, nullptr); }

void record_pin(Call& call, void* /*memory*/, std::size_t bytes) {
  record_pinning(call, Operation::pin, bytes);
}

void record_unpin(Call& call, Word memory) {
  if (memory == 0) return static_cast<void>(call.make());
  record_pinning(call, Operation::unpin, look_up(memory, true).bytes_on);
}

}  // namespace copyplan::intercept::cuda
