#include "probes/sweep/readings.hpp"

#include "probes/discovery/link.hpp"
#include "transfer/host/allocation.hpp"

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

}  // namespace copyplan
