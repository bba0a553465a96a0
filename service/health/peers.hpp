#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "planner/model/device.hpp"
#include "planner/model/readings.hpp"

// What holding a device against a reference and against a fleet have in common.
namespace copyplan {

// One of the rates that devices are compared by.
struct RateKind {
  std::string_view name;   // As in JSON.
  std::string_view words;  // For people.
  Direction direction;
  bool at_once;  // While all of the host's GPUs copy.
};

inline constexpr std::array<RateKind, 4> rate_kinds{{
    {"h2d", "up", Direction::h2d, false},
    {"d2h", "down", Direction::d2h, false},
    {"h2d_at_once", "up, all GPUs at once", Direction::h2d, true},
    {"d2h_at_once", "down, all GPUs at once", Direction::d2h, true},
}};

// In bytes per second. Zero if it was not measured.
double rate_of(const Readings& readings, const RateKind& kind);

// The upper quartile: neither a lucky reading nor a fault that half of them have can move it. Not of none.
double typical_sound_rate(std::vector<double> rates);

// Below this share of a sound device's rate, one trails. Without a link of its own, a device's rate follows
// the host's load, so it gets more room.
constexpr double trailing_share(DeviceKind kind) { return kind == DeviceKind::gpu ? sound_share : 0.5; }

inline bool same_model(const Device& a, const Device& b) { return a.api == b.api && a.name == b.name; }

}  // namespace copyplan
