#include "probes/sweep/readings.hpp"

#include "probes/discovery/link.hpp"
#include "transfer/host/allocation.hpp"
#include "transfer/opencl/buffer_ways.hpp"

namespace copyplan {
namespace {

Seconds median_copy(Rig& rig, const Trip& trip, std::byte* own = nullptr) {
  std::vector<Sample> samples;
  for (int i = 0; i < 6; ++i) {
    std::byte* const host = own ? own : rig.pooled(trip.choice.strategy.allocation, trip.shape.bytes);
    const Sample sample = rig.transfer(trip, host, i == 0);
    if (i > 0) samples.push_back(sample);
  }
  return summarise(samples).seconds;
}

Readings read_rates(Rig& rig, Strategy strategy) {
  Readings readings{strategy, std::min(reading_bytes, rig.largest(strategy.allocation))};
  readings.upload = median_copy(rig, {{strategy}, Direction::h2d, {readings.bytes}});
  readings.download = median_copy(rig, {{strategy}, Direction::d2h, {readings.bytes}});
  return readings;
}

Readings read_best_rates(Rig& rig, const Syllabus& syllabus) {
  try {
    if (syllabus.runs(pinned_copy) && rig.largest(Allocation::pinned) >= MiB)
      return read_rates(rig, pinned_copy);
  } catch (const Error&) {
    // The sweep meets the same failure, and records it.
  }
  return read_rates(rig, pageable_copy);
}

// An idle link may slow down to save power.
LinkState link_under_load(Rig& rig, const Readings& readings) {
  const Device& device = rig.backend().device();
  if (device.kind != DeviceKind::gpu) return {};
  const Nvml nvml{device};
  const Block block{
      rig.pooled(readings.strategy.allocation, readings.bytes), {rig.device_memory()}, readings.bytes};
  for (int i = 0; i < 16; ++i) rig.backend().copy(rig.stream(), Direction::h2d, block, nullptr);
  const auto flushed = rig.backend().make_fence();
  rig.backend().mark(rig.stream(), *flushed);
  const LinkState link = read_link(device, nvml);
  flushed->wait();
  return link;
}

void read_far_node(Rig& rig, Readings& readings) {
  const auto far = Topology{}.farthest_node_from(rig.backend().device().numa_node);
  if (!far || readings.strategy != pinned_copy) return;
  try {
    const auto memory = allocate_pinned_on_node(rig.backend(), *far, readings.bytes, rig.threads());
    if (node_holding(memory->data()) != *far) return;  // A cpuset or a sandbox kept it from going there.
    readings.far_upload = median_copy(rig, {{pinned_copy}, Direction::h2d, {readings.bytes}}, memory->data());
    readings.far_node = *far;
  } catch (const Error&) {
    // The penalty stays unknown.
  }
}

struct LifeSamples {
  std::vector<Sample> create;
  std::vector<Sample> first_launch;
  std::vector<Sample> later_launch;
  std::vector<Sample> release;
};

LifeSamples sample_lives(Rig& rig, std::string_view way, Bytes size) {
  LifeSamples samples;
  for (int life = 0; life < 3; ++life) {
    std::byte* const host = rig.pooled(Allocation::pageable, size);
    DeviceMemory buffer;
    const auto launch = [&] {
      rig.backend().produce(rig.stream(), {buffer.get()}, size, 1);
      rig.backend().finish(rig.stream(), Wait::spin);
    };
    samples.create.push_back(
        timed([&] { buffer = opencl::create_buffer_as(rig.stream(), way, host, size); }));
    samples.first_launch.push_back(timed(launch));
    samples.later_launch.push_back(timed(launch));
    samples.release.push_back(timed([&] { buffer.reset(); }));
  }
  return samples;
}

}  // namespace

Readings take_readings(Rig& rig, const Syllabus& syllabus) {
  Readings readings = read_best_rates(rig, syllabus);
  readings.link = link_under_load(rig, readings);
  read_far_node(rig, readings);
  return readings;
}

std::vector<BufferLife> measure_buffer_lives(Rig& rig, const Readings& readings) {
  std::vector<BufferLife> lives;
  if (rig.backend().device().api != Api::opencl) return lives;
  const Bytes size = readings.bytes / 4;
  const Seconds one_copy = median_copy(rig, {{readings.strategy}, Direction::h2d, {size}});
  for (const std::string_view way : opencl::buffer_ways()) {
    try {
      const LifeSamples samples = sample_lives(rig, way, size);
      const Seconds later = summarise(samples.later_launch).seconds;
      const Seconds kernel = lives.empty() ? later : lives.front().kernel;
      const auto beyond = [&](Seconds launch) { return std::max(launch - kernel, Seconds{}); };
      lives.push_back({std::string{way}, size, summarise(samples.create).seconds,
                       beyond(summarise(samples.first_launch).seconds), beyond(later),
                       summarise(samples.release).seconds, kernel, one_copy});
    } catch (const Error&) {
      if (lives.empty()) break;  // Without the plain buffer there is nothing to compare with.
    }
  }
  return lives;
}

}  // namespace copyplan
