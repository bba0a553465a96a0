#include "transfer/mover/mover.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "transfer/host/allocation.hpp"

namespace copyplan {
namespace {

bool needs_bounce(const CopyPieces& pieces, Bytes total) {
  return total > longest_whole_piece &&
         std::ranges::max(pieces.list, {}, &CopyPiece::size).size > longest_whole_piece;
}

std::vector<CopyBlock> blocks_of(const CopyPieces& pieces) {
  std::vector<CopyBlock> blocks(pieces.list.size());
  std::ranges::transform(pieces.list, blocks.begin(), [&](const CopyPiece& piece) {
    const DevicePlace place = pieces.device_memory
                                  ? DevicePlace{pieces.device_memory, piece.device_offset}
                                  : DevicePlace{reinterpret_cast<void*>(piece.device_offset)};
    return CopyBlock{piece.host, place, piece.size};
  });
  return blocks;
}

}  // namespace

DeviceMover::DeviceMover(std::shared_ptr<Backend> backend, Observer observer, MoverOptions options)
    : state_{std::make_shared<MoverState>(std::move(backend),
                                          options.guest ? HugePages::by_moving : HugePages::by_advice)},
      backend_{*state_->backend},
      observer_{std::move(observer)},
      options_{std::move(options)},
      threads_{Topology{}.threads_near(device().numa_node)} {
  for (const CatalogueEntry& entry : catalogue()) {
    if (options_.guest && backend_.lacks(entry.strategy)) options_.limits.forbidden.push_back(entry.strategy);
  }
  follow(nullptr);
}

void DeviceMover::follow(std::shared_ptr<const ServedProfile> served) {
  const Policy policy = options_.policy_for(served.get());
  state_->engines.limit(policy);
  buffers_.limit(policy.pin_budget);
  const int threads = std::min(threads_, policy.max_threads.value_or(threads_));
  const bool has_profile = served != nullptr;
  auto plans = std::make_shared<const CopyPlanner>(std::move(served), device(), threads,
                                                   cpu_has(Routine::demoting), options_);
  for (const Direction direction : both_directions) {
    SmallSizes& sizes = small_sizes_[static_cast<int>(direction)];
    sizes.below = plans->plain_below(direction);
    std::tie(sizes.slots_from, sizes.slots_below) = plans->sizes_for_slots(direction);
  }
  const std::lock_guard lock{mutex_};
  has_profile_ = has_profile;
  plans_.swap(plans);
  monitors_.clear();
  std::ranges::fill(untimed_uploads_, 0);
  std::ranges::fill(untimed_downloads_, 0);
}

std::shared_ptr<const CopyPlanner> DeviceMover::current_plans() const {
  const std::lock_guard lock{mutex_};
  return plans_;
}

void DeviceMover::prepare() {
  const DeviceScope scope{backend_};
  try {
    if (!options_.guest) kernels_.load();
  } catch (const Exception&) {
    // The copies that go without them give the reason.
  }
  for (const Strategy strategy : current_plans()->winners_with_slots())
    slots_.acquire(backend_, strategy, {}, {});
  state_->engines.prepare();
  if (options_.guest) return;
  try {
    const auto grant = state_->engines.acquire({.warmup = Seconds::max()});
    if (grant.lease.engine()) grant.lease.engine()->scratch();
  } catch (const Exception&) {
    // The device is full. The first copy that needs the room tries again.
  }
}

Copy DeviceMover::checked(Direction direction, const Payload& given, void* stream,
                          std::vector<CopyPiece>& storage) {
  Copy copy{direction, given, measure_payload(given), {stream}};
  if (copy.footprint.bytes == 0) return copy;
  backend_.require_room(copy.footprint.device_end);
  // A plan goes by the count of pieces, which the empty ones would falsify.
  if (copy.footprint.has_empty_pieces) {
    auto& list = std::get<CopyPieces>(copy.payload).list;
    std::remove_copy_if(list.begin(), list.end(), std::back_inserter(storage), is_empty);
    list = storage;
  }
  if (const auto block = as_block(copy.payload)) copy.payload = *block;
  return copy;
}

CopyOutcome DeviceMover::move(Direction direction, const Payload& payload, void* stream, Access access) {
  std::vector<CopyPiece> storage;
  Copy copy = checked(direction, payload, stream, storage);
  if (copy.footprint.bytes == 0) return {};
  copy.atomic = access == Access::shared;
  if (const auto* const pieces = std::get_if<CopyPieces>(&copy.payload);
      pieces && copy.atomic && needs_bounce(*pieces, copy.footprint.bytes))
    return move_blocks(direction, blocks_of(*pieces), stream, access);
  if (const auto* const rows = std::get_if<CopyRows>(&copy.payload);
      rows && copy.atomic && std::max(rows->host_pitch, rows->device_pitch) > backend_.max_pitch()) {
    const Axis axis{rows->count, static_cast<std::ptrdiff_t>(rows->host_pitch),
                    static_cast<std::ptrdiff_t>(rows->device_pitch)};
    return move_array(direction, {rows->host, rows->device, rows->width, {axis}}, stream, access);
  }
  const DeviceScope scope{backend_};
  return execute(copy, decide(copy)).outcome();
}

CopyOutcome DeviceMover::move(Direction direction, const Payload& payload, void* stream,
                              const ProgramCall* program) {
  std::vector<CopyPiece> storage;
  Copy copy = checked(direction, payload, stream, storage);
  if (copy.footprint.bytes == 0) return {};
  copy.program = program;
  const DeviceScope scope{backend_};
  Completion completion = execute(copy, decide(copy));
  completion.wait();
  return completion.outcome();
}

std::unique_ptr<Completion> DeviceMover::start(Direction direction, const Payload& payload, void* stream,
                                               Access access) {
  std::vector<CopyPiece> storage;
  Copy copy = checked(direction, payload, stream, storage);
  if (copy.footprint.bytes == 0) return std::make_unique<Completion>(CopyOutcome{});
  copy.deferred = true;
  copy.atomic = access == Access::shared;
  const DeviceScope scope{backend_};
  backend_.require_waitable(copy.stream);
  return std::make_unique<Completion>(execute(copy, decide(copy)));
}

std::unique_ptr<HostBuffer> DeviceMover::allocate(Bytes size, Direction direction, std::uint64_t reuse) {
  const auto plans = current_plans();
  const auto choice = plans->for_allocation(size, direction, reuse);
  if (choice && choice->strategy == pinned_copy) {
    try {
      return pinned_buffer(*plans, size);
    } catch (const Exception& error) {
      state_->engines.note_failure(error.what());
    }
  }
  return allocate_pageable(size);
}

std::unique_ptr<HostBuffer> DeviceMover::allocate_pinned(Bytes size) {
  require_may_pin(size);
  return pinned_buffer(*current_plans(), size);
}

std::unique_ptr<HostBuffer> DeviceMover::pinned_buffer(const CopyPlanner& plans, Bytes size) {
  Allocator allocator = plans.allocator_for(size, small_buffers_);
  if (size <= CopyPlanner::largest_in_slab && allocator != Allocator::driver) ++small_buffers_;
  const DeviceScope scope{backend_};
  return buffers_.take([&] {
    // No profile, or one from another host, says whether this driver can register.
    if (allocator != Allocator::driver && !backend_.lacks(registered_copy)) {
      try {
        return copyplan::allocate_pinned(backend_, allocator, size, plans.threads());
      } catch (const Exception& error) {
        state_->engines.note_failure(error.what());
      }
    }
    return backend_.allocate_host(Allocation::pinned, size);
  });
}

std::unique_ptr<HostBuffer> DeviceMover::register_memory(std::byte* data, Bytes size) {
  require_may_pin(size);
  const DeviceScope scope{backend_};
  const auto pass = enter_gate({data, size});
  return backend_.register_host(data, size);
}

// The admin's cap holds for each buffer.
void DeviceMover::require_may_pin(Bytes size) const {
  if (const Bytes budget = current_plans()->pin_budget().value_or(size); size > budget) {
    throw Exception{Failure::not_permitted,
                    fmt::format("cannot pin {} bytes: this device's pin_budget is {} bytes", size, budget)};
  }
}

}  // namespace copyplan
