#include "transfer/strategies/rounds.hpp"

// A kernel gathers from, or scatters to, pinned memory that it reaches at its host address.
namespace copyplan {

void run_kernel(const Route& route, const CopyRows& rows) {
  const PitchedAddress host{{rows.host}, rows.host_pitch};
  const PitchedAddress device{rows.device, rows.device_pitch};
  const bool up = route.direction == Direction::h2d;
  route.backend.move_rows(route.stream, up ? device : host, up ? host : device, rows.width, rows.count);
}

void run_kernel(const Route& route, const CopyPieces& pieces) {
  const bool up = route.direction == Direction::h2d;
  Rounds rounds{pieces.list};
  for (auto round = rounds.next(); !round.empty(); round = rounds.next()) {
    void* const table = send_table(
        route, round, [&](std::size_t i) { return reinterpret_cast<std::uint64_t>(round[i].host); });
    route.backend.move_spans(route.stream, up ? pieces.device_memory : nullptr,
                             up ? nullptr : pieces.device_memory, table, round.size());
    if (rounds.more()) route.backend.finish(route.stream, Wait::spin);
  }
}

}  // namespace copyplan
