#pragma once

#include <functional>
#include <vector>

#include "transfer/files/open_file.hpp"
#include "transfer/staging/engine.hpp"

namespace copyplan {

// Laid out as copyplan_file_piece.
struct [[gnu::may_alias]] FilePiece {
  Bytes file_offset = 0;
  DevicePlace device;
  Bytes size = 0;
};

// Pieces of a file, put in the file's order and end to end as one sequence of bytes, so that neighbours share
// their reads and writes. For reading, each group of neighbours is widened to whole blocks.
class FileLayout {
 public:
  // Throws bad_input for a piece that cannot be real, or for a download's pieces that overlap in the file.
  FileLayout(Direction direction, std::span<const FilePiece> pieces);

  Bytes size() const { return extents_.empty() ? 0 : extents_.back().start + extents_.back().size; }
  Bytes file_end() const { return file_end_; }
  std::span<const DeviceBlock> blocks() const { return blocks_; }
  // The place in the file of this byte of the sequence, or of the nearest before it that the file must have.
  Bytes file_offset_of(Bytes offset) const;

  // The sequence's bytes from `offset` on.
  void read(const OpenFile& file, Bytes offset, std::span<std::byte> to, bool direct) const;
  void write(const OpenFile& file, Bytes offset, std::span<const std::byte> from) const;

 private:
  // A part of the sequence that is one part of the file.
  struct Extent {
    Bytes start = 0;  // In the sequence.
    Bytes file_offset = 0;
    Bytes size = 0;
    Bytes needed = 0;  // Up to the end of its last piece.
  };

  std::vector<Extent>::const_iterator extent_at(Bytes offset) const;

  std::vector<Extent> extents_;
  std::vector<DeviceBlock> blocks_;
  Bytes file_end_ = 0;
};

struct FileCopy {
  Direction direction = Direction::h2d;  // Never roundtrip.
  int descriptor = -1;
  std::span<const FilePiece> pieces;
  Stream stream;
  // Hears how many bytes have been copied, and says whether to go on. It may be empty.
  std::function<bool(Bytes)> progress;
};

}  // namespace copyplan
