#include "copies.hpp"

#include <algorithm>
#include <cstring>
#include <optional>

#include "contexts.hpp"
#include "memory.hpp"
#include "streams.hpp"

namespace simulated_cuda {
namespace {

enum class Memory { pageable, pinned, managed, device };

struct Side {
  Memory memory;
  std::byte* bytes;
  std::size_t pitch;

  bool on_host() const { return memory == Memory::pageable || memory == Memory::pinned; }
};

// A copy whose addresses have been checked.
struct Move {
  Side to;
  Side from;
  std::size_t width;
  std::size_t height;
  double rate;
  bool reads_at_call;
  std::shared_ptr<std::byte[]> staged;

  void run() const {
    const Clock::time_point start = Clock::now();
    for (std::size_t row = 0; row < height; ++row) {
      std::memmove(to.bytes + row * to.pitch, from.bytes + row * from.pitch, width);
    }
    if (rate <= 0) return;
    std::this_thread::sleep_until(start +
                                  std::chrono::duration<double>{static_cast<double>(width * height) / rate});
  }

  // Reads the source now. A slow pageable upload keeps the caller here, as the real one does.
  void stage() {
    staged.reset(new std::byte[width * height]);
    const Side buffer{Memory::pinned, staged.get(), width};
    Move{buffer, from, width, height, rate}.run();
    from = buffer;
    rate = 0;
  }

  bool completes_in_call() const { return to.memory == Memory::pageable || (to.on_host() && from.on_host()); }
};

Side locate(const Endpoint& end, std::size_t width, std::size_t height, bool written) {
  require(end.address != 0);
  const std::size_t extent = (height - 1) * end.pitch + width;
  // Only the start counts: the real driver accepts pageable memory that runs into a registered range.
  const Range* range = range_overlapping(end.address);
  if (!range) {
    require(end.type != CU_MEMORYTYPE_DEVICE);
    return {Memory::pageable, reinterpret_cast<std::byte*>(end.address), end.pitch};
  }
  require(holds(*range, end.address, extent) && !(written && range->read_only));
  require(end.type != CU_MEMORYTYPE_HOST || range->kind != Range::Kind::device);
  const Memory off_host = range->kind == Range::Kind::device ? Memory::device : Memory::managed;
  return {range->on_host() ? Memory::pinned : off_host, range->bytes + (end.address - range->start),
          end.pitch};
}

std::vector<Move> check_copies(std::span<const Copy> copies) {
  std::vector<Move> moves;
  for (const Copy& copy : copies) {
    if (copy.width == 0 || copy.height == 0) continue;
    const Side to = locate(copy.to, copy.width, copy.height, true);
    const Side from = locate(copy.from, copy.width, copy.height, false);
    const bool pageable = to.memory == Memory::pageable || from.memory == Memory::pageable;
    const double link_rate = pageable ? state().pageable_rate : state().pinned_rate;
    const bool reads_at_call = copy.read == SourceRead::at_call
                                   ? from.on_host()
                                   : copy.read == SourceRead::at_call_if_pageable &&
                                         from.memory == Memory::pageable && !to.on_host();
    moves.push_back(
        {to, from, copy.width, copy.height, to.on_host() != from.on_host() ? link_rate : 0, reads_at_call});
  }
  return moves;
}

Position submit_moves(Lock& lock, const StreamOwner& stream, std::vector<Move> moves) {
  // A graph reads its sources when it is launched.
  if (!stream->capture && std::ranges::any_of(moves, &Move::reads_at_call)) {
    lock.unlock();
    for (Move& move : moves) {
      if (move.reads_at_call) move.stage();
    }
    lock.lock();
  }
  return submit(stream, {[moves = std::move(moves)] {
                  for (const Move& move : moves) move.run();
                }});
}

// Of a long pageable upload, the real driver reads the start at once, and the rest when the stream gets
// there.
void send_start_and_wait(Lock& lock, const StreamOwner& stream, std::vector<Move>& moves) {
  std::size_t room = std::size_t{2} << 20;
  std::vector<Move> start;
  std::vector<Move> rest;
  for (Move move : moves) {
    Move first = move;
    if (move.height == 1) {
      move.width -= first.width = std::min(move.width, room);
      move.to.bytes += first.width;
      move.from.bytes += first.width;
    } else {
      move.height -= first.height = std::min(move.height, room / move.width);
      move.to.bytes += first.height * move.to.pitch;
      move.from.bytes += first.height * move.from.pitch;
    }
    room -= first.width * first.height;
    start.push_back(first);
    if (move.width * move.height > 0) rest.push_back(move);
  }
  if (rest.empty()) return;
  wait_for(lock, submit_moves(lock, stream, start));
  moves = rest;
}

class KeepingOthersOut {
 public:
  KeepingOthersOut(const StreamOwner& stream, const Move& move) {
    if (stream->capture || (move.to.memory != Memory::pageable && move.from.memory != Memory::pageable))
      return;
    wait_for_pageable_copies(*stream);
    entry_ = state().pageable_copies.insert(state().pageable_copies.end(), {stream});
  }
  KeepingOthersOut(const KeepingOthersOut&) = delete;
  KeepingOthersOut& operator=(const KeepingOthersOut&) = delete;
  ~KeepingOthersOut() {
    if (entry_) state().pageable_copies.erase(*entry_);
    state().progress.notify_all();
  }

