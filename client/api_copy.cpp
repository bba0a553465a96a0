#include <algorithm>
#include <cstddef>
#include <vector>

#include <fmt/core.h>

#include "base/error.hpp"
#include "client/boundary.hpp"
#include "client/mover_handle.hpp"

using namespace copyplan;
using namespace copyplan::client;

struct copyplan_ticket {
  ProcessBound<std::shared_ptr<DeviceMover>> mover;  // Outlives the copy, whatever is freed first.
  ProcessBound<std::unique_ptr<Completion>> ticket;  // Null if there was nothing to copy.
};

namespace {

// Catches a negative number that became a size, and keeps all later sums from wrapping.
void check_extent(Bytes offset, Bytes size, const char* what) {
  if (offset <= max_bytes && size <= max_bytes) [[likely]]
    return;
  throw Exception{Failure::bad_input,
                  fmt::format("{}: {} bytes at offset {} lie outside any memory", what, size, offset)};
}

CopyBlock block_of(const void* device, size_t device_offset, const void* host, size_t bytes) {
  if (bytes == 0) return {};
  check_extent(device_offset, bytes, "the copy");
  return {static_cast<std::byte*>(const_cast<void*>(required(host, "host"))),
          {const_cast<void*>(required(device, "device")), device_offset},
          bytes};
}

Bytes pitch_of(const copyplan_rows& rows, Bytes given, const char* name) {
  const Bytes pitch = given == 0 ? rows.width : given;
  if (pitch < rows.width) {
    throw Exception{Failure::bad_input,
                    fmt::format("{} is {}, below the rows' width of {}", name, pitch, rows.width)};
  }
  if (pitch > max_bytes / rows.count) {
    throw Exception{Failure::bad_input,
                    fmt::format("{} rows at a {} of {} lie outside any memory", rows.count, name, pitch)};
  }
  return pitch;
}

static_assert(sizeof(CopyPiece) == sizeof(copyplan_piece) &&
              offsetof(CopyPiece, device_offset) == offsetof(copyplan_piece, device_offset) &&
              offsetof(CopyPiece, size) == offsetof(copyplan_piece, bytes));

copyplan_status move_block(copyplan_mover* mover, Direction direction, const void* device,
                           size_t device_offset, const void* host, size_t bytes, void* stream,
                           copyplan_outcome* outcome) {
  return reporting(outcome, [&] {
    ContextMovers& movers = required(mover, "mover")->movers();
    if (bytes == 0) return CopyOutcome{};
    return movers.for_call(stream, device)
        ->move(direction, block_of(device, device_offset, host, bytes), stream, mover->access);
  });
}

copyplan_status move_rows(copyplan_mover* mover, Direction direction, const void* device,
                          size_t device_offset, const void* host, const copyplan_rows* given, void* stream,
                          copyplan_outcome* outcome) {
  return reporting(outcome, [&] {
    ContextMovers& movers = required(mover, "mover")->movers();
    const copyplan_rows& rows = tagged_input(given, "rows");
    if (rows.width == 0 || rows.count == 0) return CopyOutcome{};
    const CopyBlock first = block_of(device, device_offset, host, rows.width);
    return movers.for_call(stream, device)
        ->move(direction,
               CopyRows{first.host, pitch_of(rows, rows.host_pitch, "host_pitch"), first.device,
                        pitch_of(rows, rows.device_pitch, "device_pitch"), rows.width, rows.count},
               stream, mover->access);
  });
}

static_assert(sizeof(Axis) == sizeof(copyplan_axis) &&
              offsetof(Axis, device_stride) == offsetof(copyplan_axis, device_stride));

copyplan_status move_array(copyplan_mover* mover, Direction direction, const void* device,
                           size_t device_offset, const void* host, const copyplan_array* given, void* stream,
                           copyplan_outcome* outcome) {
  return reporting(outcome, [&] {
    ContextMovers& movers = required(mover, "mover")->movers();
    const copyplan_array array = tagged_input(given, "array");
    check_extent(0, array.axis_count, "the list of axes");
    if (array.axis_count > 0) required(array.axes, "axes");
    const std::span axes{reinterpret_cast<const Axis*>(array.axes), array.axis_count};
    if (array.element_bytes == 0 || std::ranges::count(axes, 0U, &Axis::length) > 0) return CopyOutcome{};
    const CopyBlock first = block_of(device, device_offset, host, array.element_bytes);
    const std::span mask{array.mask, array.mask == nullptr ? 0 : first.size};
    return movers.for_call(stream, device)
        ->move_array(direction, {first.host, first.device, first.size, {axes.begin(), axes.end()}, mask},
                     stream, mover->access);
  });
}

copyplan_status move_pieces(copyplan_mover* mover, Direction direction, const void* device,
                            const copyplan_piece* pieces, size_t count, void* stream,
                            copyplan_outcome* outcome) {
  return reporting(outcome, [&] {
    ContextMovers& movers = required(mover, "mover")->movers();
    if (count == 0) return CopyOutcome{};
    check_extent(0, count, "the list of pieces");
    const std::span list{reinterpret_cast<const CopyPiece*>(required(pieces, "pieces")), count};
    if (std::all_of(list.begin(), list.end(), is_empty)) return CopyOutcome{};
    if (!traits(movers.device().api).has_device_pointers) required(device, "device");
    return movers.for_call(stream, device)
        ->move(direction, CopyPieces{const_cast<void*>(device), list}, stream, mover->access);
  });
}

copyplan_status move_blocks(copyplan_mover* mover, Direction direction, const copyplan_block* blocks,
                            size_t count, void* stream, copyplan_outcome* outcome) {
  return reporting(outcome, [&] {
    ContextMovers& movers = required(mover, "mover")->movers();
    if (count == 0) return CopyOutcome{};
    check_extent(0, count, "the list of blocks");
    const std::span given{required(blocks, "blocks"), count};
    std::vector<CopyBlock> list;
    list.reserve(count);
    const void* some_memory = nullptr;
    for (const copyplan_block& block : given) {
      check_extent(block.device_offset, block.bytes, "a block");
      list.push_back({static_cast<std::byte*>(block.host), {block.device, block.device_offset}, block.bytes});
      if (block.bytes > 0) some_memory = block.device;
    }
    return movers.for_call(stream, some_memory)->move_blocks(direction, list, stream, mover->access);
  });
}

copyplan_status start_block(copyplan_mover* mover, Direction direction, const void* device,
                            size_t device_offset, const void* host, size_t bytes, void* stream,
                            copyplan_ticket** ticket) {
  return create(ticket, [&] {
    ContextMovers& movers = required(mover, "mover")->movers();
    const CopyBlock block = block_of(device, device_offset, host, bytes);
    const auto carrier = bytes == 0 ? nullptr : movers.for_call(stream, device);
    return new copyplan_ticket{
        ProcessBound{carrier},
        ProcessBound{carrier ? carrier->start(direction, block, stream, mover->access) : nullptr}};
  });
}

}  // namespace

