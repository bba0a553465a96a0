#include "transfer/strategies/strategies.hpp"

namespace copyplan {

void run_queued(const Route& route, const CopyBlock& block) {
  const Bytes most = route.engine->ring().size() / 2;
  for (Bytes done = 0; done < block.size; done += most) {
    const CopyBlock part{block.host + done, block.device + done, std::min(most, block.size - done)};
    route.engine->queue_upload(
        route.stream, HostSide{part}, route.choice, {.in_burst = true, .must_queue = true},
        [&](std::byte* ring) {
          route.backend.copy(route.stream, Direction::h2d, {ring, part.device, part.size}, nullptr);
        });
  }
}

}  // namespace copyplan
