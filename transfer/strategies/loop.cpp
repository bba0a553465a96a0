#include "transfer/strategies/strategies.hpp"

namespace copyplan {

std::vector<Piece> pieces_of(const Rows& rows) {
  std::vector<Piece> pieces(rows.count);
  for (Bytes row = 0; row < rows.count; ++row) {
    pieces[row] = {rows.host + row * rows.host_pitch, rows.device.offset + row * rows.device_pitch,
                   rows.width};
  }
  return pieces;
}

void run_loop(const Route& route, const Pieces& pieces) {
  for (const Piece& piece : pieces.list) {
    if (is_empty(piece)) continue;
    const Block block{piece.host, {pieces.device_memory, piece.device_offset}, piece.size};
    route.backend.copy(route.stream, route.direction, block, nullptr);
  }
}

}  // namespace copyplan
