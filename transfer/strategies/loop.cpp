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
  route.backend.copy_each(route.stream, route.direction, pieces);
}

}  // namespace copyplan
