#include "probes/sweep/probe_plan.hpp"

#include <algorithm>
#include <bit>

#include "transfer/host/topology.hpp"

namespace copyplan {
namespace {

// From `first` by factors of `step`, ending with `last` itself.
std::vector<Bytes> ladder(Bytes first, Bytes step, Bytes last) {
  std::vector<Bytes> sizes;
  for (Bytes size = first; size < last; size *= step) sizes.push_back(size);
  if (last > 0) sizes.push_back(last);
  return sizes;
}

// Time hardly varies below a page, so two points do there.
std::vector<Bytes> from_one_byte(Bytes step, Bytes last) {
  std::vector<Bytes> sizes = ladder(4 * KiB, step, last);
  if (last >= 4 * KiB) sizes.insert(sizes.begin(), {1, 256});
  return sizes;
}

bool moves_single_blocks(const CatalogueEntry& entry, Direction direction) {
  return entry.role == Role::contiguous && entry.goes(direction) && !entry.bursts_only;
}

// Several threads need enough to share.
Bytes least_size_for(int threads) { return threads > 1 ? 128 * KiB : 0; }

TimedTransfer transfer_of(const SeriesKey& key, const Point& point) {
  return {{key.strategy, key.threads, point.chunk_bytes, point.routine, key.allocator, key.wait},
          key.direction,
          Shape::of(key.layout, key.piece_bytes, point.bytes),
          static_cast<double>(key.passes),
          key.term == Term::copy_and_read ? 1.0 : 0.0,
          key.memory == Memory::warm};
}

// Drivers leave part of pinning to the first copy, and a buffer that has been used costs more to release.
Sample first_use_penalty(Harness& harness, const Choice& choice, std::byte* pinned, Bytes size) {
  const TimedTransfer copy{choice, Direction::h2d, {std::min(size, 4 * MiB)}};
  evict({pinned, copy.shape.bytes});
  const Sample first = harness.transfer(copy, pinned, false);
  const Seconds extra = std::max(first.wall - harness.transfer(copy, pinned, false).wall, Seconds{});
  return {extra, extra};
}

// For a series that has nothing to prepare for a point. `observe` takes the point, and whether to check.
template <class Observe>
auto unprepared(Observe observe) {
  return [observe](const Point& point) -> Runner { return std::bind_front(observe, point); };
}

// From getting a buffer for the choice to releasing it.
Observation time_allocation(Harness& harness, const Choice& choice, Memory has, bool registers_heap,
                            Bytes size) {
  // The largest allocations are mappings, as the pool is.
  const bool mapped = registers_heap && size >= always_mapped;
  std::unique_ptr<HostBuffer> heap;  // Has series of its own, so it is got and freed untimed.
  BufferMemory memory = harness.source(mapped ? Memory::pageable : has, Direction::h2d, size);
  if (registers_heap) {
    harness.prepare(memory, {pageable_copy}, Direction::h2d, size);
    heap = std::move(memory.allocation);
  }
  Sample getting = timed([&] { harness.prepare(memory, choice, Direction::h2d, size); });
  if (choice.strategy.transfer == Transfer::copy && traits(choice.strategy).page_locked)
    getting = getting + first_use_penalty(harness, choice, memory.data, size);
  return {getting, timed([&] { memory.release(); })};
}

// In-place buffers are made anew for each visit, and managed memory must stay small.
constexpr Bytes largest_in_place = 64 * MiB;
constexpr Bytes largest_shaped = 64 * MiB;
constexpr Bytes largest_cached = 64 * MiB;
constexpr Bytes most_rows = 1024 * KiB;
constexpr Bytes most_pieces = 64 * KiB;
// For one upload of a burst, though a sample takes up to 64 of them.
constexpr TimeLimits burst_limits{Seconds{4e-3}, Seconds{100e-6}};

// Of a buffer a few times the last-level cache, too little stays there to matter.
Bytes reach_of_cache() {
  const Bytes cache = Topology{}.cache_bytes();
  return cache == 0 ? largest_cached : std::min(std::bit_floor(4 * cache), largest_cached);
}

}  // namespace

bool ProbePlan::runs(Strategy strategy) const {
  return traits(strategy).exists_on(harness_.backend().device().api) && !harness_.backend().lacks(strategy) &&
         !policy_.forbids(strategy) && (harness_.ring_bytes() > 0 || !uses_staging(strategy)) &&
         traits(strategy).slot_bytes <= policy_.pin_budget.value_or(max_bytes);
}

std::vector<int> ProbePlan::thread_counts(Strategy strategy, const std::vector<int>& wanted) const {
  if (!uses_staging(strategy)) return {0};
  std::vector<int> counts;
  for (const int count : wanted) {
    const int possible = std::min(count, harness_.threads());
    if (counts.empty() || counts.back() != possible) counts.push_back(possible);
  }
  return counts;
}

Experiment ProbePlan::transfers(const SeriesKey& key, std::vector<Bytes> sizes, TimeLimits limits) const {
  if (sizes.size() > 2) {
    std::erase_if(sizes, [&, kept = sizes[sizes.size() - 2]](Bytes size) {
      return size < std::min(least_size_for(key.threads), kept);
    });
  }
  const bool core = key.term == Term::transfer && key.layout == Layout::contiguous &&
                    key.memory == Memory::pageable && key.passes == 0;
  return {key, std::move(sizes), limits, core, [&harness = harness_, key](const Point& point) -> Runner {
            return [&harness, key, copy = transfer_of(key, point)](bool check) -> Observation {
              const Bytes span = copy.shape.host_span();
              if (key.memory == Memory::pageable || key.memory == Memory::warm) {
                return {harness.transfer(copy, harness.pooled(key.strategy.allocation, span), check)};
              }
              return {harness.transfer(copy, harness.source(key.memory, key.direction, span).data, check)};
            };
          }};
}

Experiment ProbePlan::in_place(const SeriesKey& key, std::vector<Bytes> sizes) const {
  return {key, std::move(sizes), effort_.special, false,
          [&harness = harness_, key](const Point& point) -> Runner {
            const TimedTransfer copy = transfer_of(key, point);
            // Pages that a device has seen may stay marked for it, so they are not taken from the pool.
            auto memory =
                std::make_shared<BufferMemory>(harness.source(Memory::fresh, key.direction, point.bytes));
            if (!traits(key.strategy).own_buffer) touch({memory->data, point.bytes});
            harness.prepare(*memory, copy.choice, key.direction, point.bytes);
            harness.work_in_place(copy, *memory->shared, false);
            return [&harness, copy, memory](bool check) -> Observation {
              return {harness.work_in_place(copy, *memory->shared, check)};
            };
          }};
}

Experiment ProbePlan::allocation_times(const SeriesKey& key, Strategy prepared_for, Bytes largest) const {
  const Memory has = key.strategy.allocation == Allocation::registered ? key.memory : Memory::any;
  const Choice choice{.strategy = prepared_for, .allocator = key.allocator};
  const bool registers_heap = key.memory == Memory::any;
  const Bytes step = key.strategy == registered_copy && has == Memory::pageable ? effort_.size_step : 4;
  std::vector<Bytes> sizes = from_one_byte(step, largest);
  // There malloc leaves the heap and costs a hundredfold. A line across the step would be wrong on both
  // sides.
  if ((key.strategy.allocation == Allocation::pageable || registers_heap) && largest > always_mapped) {
    sizes.insert(std::lower_bound(sizes.begin(), sizes.end(), always_mapped),
                 {always_mapped - 128 * KiB, always_mapped});
  }
  return {key, std::move(sizes), effort_.plain, !traits(choice.strategy.allocation).in_place_only,
          unprepared([&harness = harness_, has, registers_heap, choice](const Point& point, bool /*check*/) {
            return time_allocation(harness, choice, has, registers_heap, point.bytes);
          })};
}

Experiment ProbePlan::shaped(const SeriesKey& key) const {
  const Bytes width = key.piece_bytes;
  const Shape unit = Shape::of(key.layout, width, width);
  const Bytes room = harness_.largest(key.strategy.allocation) / std::max(unit.host_pitch, unit.device_pitch);
  const Bytes most =
      std::min({key.layout == Layout::pieces ? most_pieces : most_rows, largest_shaped / width, room});
  std::vector<Bytes> sizes = most < 2 ? std::vector<Bytes>{} : ladder(2, 2 * effort_.width_step, most);
  for (Bytes& size : sizes) size *= width;
  return transfers(key, std::move(sizes), effort_.shaped);
}

void ProbePlan::add_copies(List& list, Direction direction) const {
  for (const CatalogueEntry& entry : catalogue()) {
    const Strategy strategy = entry.strategy;
    if (!moves_single_blocks(entry, direction) || !runs(strategy)) continue;
    const Bytes largest = std::min(harness_.largest(strategy.allocation), entry.largest_bytes);
    for (const int threads : thread_counts(strategy, effort_.threads)) {
      list.push_back(transfers({.strategy = strategy, .direction = direction, .threads = threads},
                               from_one_byte(effort_.size_step, largest), effort_.plain));
    }
    if (entry.may_block) {
      list.push_back(transfers({.strategy = strategy, .direction = direction, .wait = Wait::block},
                               from_one_byte(4, largest), effort_.plain));
    }
  }
}

void ProbePlan::add_first_touches(List& list, Direction direction) const {
  for (const CatalogueEntry& entry : catalogue()) {
    const Strategy strategy = entry.strategy;
    if (strategy.allocation != Allocation::pageable) continue;
    if (!moves_single_blocks(entry, direction) || !runs(strategy)) continue;
    const Bytes largest = std::min(harness_.largest_special(), entry.largest_bytes);
    for (const Memory memory : {Memory::fresh, Memory::file}) {
      for (const int threads : thread_counts(strategy, {1, 4, 12})) {
        list.push_back(
            transfers({.strategy = strategy, .direction = direction, .memory = memory, .threads = threads},
                      from_one_byte(effort_.size_step, largest), effort_.special));
      }
    }
  }
}

void ProbePlan::add_cache_effects(List& list, Direction direction) const {
  const Bytes reach = std::min(reach_of_cache(), harness_.largest_special());
  for (const CatalogueEntry& entry : catalogue()) {
    const Strategy strategy = entry.strategy;
    if (!moves_single_blocks(entry, direction) || !runs(strategy)) continue;
    const auto sizes = from_one_byte(
        effort_.size_step, std::min({reach, harness_.largest(strategy.allocation), entry.largest_bytes}));
    for (const int threads : thread_counts(strategy, {1, 4, 12})) {
      const auto add = [&](Term term, Memory memory) {
        list.push_back(transfers({.term = term,
                                  .strategy = strategy,
                                  .direction = direction,
                                  .memory = memory,
                                  .threads = threads},
                                 sizes, effort_.special));
      };
      // Warm memory is the caller's own. Even a copy engine slows down on lines that a core has changed.
      if (!entry.own_buffer) add(Term::transfer, Memory::warm);
      if (direction == Direction::d2h) add(Term::copy_and_read, Memory::pageable);
    }
  }
}

void ProbePlan::add_kernels(List& list, Direction direction) const {
  for (const int passes : {1, many_passes}) {
    for (const CatalogueEntry& entry : catalogue()) {
      if (!runs(entry.strategy)) continue;
      const SeriesKey key{.strategy = entry.strategy, .direction = direction, .passes = passes};
      const Bytes largest = std::min(largest_in_place, harness_.largest(entry.strategy.allocation) / 2);
      if (entry.strategy == pinned_copy) {
        list.push_back(transfers(key, from_one_byte(effort_.size_step, largest), effort_.special));
      } else if (entry.role == Role::in_place) {
        list.push_back(in_place(key, ladder(KiB, 2 * effort_.size_step, largest)));
      }
    }
  }
}

void ProbePlan::add_shapes(List& list, Direction direction) const {
  for (const CatalogueEntry& entry : catalogue()) {
    const Strategy strategy = entry.strategy;
    if (!entry.shaped() || entry.measured_as != strategy || !runs(strategy)) continue;
    for (const Layout layout :
         {Layout::rows, Layout::wide_rows, Layout::odd_rows, Layout::pitched_rows, Layout::pieces}) {
      if (layout == Layout::pieces ? entry.role == Role::rows : entry.pieces_only) continue;
      const Bytes widest = layout == Layout::wide_rows ? wide_row_gap : MiB;
      for (const int threads : thread_counts(strategy, {1, 8})) {
        for (const Bytes width : ladder(4, effort_.width_step, widest)) {
          list.push_back(shaped({.strategy = strategy,
                                 .direction = direction,
                                 .layout = layout,
                                 .piece_bytes = width,
                                 .threads = threads}));
        }
      }
    }
  }
}

void ProbePlan::add_duplex(List& list) const {
  for (const CatalogueEntry& entry : catalogue()) {
    if (!entry.goes_both_ways_at_once() || !runs(entry.strategy)) continue;
    const Allocation allocation = entry.strategy.allocation;
    const Bytes largest = std::min(harness_.largest(allocation) / 2, harness_.largest_special());
    for (const Wait wait : {Wait::spin, Wait::block}) {
      const Choice choice{.strategy = entry.strategy, .wait = wait};
      const auto copy = [&harness = harness_, choice, allocation](const Point& point, bool check) {
        const Bytes apart = round_up(point.bytes, page_bytes());
        std::byte* const from = harness.pooled(allocation, apart + point.bytes);
        return Observation{harness.both_ways(choice, point.bytes, from, from + apart, check)};
      };
      const SeriesKey key{.strategy = entry.strategy, .direction = Direction::duplex, .wait = wait};
      const Bytes step = wait == Wait::spin ? effort_.size_step : 4;
      list.push_back({key, from_one_byte(step, largest), effort_.special, false, unprepared(copy)});
    }
  }
}

void ProbePlan::add_bursts(List& list) const {
  for (const CatalogueEntry& entry : catalogue()) {
    if (!entry.in_bursts || !runs(entry.strategy)) continue;
    const Bytes largest =
        std::min({harness_.largest(entry.strategy.allocation), harness_.largest_special(), most_to_queue});
    for (const int threads : thread_counts(entry.strategy, {4, 8, 12})) {
      const SeriesKey key{.term = Term::burst, .strategy = entry.strategy, .threads = threads};
      const auto send = [&harness = harness_, key](const Point& point, bool check) {
        return Observation{harness.burst(transfer_of(key, point).choice, point.bytes, check)};
      };
      list.push_back({key, ladder(4 * KiB, 4, largest), burst_limits, false, unprepared(send)});
    }
  }
}

void ProbePlan::add_allocations(List& list) const {
  for (const AllocationTraits& kind : allocations) {
    const Allocation allocation = kind.allocation;
    const auto user = std::ranges::find_if(catalogue(), [&](const CatalogueEntry& entry) {
      return entry.strategy.allocation == allocation && runs(entry.strategy);
    });
    if (user == catalogue().end()) continue;
    SeriesKey key{.term = Term::allocate, .strategy = {allocation, Transfer::copy}};
    const auto add = [&](Bytes limit) {
      list.push_back(allocation_times(key, user->strategy, std::min(harness_.largest(allocation), limit)));
    };
    add(kind.in_place_only ? largest_in_place : GiB);
    if (allocation == Allocation::registered) {
      key.memory = Memory::any;
      add(max_bytes);
      key.memory = Memory::fresh;
      add(harness_.largest_special());
    }
    if (allocation == Allocation::pinned && !harness_.backend().lacks(registered_copy)) {
      key.allocator = Allocator::huge_pages;
      add(max_bytes);
    }
  }
}

void ProbePlan::add_cpu_work(List& list) const {
  for (const Allocation allocation : {Allocation::pageable, Allocation::pinned, Allocation::write_combined}) {
    const Strategy strategy{allocation, Transfer::copy};
    if (allocation != Allocation::pageable && !runs(strategy)) continue;
    for (const int passes : {1, many_passes}) {
      const auto read = [&harness = harness_, allocation, passes](const Point& point, bool /*check*/) {
        return Observation{read_on_cpu({harness.pooled(allocation, point.bytes), point.bytes}, passes)};
      };
      const Bytes largest = std::min(harness_.largest(allocation), harness_.largest_special());
      const SeriesKey key{.term = Term::cpu_read, .strategy = strategy, .passes = passes};
      list.push_back({key, ladder(KiB, 4, largest), effort_.special, false, unprepared(read)});
    }
  }
  const auto needs_warmup = [&](const CatalogueEntry& entry) {
    return entry.uses_ring && runs(entry.measured_as);
  };
  if (std::ranges::none_of(catalogue(), needs_warmup)) return;
  for (const int threads : thread_counts(pageable_staged, effort_.threads)) {
    const auto start = [&harness = harness_, threads](const Point& point, bool /*check*/) {
      std::optional<StagingEngine> engine;
      return Observation{timed([&] { engine.emplace(harness.backend(), point.bytes, threads); })};
    };
    const SeriesKey key{.term = Term::warmup, .strategy = pageable_staged, .threads = threads};
    list.push_back({key, {harness_.ring_bytes()}, effort_.special, true, unprepared(start)});
  }
}

std::vector<Experiment> ProbePlan::core_experiments() const {
  List list = experiments();
  std::erase_if(list, [](const Experiment& experiment) {
    const SeriesKey& key = experiment.key;
    const bool needed = key.term == Term::allocate
                            ? key.strategy == registered_copy && key.memory == Memory::pageable
                            : key.wait == Wait::spin && !traits(key.strategy).upload_only;
    return !experiment.core || !needed;
  });
  return list;
}

std::vector<Experiment> ProbePlan::experiments() const {
  List list;
  for (const Direction direction : both_directions) {
    add_copies(list, direction);
    add_first_touches(list, direction);
    add_cache_effects(list, direction);
    add_kernels(list, direction);
    add_shapes(list, direction);
  }
  add_duplex(list);
  add_bursts(list);
  add_allocations(list);
  add_cpu_work(list);
  return list;
}

}  // namespace copyplan
