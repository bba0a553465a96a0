#include "transfer/mover/payload_checks.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "transfer/strategies/strategies.hpp"

namespace copyplan {
namespace {

void require_true(bool holds, const char* otherwise) {
  if (!holds) throw Exception{Failure::bad_input, otherwise};
}

Bytes end_of(Bytes start, Bytes size) {
  require_true(size <= max_bytes && start + size >= start,
               "the copy's size or offset is too large to be real");
  return start + size;
}

Bytes span_of(const CopyRows& rows, Bytes pitch, const char* side) {
  if (pitch < rows.width) {
    throw Exception{Failure::bad_input, fmt::format("the {} pitch of {} bytes is below the row width of {}",
                                                    side, pitch, rows.width)};
  }
  require_true(pitch <= max_bytes / rows.count, "the rows' pitch times their count is too large to be real");
  return (rows.count - 1) * pitch + rows.width;
}

Footprint footprint_of(const CopyBlock& block) {
  if (block.size == 0) return {};
  require_true(block.host != nullptr, "the host pointer is null");
  require_true(block.device.memory != nullptr, "the device memory is null");
  return {
      block.size, {block.device.memory, end_of(block.device.offset, block.size)}, {block.host, block.size}};
}

Footprint footprint_of(const CopyRows& rows) {
  if (rows.width == 0 || rows.count == 0) return {};
  const Bytes host_span = span_of(rows, rows.host_pitch, "host");
  const CopyBlock covered{rows.host, rows.device, span_of(rows, rows.device_pitch, "device")};
  return {rows.width * rows.count, footprint_of(covered).device_end, {rows.host, host_span}};
}

[[noreturn]] void refuse(const CopyPiece& piece, const CopyPieces& pieces, const char* fault) {
  throw Exception{Failure::bad_input, fmt::format("pieces[{}]{}", &piece - pieces.list.data(), fault)};
}

Footprint footprint_of(const CopyPieces& pieces) {
  Bytes bytes = 0;
  Bytes device_end = 0;
  std::uintptr_t lowest = UINTPTR_MAX;
  std::uintptr_t highest = 0;
  bool any_empty = false;
  for (const CopyPiece& piece : pieces.list) {
    if (is_empty(piece)) [[unlikely]] {
      any_empty = true;
      continue;
    }
    // The offset may be a whole address, so only its end is limited.
    Bytes end = 0;
    if (!piece.host) refuse(piece, pieces, ".host is NULL");
    if (piece.size > max_bytes || __builtin_add_overflow(piece.device_offset, piece.size, &end) ||
        __builtin_add_overflow(bytes, piece.size, &bytes)) {
      refuse(piece, pieces, " lies outside any memory");
    }
    if (!pieces.device_memory && piece.device_offset == 0) refuse(piece, pieces, "'s device memory is null");
    device_end = std::max(device_end, end);
    lowest = std::min(lowest, reinterpret_cast<std::uintptr_t>(piece.host));
    highest = std::max(highest, reinterpret_cast<std::uintptr_t>(piece.host) + piece.size);
  }
  if (bytes == 0) return {};
  const std::span host{reinterpret_cast<const std::byte*>(lowest), highest - lowest};
  return {bytes, {pieces.device_memory, device_end}, host, any_empty};
}

Pinning pinning_in(Backend& backend, const PinnedRange& first, const std::byte* host, Bytes size) {
  if (first.holds(host, size)) return first.kernels_reach_it ? Pinning::all_mapped : Pinning::all;
  return first.pinned() || backend.pinned_range_of(host + size - 1).pinned() ? Pinning::partly
                                                                             : Pinning::none;
}

Pinning pinning_of_pieces(Backend& backend, const CopyPieces& pieces) {
  // Pieces mostly lie in a few buffers, so the driver is asked only when one leaves the last known range.
  PinnedRange known;
  Pinning all = Pinning::all_mapped;
  for (const CopyPiece& piece : pieces.list) {
    if (is_empty(piece)) continue;
    if (!known.holds(piece.host, piece.size)) known = backend.pinned_range_of(piece.host);
    const Pinning own = pinning_in(backend, known, piece.host, piece.size);
    if (!wholly_pinned(own)) return own;
    if (own == Pinning::all) all = own;
  }
  return all;
}

void append_split(Backend& backend, CopyPiece piece, std::vector<CopyPiece>& parts) {
  while (!is_empty(piece)) {
    Bytes size = piece.size;
    if (const PinnedRange first = backend.pinned_range_of(piece.host); first.pinned()) {
      size = std::min<Bytes>(size, first.end - piece.host);
    } else {
      for (PinnedRange last; (last = backend.pinned_range_of(piece.host + size - 1)).pinned();)
        size = last.begin - piece.host;
    }
    parts.push_back({piece.host, piece.device_offset, size});
    piece = {piece.host + size, piece.device_offset + size, piece.size - size};
  }
}

}  // namespace

Footprint measure_payload(const Payload& payload) {
  return std::visit([](const auto& shape) { return footprint_of(shape); }, payload);
}

std::optional<CopyBlock> as_block(const Payload& payload) {
  if (const auto* block = std::get_if<CopyBlock>(&payload)) return *block;
  if (const auto* rows = std::get_if<CopyRows>(&payload)) {
    const bool dense =
        rows->count == 1 || (rows->host_pitch == rows->width && rows->device_pitch == rows->width);
    return dense ? std::optional{CopyBlock{rows->host, rows->device, rows->width * rows->count}}
                 : std::nullopt;
  }
  const auto& pieces = std::get<CopyPieces>(payload);
  if (pieces.list.size() != 1) return std::nullopt;
  return CopyBlock{
      pieces.list[0].host, {pieces.device_memory, pieces.list[0].device_offset}, pieces.list[0].size};
}

CopyShape shape_of(const Payload& payload, Bytes size) {
  if (const auto* rows = std::get_if<CopyRows>(&payload))
    return {
        .bytes = size, .rows = rows->count, .pitch = rows->host_pitch, .device_pitch = rows->device_pitch};
  const auto* pieces = std::get_if<CopyPieces>(&payload);
  return {.bytes = size, .pieces = pieces ? pieces->list.size() : 0};
}

Pinning pinning_of(Backend& backend, const Payload& payload) {
  if (const auto* pieces = std::get_if<CopyPieces>(&payload)) return pinning_of_pieces(backend, *pieces);
  const auto* rows = std::get_if<CopyRows>(&payload);
  const CopyBlock span = rows ? CopyBlock{rows->host, {}, span_of(*rows, rows->host_pitch, "host")}
                              : std::get<CopyBlock>(payload);
  return pinning_in(backend, backend.pinned_range_of(span.host), span.host, span.size);
}

std::vector<CopyPiece> split_at_pinned_ranges(Backend& backend, const Payload& payload) {
  std::vector<CopyPiece> whole;
  if (const auto* pieces = std::get_if<CopyPieces>(&payload)) {
    whole.assign(pieces->list.begin(), pieces->list.end());
  } else if (pinning_of(backend, payload) != Pinning::partly) {
    return {};
  } else if (const auto* block = std::get_if<CopyBlock>(&payload)) {
    whole = {{block->host, block->device.offset, block->size}};
  } else {
    whole = pieces_of(std::get<CopyRows>(payload));
  }
  std::vector<CopyPiece> parts;
  for (const CopyPiece& piece : whole) append_split(backend, piece, parts);
  if (std::holds_alternative<CopyPieces>(payload) && parts.size() == whole.size()) return {};
  return parts;
}

}  // namespace copyplan
