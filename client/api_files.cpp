#include <algorithm>
#include <cerrno>
#include <cstddef>

#include "base/error.hpp"
#include "client/boundary.hpp"
#include "client/mover_handle.hpp"
#include "transfer/files/file_copy.hpp"

using namespace copyplan;
using namespace copyplan::client;

namespace {

static_assert(sizeof(FilePiece) == sizeof(copyplan_file_piece) &&
              offsetof(FilePiece, device) == offsetof(copyplan_file_piece, device) &&
              offsetof(FilePiece, size) == offsetof(copyplan_file_piece, bytes));

CopyOutcome move_file_pieces(const copyplan_mover& mover, const FileCopy& copy) {
  ContextMovers& movers = mover.movers();
  const auto first = std::ranges::find_if(copy.pieces, [](const FilePiece& piece) { return piece.size > 0; });
  if (first == copy.pieces.end()) return {};
  return movers.for_call(copy.stream.handle, first->device.memory)->move_file(copy, mover.access);
}

copyplan_status move_file(copyplan_mover* mover, Direction direction, int file,
                          const copyplan_file_piece* pieces, size_t count, copyplan_progress progress,
                          void* user, void* stream, copyplan_outcome* outcome) {
  int code = 0;
  const copyplan_status status = reporting(outcome, [&] {
    if (count > max_bytes) throw Exception{Failure::bad_input, "the list of pieces lies outside any memory"};
    if (count > 0) required(pieces, "pieces");
    FileCopy copy{direction, file, {reinterpret_cast<const FilePiece*>(pieces), count}, {stream}};
    if (progress != nullptr) copy.progress = [=](Bytes bytes) { return progress(user, bytes) == 0; };
    try {
      return move_file_pieces(*required(mover, "mover"), copy);
    } catch (const FileError& error) {
      code = error.code();
      throw;
    }
  });
  if (status != COPYPLAN_OK) errno = code;
  return status;
}

}  // namespace

copyplan_status copyplan_upload_file(copyplan_mover* mover, void* device, size_t device_offset, int file,
                                     uint64_t file_offset, size_t bytes, void* stream,
                                     copyplan_outcome* outcome) {
  const copyplan_file_piece piece{file_offset, device, device_offset, bytes};
  return move_file(mover, Direction::h2d, file, &piece, 1, nullptr, nullptr, stream, outcome);
}

copyplan_status copyplan_download_file(copyplan_mover* mover, int file, uint64_t file_offset,
                                       const void* device, size_t device_offset, size_t bytes, void* stream,
                                       copyplan_outcome* outcome) {
  const copyplan_file_piece piece{file_offset, const_cast<void*>(device), device_offset, bytes};
  return move_file(mover, Direction::d2h, file, &piece, 1, nullptr, nullptr, stream, outcome);
}

copyplan_status copyplan_upload_file_pieces(copyplan_mover* mover, int file,
                                            const copyplan_file_piece* pieces, size_t count,
                                            copyplan_progress progress, void* user, void* stream,
                                            copyplan_outcome* outcome) {
  return move_file(mover, Direction::h2d, file, pieces, count, progress, user, stream, outcome);
}

copyplan_status copyplan_download_file_pieces(copyplan_mover* mover, int file,
                                              const copyplan_file_piece* pieces, size_t count,
                                              copyplan_progress progress, void* user, void* stream,
                                              copyplan_outcome* outcome) {
  return move_file(mover, Direction::d2h, file, pieces, count, progress, user, stream, outcome);
}
