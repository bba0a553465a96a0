#include "transfer/host/pages.hpp"
#include "transfer/strategies/strategies.hpp"

namespace copyplan {

void run_staged(const Route& route, const CopyBlock& block) {
  if (route.direction == Direction::h2d) {
    return route.engine->upload(route.stream, HostSide{block}, block.device, route.choice);
  }
  // Page faults would take most of the time. All of the block is about to be written, so huge pages inside it
  // cost the caller no extra memory.
  const std::span<std::byte> host{block.host, block.size};
  const bool untouched = block.size >= 2 * huge_page_bytes && looks_untouched(host);
  route.engine->download(
      route.stream, HostSide{block}, block.device, route.choice,
      untouched && has_mappings_to_spare() ? ask_for_huge_pages(host) : std::span<std::byte>{});
}

void run_staged(const Route& route, const CopyRows& rows) {
  if (route.direction == Direction::h2d) {
    route.engine->upload(route.stream, HostSide{rows}, DeviceSide{rows}, route.choice);
  } else {
    route.engine->download(route.stream, HostSide{rows}, DeviceSide{rows}, route.choice);
  }
}

}  // namespace copyplan
