#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "planner/model/profile.hpp"

// Devices whose times come from formulas, so that their true crossovers are known. No figure here is a
// measurement.
namespace copyplan {
inline constexpr Strategy pageable_bounce = pair_named("pageable/bounce");
}

namespace copyplan::made_up {

// A time of fixed + bytes / rate.
struct Line {
  double fixed_seconds;
  double bytes_per_second;

  Seconds operator()(Bytes size) const {
    return Seconds{fixed_seconds + static_cast<double>(size) / bytes_per_second};
  }
};

struct Traits {
  Api api = Api::cuda;
  DeviceKind kind = DeviceKind::gpu;
  int ordinal = 0;

  Line pageable_upload{7e-6, 8e9};
  Line pageable_download{7e-6, 14e9};
  Line link{7e-6, 50e9};
  Line registering{60e-6, 25e9};
  Line unregistering{20e-6, 100e9};
  Line in_place{9e-6, 48e9};   // One pass of a kernel over host memory.
  Line kernel{6e-6, 2e12};     // One pass over device memory.
  std::optional<Line> bounce;  // Unset, as in a profile of version 1.
  std::optional<Line> duplex;  // Likewise. Against the size of one way.
  // Up to this size a warm plain copy goes at twice the rate, and a read from the cache at four times. With
  // zero, the profile has no such series, as in version 1.
  Bytes cache_bytes = 0;

  bool refuses_registration = false;
  bool profiling_loses_overlap = false;
  double far_node_penalty = 0;  // The factor on an upload from the far node; zero for one node.

  double noise = 0;  // Each point is off by up to this fraction, and says so in its interval.
  std::uint64_t seed = 1;
};

// With every series that an answer needs.
Profile profile_of(const Traits& traits = {});

inline constexpr auto device_names =
    spelled("discrete", "opencl", "integrated", "cpu", "confidential", "two_nodes", "noisy");
Traits traits_named(std::string_view name);

std::shared_ptr<const ServedProfile> serve(Profile profile, Policy policy = {});

// Exact points at 1, 4, 16 … bytes up to `largest`, with an interval of 1% and a spinning CPU.
Curve curve_of(const std::function<Seconds(Bytes)>& time, Bytes largest = GiB);

// Adds a series, or replaces the one with this key.
void set_series(Profile& profile, const SeriesKey& key, Curve curve);

}  // namespace copyplan::made_up
