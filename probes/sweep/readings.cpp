#include "probes/discovery/discovery.hpp"
#include "probes/sweep/probe_plan.hpp"
#include "probes/timing/harness.hpp"
#include "transfer/host/allocation.hpp"
#include "transfer/host/topology.hpp"

namespace copyplan {
namespace {

Seconds median_copy(Harness& harness, const TimedTransfer& copy, std::byte* own = nullptr) {
  std::vector<Sample> samples;
  for (int i = 0; i < 6; ++i) {
    std::byte* const host = own ? own : harness.pooled(copy.choice.strategy.allocation, copy.shape.bytes);
    const Sample sample = harness.transfer(copy, host, i == 0);
    if (i > 0) samples.push_back(sample);
  }
  return summarise(samples).seconds;
}

Readings read_rates(Harness& harness, Strategy strategy) {
  Readings readings{strategy, std::min(reading_bytes, harness.largest(strategy.allocation))};
  readings.upload = median_copy(harness, {{strategy}, Direction::h2d, {readings.bytes}});
  readings.download = median_copy(harness, {{strategy}, Direction::d2h, {readings.bytes}});
  return readings;
}

Readings read_best_rates(Harness& harness, const ProbePlan& probe_plan) {
  try {
    if (probe_plan.runs(pinned_copy) && harness.largest(Allocation::pinned) >= MiB)
      return read_rates(harness, pinned_copy);
  } catch (const Exception&) {
    // The sweep meets the same failure, and records it.
  }
  return read_rates(harness, pageable_copy);
}

// An idle link may slow down to save power.
LinkState link_under_load(Harness& harness, const Readings& readings) {
  const Device& device = harness.backend().device();
  if (device.kind != DeviceKind::gpu) return {};
  const Nvml nvml{device};
  const CopyBlock block{harness.pooled(readings.strategy.allocation, readings.bytes),
                        {harness.device_memory()},
                        readings.bytes};
  for (int i = 0; i < 16; ++i) harness.backend().copy(harness.stream(), Direction::h2d, block, nullptr);
  const auto flushed = harness.backend().make_fence();
  harness.backend().mark(harness.stream(), *flushed);
  const LinkState link = read_link(device, nvml);
  flushed->wait();
  return link;
}

void read_far_node(Harness& harness, Readings& readings) {
  const auto far = Topology{}.farthest_node_from(harness.backend().device().numa_node);
  if (!far || readings.strategy != pinned_copy) return;
  try {
    const auto memory = allocate_pinned_on_node(harness.backend(), *far, readings.bytes, harness.threads());
    if (node_holding(memory->data()) != *far) return;  // A cpuset or a sandbox kept it from going there.
    readings.far_upload =
        median_copy(harness, {{pinned_copy}, Direction::h2d, {readings.bytes}}, memory->data());
    readings.far_node = *far;
  } catch (const Exception&) {
    // The penalty stays unknown.
  }
}

struct LifetimeSamples {
  std::vector<Sample> create;
  std::vector<Sample> first_launch;
  std::vector<Sample> later_launch;
  std::vector<Sample> release;
};

LifetimeSamples sample_lifetimes(Harness& harness, std::string_view way, Bytes size) {
  LifetimeSamples samples;
  for (int i = 0; i < 3; ++i) {
    std::byte* const host = harness.pooled(Allocation::pageable, size);
    DeviceMemory buffer;
    const auto launch = [&] {
      harness.backend().produce(harness.stream(), {buffer.get()}, size, 1);
      harness.backend().finish(harness.stream(), Wait::spin);
    };
    samples.create.push_back(timed([&] { buffer = harness.backend().create_buffer_as(way, host, size); }));
    samples.first_launch.push_back(timed(launch));
    samples.later_launch.push_back(timed(launch));
    samples.release.push_back(timed([&] { buffer.reset(); }));
  }
  return samples;
}

// Long enough that launching is a few per cent of it on the fastest links.
constexpr Bytes overlap_bytes = 16 * MiB;
constexpr int overlap_samples = 3;

class OverlapBench {
 public:
  OverlapBench(Harness& harness, bool profiling)
      : harness_{harness},
        backend_{harness.backend()},
        profiling_{profiling},
        own_{backend_.make_stream(profiling)},
        kernel_{harness, profiling},
        size_{std::min(overlap_bytes, harness.largest(Allocation::pinned) / 2)},
        partners_memory_{backend_.allocate_device(size_)},
        flushed_{backend_.make_fence()} {}