 private:
  std::optional<std::list<PageableCopy>::iterator> entry_;
};

}  // namespace

void copy_async(Call& call, std::span<const Copy> copies, CUstream handle) {
  const StreamOwner stream = stream_at(call, handle);
  std::vector<Move> moves = check_copies(copies);
  if (moves.empty()) return;
  const Move move = moves.front();
  const KeepingOthersOut alone{stream, move};
  if (!stream->capture && move.reads_at_call) send_start_and_wait(call.lock, stream, moves);
  const Position end = submit_moves(call.lock, stream, std::move(moves));
  if (move.completes_in_call()) wait_for(call.lock, end);
  require_healthy(*stream->context);
}

void copy_batch(Call& call, std::span<const Copy> copies, CUstream handle) {
  const StreamOwner stream = stream_at(call, handle);
  std::vector<Move> moves = check_copies(copies);
  if (moves.empty()) return;
  const Move move = moves.front();
  const SourceRead read = copies.front().read;
  if (!stream->capture && read == SourceRead::in_stream && move.from.memory == Memory::pageable)
    wait_for(call.lock, {stream, stream->submitted});
  const Position end = submit_moves(call.lock, stream, std::move(moves));
  if (read == SourceRead::at_call && move.to.memory == Memory::pageable) wait_for(call.lock, end);
  require_healthy(*stream->context);
}

void copy_sync(Call& call, std::span<const Copy> copies) {
  const StreamOwner stream = stream_at(call, nullptr);
  std::vector<Move> moves = check_copies(copies);
  if (moves.empty()) return;
  const Move move = moves.front();
  const KeepingOthersOut alone{stream, move};
  // CUDA does not wait for a copy within the device, nor for the end of a pageable upload.
  const bool within_device = move.to.memory == Memory::device && move.from.memory == Memory::device;
  const bool pageable_upload = move.to.memory == Memory::device && move.from.memory == Memory::pageable;
  if (!within_device) {
    wait_for_stream(call.lock, stream);
    for (const Position& earlier : implicit_dependencies(*stream)) wait_for(call.lock, earlier);
  }
  const Position end = submit_moves(call.lock, stream, std::move(moves));
  if (!within_device && !pageable_upload) wait_for(call.lock, end);
  require_healthy(*stream->context);
}

void fill(Call& call, CUdeviceptr to, unsigned char value, std::size_t size, CUstream handle,
          bool synchronous) {
  const StreamOwner stream = stream_at(call, handle);
  if (size == 0) return;
  const Side side = locate({to, CU_MEMORYTYPE_DEVICE}, size, 1, true);
  submit(stream, {[=] { std::memset(side.bytes, value, size); }});
  if (synchronous && side.memory != Memory::device) wait_for_stream(call.lock, stream);
}

}  // namespace simulated_cuda
