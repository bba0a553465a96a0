#include "probes/timing/harness.hpp"

#include <fmt/core.h>

#include <bit>
#include <cstring>
#include <stdexcept>

#include "transfer/host/allocation.hpp"
#include "transfer/mover/payload_checks.hpp"

namespace copyplan {
namespace {

// Long enough for the staging threads' cores to go idle, which is how an application's copy finds them.
constexpr Seconds threads_fall_asleep{700e-6};

// Four pools, one buffer being allocated, and the fresh and file memory.
constexpr Bytes host_buffers = 6;

Bytes host_share(const ProbeSettings& settings) {
  return std::min(settings.host_memory_cap, Topology{}.available_bytes() / 2) / host_buffers;
}

Bytes largest_size(ProbeBackend& backend, const ProbeSettings& settings, Bytes wanted) {
  // Some OpenCL drivers keep a copy of each host-backed buffer on the device.
  const Bytes size =
      std::bit_floor(std::min({wanted, host_share(settings), settings.device_memory_cap / 2,
                               backend.free_device_bytes() / 4, backend.device().max_allocation_bytes}));
  if (size < MiB) {
    throw Exception{Failure::failed,
                    "too little memory to probe: it takes 6 MiB on the host and 4 MiB on the device"};
  }
  return size;
}

bool can_pin(ProbeBackend& backend, Bytes size) {
  try {
    backend.allocate_host(Allocation::pinned, size);
    return true;
  } catch (const Exception&) {
    return false;
  }
}

Pools::Sizes pool_sizes(ProbeBackend& backend, const ProbeSettings& settings, Bytes largest) {
  const Bytes beyond_cache = round_up(2 * Topology{}.cache_bytes(), huge_page_bytes);
  const Bytes pool = std::max(largest, std::min(beyond_cache, host_share(settings)));
  // Three pinned pools and one allocation share what the rings leave of the budget.
  const Bytes budget = settings.policy.pin_budget.value_or(max_bytes);
  const Bytes rings = 2 * ring_bytes_within(budget);
  Bytes pinned = std::min(pool, (budget - rings) / 4);
  // Otherwise the first pool could take all that there is, and the other strategies would seem to be broken.
  while (backend.limits_pinning() && pinned > MiB && !can_pin(backend, 4 * pinned + rings))
    pinned = std::bit_floor(pinned - 1);
  return {pool, pinned, std::min(pool / 2, 256 * MiB)};
}

// Only the library stages, and it first waits for the stream and looks the memory up. Without those calls,
// staging would seem to win small copies that it loses.
void run_library_checks(const Route& route, const Payload& payload) {
  wait_for_earlier_work(route.backend, route.stream);
  pinning_of(route.backend, payload);
}

// Whole passes, and then the share of one that is left.
template <class Pass>
void for_each_pass(double passes, Bytes size, Pass pass) {
  for (int done = 0; done < passes; ++done) {
    pass(std::max<Bytes>(static_cast<Bytes>(std::min(passes - done, 1.0) * static_cast<double>(size)), 1));
  }
}

void read_passes(std::span<const std::byte> memory, double passes) {
  for_each_pass(passes, memory.size(), [&](Bytes size) {
    // Wide loads, as a vectorised loop of an application would make.
    using Words = std::uint64_t __attribute__((vector_size(64)));
    Words sums{};
    for (Bytes at = 0; at + sizeof(Words) <= size; at += sizeof(Words)) {
      Words words;
      std::memcpy(&words, &memory[at], sizeof words);
      sums += words;
    }
    sums[0] += static_cast<std::uint64_t>(memory[size - 1]);
    asm volatile("" : : "m"(sums) : "memory");
  });
}

}  // namespace

Harness::Harness(std::shared_ptr<ProbeBackend> backend, const ProbeSettings& settings, Bytes wanted)
    : backend_{std::move(backend)},
      scope_{*backend_},
      threads_{staging_threads_for(backend_->device(), settings.policy.max_threads)},
      ring_bytes_{ring_bytes_within(settings.policy.pin_budget)},
      largest_{largest_size(*backend_, settings, wanted)},
      sizes_{pool_sizes(*backend_, settings, largest_)},
      pools_{*backend_, sizes_, threads_},
      stream_{backend_->make_stream(false)},
      device_memory_{backend_->allocate_device(largest_)},
      device_word_{backend_->allocate_device(sizeof(std::uint32_t))} {
  run_this_thread_on(Topology{}.cpus_near(backend_->device().numa_node));
  // A buffer may have no memory behind it until it is first written.
  transfer({{pageable_copy}, Direction::h2d, {largest_}}, pooled(Allocation::pageable, largest_), true);
}

Bytes Harness::largest(Allocation allocation) const {
  return traits(allocation).page_locked ? std::min(largest_, sizes_.pinned) : largest_;
}

StagingEngine& Harness::engine() {
  if (ring_bytes_ == 0) throw Exception{Failure::failed, no_room_for_a_ring};
  if (!engine_) engine_ = std::make_unique<StagingEngine>(*backend_, ring_bytes_, threads_);
  return *engine_;
}

std::span<std::byte> Harness::slot_for(Strategy strategy) {
  if (traits(strategy).slot_bytes == 0) return {};
  const Bytes size = traits(strategy).slot_bytes;
  if (!slot_ || slot_->size() < size) slot_ = allocate_for_staging(*backend_, size, 1);
  return {slot_->data(), size};
}

void Harness::require_alive_after(Strategy failed, std::string_view reason) {
  try {
    backend_->finish(stream(), Wait::spin);
  } catch (const Exception&) {
    throw std::runtime_error{
        fmt::format("{} left the driver unusable ({}); forbid it in the configuration to go on",
                    name_of(failed), reason)};
  }
}

BufferMemory Harness::source(Memory memory, Direction direction, Bytes span) {
  if (memory == Memory::any) {
    // Drivers cut small pinned buffers from a slab, and a program's first one pays for all of that.
    slot_.reset();
    settle_heap(span);
  }
  BufferMemory held{.fresh = memory == Memory::fresh};
  if (held.fresh) held.mapping.emplace(Mapping::anonymous(span));
  if (memory == Memory::file) held.mapping.emplace(pools_.next_of_file(span, direction != Direction::h2d));
  if (held.mapping) {
    held.data = held.mapping->data();
  } else if (memory != Memory::any) {
    held.data = pooled(memory == Memory::pinned ? Allocation::pinned : Allocation::pageable, span);
  }
  return held;
}

void Harness::prepare(BufferMemory& held, const Choice& choice, Direction direction, Bytes span) {
  const Allocation allocation = choice.strategy.allocation;
  const bool callers_memory = !traits(allocation).own_buffer;
  if (callers_memory && !held.data) {
    held.allocation = allocate_pageable(span);
    held.data = held.allocation->data();
    touch({held.data, span});
  }
  const bool by_huge_pages = allocation == Allocation::pinned && choice.allocator == Allocator::huge_pages;
  const bool pages_come_late = !pinning_brings_pages(backend_->device());
  if (pages_come_late && held.fresh && allocation == Allocation::registered) touch({held.data, span});
  if (traits(choice.strategy).role == Role::in_place) {
    Strategy shared_as = choice.strategy;
    if (by_huge_pages) {
      held.allocation = allocate_huge_pages(backend_->device().numa_node, span, threads_);
      held.data = held.allocation->data();
      shared_as.allocation = Allocation::registered;
    }
    held.shared =
        backend_->share(shared_as, direction, callers_memory || by_huge_pages ? held.data : nullptr, span);
    held.data = held.shared->data();
    if (traits(allocation).in_place_only || (pages_come_late && shared_as.allocation == Allocation::pinned))
      touch({held.data, span});
  } else if (allocation == Allocation::registered) {
    held.registration = backend_->register_host(held.data, span);
  } else if (!held.data) {
    held.allocation = by_huge_pages ? allocate_pinned(*backend_, choice.allocator, span, threads_)
                                    : backend_->allocate_host(allocation, span);
    held.data = held.allocation->data();
  }
}

void Harness::run_kernel(const TimedTransfer& copy, Operand data) {
  for_each_pass(copy.gpu_passes, copy.shape.bytes, [&](Bytes size) {
    if (copy.direction == Direction::h2d) {
      backend_->consume(stream(), data, size, device_word());
    } else {
      backend_->produce(stream(), data, size, value_);
    }
  });
}

Sample Harness::transfer(const TimedTransfer& copy, std::byte* host, bool check, Stream on,
                         const ConcurrentWork& beside) {
  const Payload payload = copy.shape.at(host, device_memory(), pieces_);
  const Route route{
      *backend_,
      on,
      copy.direction,
      copy.choice,
      shape_of(payload, copy.shape.bytes).needs_engine(copy.choice.strategy) ? &engine() : nullptr,
      slot_for(copy.choice.strategy)};
  std::optional<ByteCheck> byte_check;
  if (check) byte_check.emplace(*backend_, on, payload);
  value_ = static_cast<std::uint8_t>(value_ % 255 + 1);
  const bool kernel_first = copy.gpu_passes > 0 && copy.direction == Direction::d2h;
  const bool kernel_last = copy.gpu_passes > 0 && copy.direction == Direction::h2d;

  if (copy.warm) rewrite({host, copy.shape.host_span()});
  const Stopwatch watch;
  if (beside.start) beside.start();
  if (kernel_first) run_kernel(copy, {device_memory()});
  if (uses_staging(copy.choice.strategy)) run_library_checks(route, payload);
  // The library makes these checks before it uses a slot, which must not seem to win by leaving them out.
  if (!route.slot.empty()) {
    backend_->require_waitable(on);
    backend_->pinned_range_of(host);
  }
  const bool drained = run_strategy(route, payload);
  if (kernel_last) run_kernel(copy, {device_memory()});
  if (kernel_last || !drained) backend_->finish(on, copy.choice.wait);
  if (beside.finish) beside.finish();
  read_passes({host, copy.shape.bytes}, copy.cpu_passes);
  const bool woke_threads = copy.choice.threads > 1 && copy.shape.bytes > copy.choice.chunk_bytes;
  const Sample sample = watch.stop(woke_threads ? threads_fall_asleep : Seconds{});

  if (byte_check) byte_check->confirm();
  return sample;
}

Sample Harness::burst(const Choice& choice, Bytes size, bool check) {
  const Route route{*backend_, stream(), Direction::h2d, choice,
                    uses_staging(choice.strategy) ? &engine() : nullptr};
  const auto send = [&](Bytes count) {
    for (Bytes sent = 0; sent < count; ++sent)
      enqueue_strategy(route, CopyBlock{pooled(choice.strategy.allocation, size), {device_memory()}, size});
  };
  // The helpers wake and the ring comes into the cache during the first uploads, which a long burst would not
  // notice.
  const Bytes count = std::clamp<Bytes>((route.engine ? 32 : 4) * MiB / size, route.engine ? 4 : 2, 64);
  if (route.engine) send(count / 2);
  backend_->finish(stream(), Wait::spin);
  const Stopwatch watch;
  send(count);
  backend_->finish(stream(), Wait::spin);
  const Sample sample = watch.stop(choice.threads > 1 ? threads_fall_asleep : Seconds{});
  if (check) transfer({choice, Direction::h2d, {size}}, pooled(choice.strategy.allocation, size), true);
  return sample * (1.0 / static_cast<double>(count));
}

Sample Harness::both_ways(const Choice& choice, Bytes size, std::byte* from, std::byte* into, bool check) {
  if (!second_memory_) {
    // A buffer of its own, since a driver may order the commands that share one.
    second_stream_ = backend_->make_stream(false);
    second_memory_ = backend_->allocate_device(largest_special());
  }
  const Route up{*backend_, stream(), Direction::h2d, choice};
  const Route down{*backend_, {second_stream_.get()}, Direction::d2h, choice};
  const Payload sent = CopyBlock{from, {device_memory()}, size};
  const Payload received = CopyBlock{into, {second_memory_.get()}, size};
  std::vector<ByteCheck> checks;
  if (check) {
    checks.emplace_back(*backend_, up.stream, sent);
    checks.emplace_back(*backend_, down.stream, received);
  }
  const Sample sample = timed([&] {
    enqueue_strategy(up, sent);
    enqueue_strategy(down, received);
    backend_->flush(down.stream);
    backend_->finish(up.stream, choice.wait);
    backend_->finish(down.stream, choice.wait);
  });
  for (const ByteCheck& each : checks) each.confirm();
  return sample;
}

std::uint32_t Harness::read_device_word() {
  std::uint32_t word = 0;
  backend_->copy_plainly(stream(), Direction::d2h,
                         {reinterpret_cast<std::byte*>(&word), {device_word()}, sizeof word});
  return word;
}

Sample Harness::work_in_place(const TimedTransfer& copy, SharedBuffer& buffer, bool check) {
  const bool up = copy.direction == Direction::h2d;
  value_ = static_cast<std::uint8_t>(value_ % 255 + 1);
  if (check && up) std::memset(buffer.data(), value_, buffer.size());
  const std::uint32_t sum_before = check && up ? read_device_word() : 0;
  evict({buffer.data(), buffer.size()});

  const Sample sample = timed([&] {
    run_kernel(copy, buffer.lend(stream()));
    buffer.reclaim(stream());
  });
  if (!check) return sample;

  Bytes worked_on = 0;
  for_each_pass(copy.gpu_passes, buffer.size(), [&](Bytes size) { worked_on += size; });
  const Bytes last = std::min(worked_on, buffer.size()) - 1;
  const auto holds_value = [&](Bytes at) { return buffer.data()[at] == std::byte{value_}; };
  const bool right = up ? read_device_word() - sum_before == static_cast<std::uint32_t>(worked_on * value_)
                        : holds_value(0) && holds_value(last / 2) && holds_value(last);
  if (!right)
    throw WrongBytes{up ? "the kernel did not see the host's data"
                        : "the host did not see the kernel's data"};
  return sample;
}

Sample read_on_cpu(std::span<const std::byte> memory, double passes) {
  return timed([&] { read_passes(memory, passes); });
}

}  // namespace copyplan
