#include "transfer/files/file_copy.hpp"
#include "transfer/mover/mover.hpp"

namespace copyplan {

CopyOutcome DeviceMover::move_file(const FileCopy& copy) {
  const FileRun run{copy.direction, copy.pieces};
  if (run.size() == 0) return {};
  OpenFile file{copy.descriptor, copy.direction, run.file_end()};
  for (const DeviceBlock& block : run.blocks()) backend_.require_room(block.place + block.size);
  const DeviceScope scope{backend_};
  wait_for_earlier_work(backend_, copy.stream);

  const CopyPlan plan = current_plans()->for_file(run.size());
  const auto grant = uses_staging(plan.best.strategy)
                         ? state_->engines.acquire({plan.saving(), plan.warmup})
                         : EnginePool::Grant{{}, plan.measured ? Fallback::none : Fallback::no_profile};
  return {run_file_copy(copy, run, file, backend_, grant.lease.engine()), grant.refusal};
}

}  // namespace copyplan