copyplan_status copyplan_upload(copyplan_mover* mover, void* device, size_t device_offset, const void* host,
                                size_t bytes, void* stream, copyplan_outcome* outcome) {
  return move_block(mover, Direction::h2d, device, device_offset, host, bytes, stream, outcome);
}

copyplan_status copyplan_upload_nowait(copyplan_mover* mover, void* device, size_t device_offset,
                                       const void* host, size_t bytes, void* stream,
                                       copyplan_outcome* outcome) {
  return reporting(outcome, [&] {
    ContextMovers& movers = required(mover, "mover")->movers();
    if (bytes == 0) return CopyOutcome{};
    return movers.upload_nowait(block_of(device, device_offset, host, bytes), stream, mover->access);
  });
}

copyplan_status copyplan_download(copyplan_mover* mover, void* host, const void* device, size_t device_offset,
                                  size_t bytes, void* stream, copyplan_outcome* outcome) {
  return move_block(mover, Direction::d2h, device, device_offset, host, bytes, stream, outcome);
}

copyplan_status copyplan_upload_blocks(copyplan_mover* mover, const copyplan_block* blocks, size_t count,
                                       void* stream, copyplan_outcome* outcome) {
  return move_blocks(mover, Direction::h2d, blocks, count, stream, outcome);
}