  Overlap measure(Strategy strategy, Direction direction, Partner partner) {
    const Layout layout = traits(strategy).shaped() ? Layout::rows : Layout::contiguous;
    TimedTransfer transfer{{strategy}, direction, Shape::of(layout, 4 * KiB, size_)};
    if (uses_staging(strategy)) {
      transfer.choice.threads = std::min(harness_.threads(), 8);
      transfer.choice.chunk_bytes = first_guess_at_chunk(size_, transfer.choice.threads);
    }
    const auto copy = [&](const ConcurrentWork& beside = {}) {
      return harness_.transfer(transfer, harness_.pooled(strategy.allocation, transfer.shape.host_span()),
                               false, {own_.get()}, beside);
    };
    const Seconds length = std::min(copy().wall, copy().wall);
    const auto start_partner = [&] {
      partner == Partner::kernel ? kernel_.start(length) : start_opposite(strategy.allocation, direction);
    };

    std::vector<Sample> copy_alone;
    std::vector<Sample> partner_alone;
    std::vector<Sample> together;
    for (int i = 0; i < overlap_samples; ++i) {
      copy_alone.push_back(copy());
      partner_alone.push_back(timed([&] {
        start_partner();
        kernel_.finish();
      }));
      together.push_back(copy({start_partner, [&] { kernel_.finish(); }}));
    }
    return {strategy,
            direction,
            partner,
            profiling_,
            size_,
            summarise(copy_alone).seconds,
            summarise(partner_alone).seconds,
            summarise(together).seconds};
  }

 private:
  void start_opposite(Allocation allocation, Direction direction) {
    backend_.copy(kernel_.stream(), direction == Direction::h2d ? Direction::d2h : Direction::h2d,
                  {harness_.pooled(allocation, size_), {partners_memory_.get()}, size_}, flushed_.get());
  }

  Harness& harness_;
  ProbeBackend& backend_;
  bool profiling_;
  StreamOwner own_;
  BusyKernel kernel_;  // Its stream carries the opposite copy too.
  Bytes size_;
  DeviceMemory partners_memory_;
  std::unique_ptr<Fence> flushed_;
};

void add_overlaps(std::vector<Overlap>& overlaps, OverlapBench& bench, Strategy strategy) {
  try {
    for (const Direction direction : both_directions) {
      overlaps.push_back(bench.measure(strategy, direction, Partner::kernel));
    }
    if (strategy.transfer == Transfer::copy) {
      overlaps.push_back(bench.measure(strategy, Direction::h2d, Partner::opposite_copy));
    }
  } catch (const Exception&) {
    // The sweep meets the same failure, and records it.
  }
}

}  // namespace

Readings take_readings(Harness& harness, const ProbePlan& probe_plan) {
  Readings readings = read_best_rates(harness, probe_plan);
  readings.link = link_under_load(harness, readings);
  read_far_node(harness, readings);
  return readings;
}

std::vector<BufferLife> measure_buffer_lives(Harness& harness, const Readings& readings) {
  std::vector<BufferLife> lives;
  if (harness.backend().buffer_ways().empty()) return lives;
  const Bytes size = readings.bytes / 4;
  const Seconds one_copy = median_copy(harness, {{readings.strategy}, Direction::h2d, {size}});
  for (const std::string_view way : harness.backend().buffer_ways()) {
    try {
      const LifetimeSamples samples = sample_lifetimes(harness, way, size);
      const Seconds later = summarise(samples.later_launch).seconds;
      const Seconds kernel = lives.empty() ? later : lives.front().kernel;
      const auto beyond = [&](Seconds launch) { return std::max(launch - kernel, Seconds{}); };
      lives.push_back({std::string{way}, size, summarise(samples.create).seconds,
                       beyond(summarise(samples.first_launch).seconds), beyond(later),
                       summarise(samples.release).seconds, kernel, one_copy});
    } catch (const Exception&) {
      if (lives.empty()) break;  // Without the plain buffer there is nothing to compare with.
    }
  }
  return lives;
}

std::vector<Overlap> measure_overlaps(Harness& harness, const ProbePlan& probe_plan) {
  std::vector<Overlap> overlaps;
  if (harness.largest(Allocation::pinned) < MiB) return overlaps;
  try {
    for (const bool profiling : {false, true}) {
      if (profiling && !traits(harness.backend().device().api).has_profiling_queues) break;
      OverlapBench bench{harness, profiling};
      for (const Strategy strategy :
           {pageable_copy, pinned_copy, registered_copy, pageable_staged,
            Strategy{Allocation::pageable, Transfer::rect}, Strategy{Allocation::pinned, Transfer::rect}}) {
        if (probe_plan.runs(strategy)) add_overlaps(overlaps, bench, strategy);
      }
    }
  } catch (const Exception&) {
    // The device cannot run our kernels, so overlap stays unknown.
  }
  return overlaps;
}

}  // namespace copyplan
