#include "transfer/host/pages.hpp"
#include "transfer/strategies/strategies.hpp"

namespace copyplan {

void run_staged(const Route& route, const CopyBlock& block) {
  if (route.direction == Direction::h2d) {
    return route.engine->upload(route.stream, HostSide{block}, block.device, route.choice);
  }
  // An untouched target gets huge pages first, or its page faults would take most of the time.
  const std::span<std::byte> host{block.host, block.size};
  std::optional<FreshPages> fresh;
  if (block.size >= 2 * huge_page_bytes && looks_untouched(host))
    fresh.emplace(host, route.engine->huge_pages());
  route.engine->download(route.stream, HostSide{block}, block.device, route.choice, fresh ? &*fresh : nullptr,
                         route.atomic);
}

void run_staged(const Route& route, const CopyRows& rows) {
  route.engine->copy(route.direction, route.stream, HostSide{rows}, DeviceSide{rows}, route.choice);
}

}  // namespace copyplan
