#include "transfer/files/file_copy.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "transfer/host/pages.hpp"

namespace copyplan {
namespace {

std::vector<const FilePiece*> in_file_order(std::span<const FilePiece> pieces) {
  std::vector<const FilePiece*> sorted;
  Bytes total = 0;
  for (const FilePiece& piece : pieces) {
    if (piece.size == 0) continue;
    const auto refuse = [&](const char* fault) {
      const std::string name =
          pieces.size() == 1 ? "the copy" : fmt::format("pieces[{}]", &piece - pieces.data());
      throw Exception{Failure::bad_input, name + fault};
    };
    if (!piece.device.memory) refuse("'s device is NULL");
    total += piece.size;
    if (piece.size > max_bytes || piece.device.offset > max_bytes || total > max_bytes)
      refuse(" lies outside any memory");
    if (piece.file_offset > INT64_MAX - 2 * max_bytes) refuse(" lies outside any file");
    sorted.push_back(&piece);
  }
  std::ranges::sort(sorted, {}, &FilePiece::file_offset);
  return sorted;
}

}  // namespace

FileLayout::FileLayout(Direction direction, std::span<const FilePiece> pieces) {
  const Bytes unit = direction == Direction::h2d ? file_block_bytes : 1;
  const FilePiece* last = nullptr;
  for (const FilePiece* piece : in_file_order(pieces)) {
    // An upload reads shared bytes once for each piece.
    const bool overlaps = last && piece->file_offset < last->file_offset + last->size;
    if (overlaps && direction == Direction::d2h) {
      throw Exception{Failure::bad_input, fmt::format("pieces[{}] and pieces[{}] overlap in the file",
                                                      last - pieces.data(), piece - pieces.data())};
    }
    const Bytes first_block = piece->file_offset - piece->file_offset % unit;
    if (!last || overlaps || first_block > extents_.back().file_offset + extents_.back().size)
      extents_.push_back({.start = size(), .file_offset = first_block});
    Extent& extent = extents_.back();
    const Bytes inside = piece->file_offset - extent.file_offset;
    extent.needed = inside + piece->size;
    extent.size = round_up(extent.needed, unit);
    blocks_.push_back({extent.start + inside, piece->device, piece->size});
    file_end_ = std::max(file_end_, piece->file_offset + piece->size);
    last = piece;
  }
}

std::vector<FileLayout::Extent>::const_iterator FileLayout::extent_at(Bytes offset) const {
  return std::ranges::upper_bound(extents_, offset, {}, &Extent::start) - 1;
}

Bytes FileLayout::file_offset_of(Bytes offset) const {
  const auto extent = extent_at(offset);
  return extent->file_offset + std::min(offset - extent->start, extent->needed - 1);
}

void FileLayout::read(const OpenFile& file, Bytes offset, std::span<std::byte> to, bool direct) const {
  for (auto extent = extent_at(offset); !to.empty(); ++extent) {
    const Bytes skip = offset - extent->start;
    const Bytes size = std::min(extent->size - skip, to.size());
    file.read(extent->file_offset + skip, to.first(size),
              std::clamp(extent->needed, skip, skip + size) - skip, direct);
    offset += size;
    to = to.subspan(size);
  }
}

void FileLayout::write(const OpenFile& file, Bytes offset, std::span<const std::byte> from) const {
  for (auto extent = extent_at(offset); !from.empty(); ++extent) {
    const Bytes skip = offset - extent->start;
    const Bytes size = std::min(extent->size - skip, from.size());
    file.write(extent->file_offset + skip, from.first(size));
    offset += size;
    from = from.subspan(size);
  }
}

}  // namespace copyplan
