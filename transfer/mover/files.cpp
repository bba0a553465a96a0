#include "transfer/files/file_copy.hpp"
#include "transfer/mover/mover.hpp"

namespace copyplan {
namespace {

constexpr Bytes least_staged_file_bytes = 256 * KiB;

// Without the ring, each byte crosses memory once more, on one thread, while the file and the link wait.
EnginePool::Claim claim_for_file(Bytes size) {
  constexpr double bytes_per_second = 5e9;
  constexpr Seconds longest_wait{0.1};
  return {std::min(Seconds{static_cast<double>(size) / bytes_per_second}, longest_wait), Seconds{3e-3}};
}

}  // namespace

CopyOutcome DeviceMover::move_file(const FileCopy& copy) {
  const FileRun run{copy.direction, copy.pieces};
  if (run.size() == 0) return {};
  OpenFile file{copy.descriptor, copy.direction, run.file_end()};
  for (const DeviceBlock& block : run.blocks()) backend_.require_room(block.place + block.size);
  const DeviceScope scope{backend_};
  wait_for_earlier_work(backend_, copy.stream);

  const auto grant = [&]() -> EnginePool::Grant {
    if (run.size() < least_staged_file_bytes) return {};
    if (!current_plans()->may_stage()) return {{}, has_profile_ ? Fallback::none : Fallback::no_profile};
    return state_->engines.acquire(claim_for_file(run.size()));
  }();
  return {run_file_copy(copy, run, file, backend_, grant.lease.engine()), grant.refusal};
}

}  // namespace copyplan
