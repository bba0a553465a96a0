#include "transfer/strategies/strategies.hpp"

namespace copyplan {

std::vector<CopyPiece> pieces_of(const CopyRows& rows) {
  std::vector<CopyPiece> pieces(rows.count);
  for (Bytes row = 0; row < rows.count; ++row) {
    pieces[row] = {rows.host + row * rows.host_pitch, rows.device.offset + row * rows.device_pitch,
                   rows.width};
  }
  return pieces;
}

void run_loop(const Route& route, const CopyPieces& pieces) {
  for (const CopyPiece& piece : pieces.list) {
    if (is_empty(piece)) continue;
    const CopyBlock block{piece.host, {pieces.device_memory, piece.device_offset}, piece.size};
    route.backend.copy(route.stream, route.direction, block, nullptr);
  }
}

}  // namespace copyplan
