#pragma once

#include "test/made_up/devices.hpp"
#include "trace/findings.hpp"

// Traces whose times come from formulas, on the made-up discrete GPU: 8 GB/s up and 14 GB/s down from
// pageable memory, and 50 GB/s from pinned memory.
namespace copyplan::trace {

inline Profiles discrete_gpu(const made_up::Traits& traits = {}) {
  return {made_up::serve(made_up::profile_of(traits))};
}

inline Share all_of(const Group& group) { return {group.calls, group.bytes, group.time}; }

inline Share half_of(const Group& group) { return {group.calls / 2, group.bytes / 2, group.time / 2}; }

inline Group copies(Operation operation, HostMemory memory, std::uint64_t calls, Bytes size, Seconds each) {
  Group group{.operation = operation,
              .memory = memory,
              .calls = calls,
              .bytes = calls * size,
              .time = each * static_cast<double>(calls),
              .fastest = each};
  group.blocking = all_of(group);
  if (memory == HostMemory::pageable) group.reroutable = all_of(group);
  return group;
}

inline Seconds at_rate(Bytes size, double bytes_per_second) {
  return Seconds{7e-6 + static_cast<double>(size) / bytes_per_second};
}

inline Group pageable_uploads(std::uint64_t calls = 100, Bytes size = 64 * MiB) {
  return copies(Operation::upload, HostMemory::pageable, calls, size, at_rate(size, 8e9));
}

inline Group pinned_uploads(double bytes_per_second = 50e9) {
  return copies(Operation::upload, HostMemory::pinned, 100, 64 * MiB, at_rate(64 * MiB, bytes_per_second));
}

// Group N is at line N + 1 of job.py.
inline Trace trace_of(std::vector<Group> groups, Seconds wall = Seconds{4}) {
  const Device device = made_up::profile_of().device;
  Trace trace{.title = "python job.py",
              .wall = wall,
              .processes = {{"python", 100}},
              .devices = {{device.api, device.name, device.uuid}},
              .groups = std::move(groups)};
  for (Group& group : trace.groups) {
    group.site = static_cast<std::uint32_t>(trace.sites.size());
    trace.sites.push_back({"/home/user/job.py", group.site + 1, "main", Framework::pytorch});
  }
  return trace;
}

}  // namespace copyplan::trace
