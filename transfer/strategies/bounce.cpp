#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "transfer/strategies/strategies.hpp"

namespace copyplan {

void run_bounce(const Route& route, const CopyBlock& block) {
  if (route.direction != Direction::d2h)
    throw Exception{Failure::bad_input, "pageable/bounce is for downloads only"};
  if (route.slot.empty()) throw Exception{Failure::failed, "pageable/bounce was given no pinned slot"};
  for (Bytes done = 0; done < block.size; done += route.slot.size()) {
    const Bytes size = std::min<Bytes>(block.size - done, route.slot.size());
    route.backend.copy(route.stream, Direction::d2h, {route.slot.data(), block.device + done, size}, nullptr);
    route.backend.finish(route.stream, route.choice.wait);
    std::memcpy(block.host + done, route.slot.data(), size);
  }
}

}  // namespace copyplan