copyplan_status copyplan_download_blocks(copyplan_mover* mover, const copyplan_block* blocks, size_t count,
                                         void* stream, copyplan_outcome* outcome) {
  return move_blocks(mover, Direction::d2h, blocks, count, stream, outcome);
}

copyplan_status copyplan_upload_rows(copyplan_mover* mover, void* device, size_t device_offset,
                                     const void* host, const copyplan_rows* rows, void* stream,
                                     copyplan_outcome* outcome) {
  return move_rows(mover, Direction::h2d, device, device_offset, host, rows, stream, outcome);
}

copyplan_status copyplan_download_rows(copyplan_mover* mover, void* host, const void* device,
                                       size_t device_offset, const copyplan_rows* rows, void* stream,
                                       copyplan_outcome* outcome) {
  return move_rows(mover, Direction::d2h, device, device_offset, host, rows, stream, outcome);
}

copyplan_status copyplan_upload_array(copyplan_mover* mover, void* device, size_t device_offset,
                                      const void* host, const copyplan_array* array, void* stream,
                                      copyplan_outcome* outcome) {
  return move_array(mover, Direction::h2d, device, device_offset, host, array, stream, outcome);
}

copyplan_status copyplan_download_array(copyplan_mover* mover, void* host, const void* device,
                                        size_t device_offset, const copyplan_array* array, void* stream,
                                        copyplan_outcome* outcome) {
  return move_array(mover, Direction::d2h, device, device_offset, host, array, stream, outcome);
}

copyplan_status copyplan_upload_pieces(copyplan_mover* mover, void* device, const copyplan_piece* pieces,
                                       size_t count, void* stream, copyplan_outcome* outcome) {
  return move_pieces(mover, Direction::h2d, device, pieces, count, stream, outcome);
}

copyplan_status copyplan_download_pieces(copyplan_mover* mover, const void* device,
                                         const copyplan_piece* pieces, size_t count, void* stream,
                                         copyplan_outcome* outcome) {
  return move_pieces(mover, Direction::d2h, device, pieces, count, stream, outcome);
}

copyplan_status copyplan_upload_async(copyplan_mover* mover, void* device, size_t device_offset,
                                      const void* host, size_t bytes, void* stream,
                                      copyplan_ticket** ticket) {
  return start_block(mover, Direction::h2d, device, device_offset, host, bytes, stream, ticket);
}

copyplan_status copyplan_download_async(copyplan_mover* mover, void* host, const void* device,
                                        size_t device_offset, size_t bytes, void* stream,
                                        copyplan_ticket** ticket) {
  return start_block(mover, Direction::d2h, device, device_offset, host, bytes, stream, ticket);
}

copyplan_status copyplan_ticket_poll(copyplan_ticket* ticket, int* done) {
  return guarded([&] {
    required(done, "done");
    const auto& copy = required(ticket, "ticket")->ticket.get();
    *done = !copy || copy->done();
  });
}

copyplan_status copyplan_ticket_wait(copyplan_ticket* ticket, copyplan_outcome* outcome) {
  return reporting(outcome, [&] {
    const auto& copy = required(ticket, "ticket")->ticket.get();
    if (!copy) return CopyOutcome{};
    copy->wait();
    return copy->outcome();
  });
}

void copyplan_ticket_free(copyplan_ticket* ticket) { delete ticket; }
