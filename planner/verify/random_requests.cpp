#include "planner/verify/verification.hpp"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <random>

#include "base/error.hpp"
#include "planner/advisor.hpp"
#include "planner/model/request.hpp"

namespace copyplan {
namespace {

constexpr Bytes smallest_drawn = 256;
constexpr Bytes largest_plain = 512 * MiB;
constexpr Bytes largest_special = 64 * MiB;
constexpr std::uint64_t most_drawn_reuse = 100;
constexpr std::uint64_t most_drawn_pieces = 1U << 16U;
constexpr std::uint64_t most_drawn_rows = 1U << 17U;

// Enough that a profile which answers one draw in ten practically never runs out.
constexpr int most_draws = 500;

// The standard fixes the engine's output but not that of its distributions.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_{seed} {}

  std::uint64_t below(std::uint64_t count) { return engine_() % count; }
  bool one_in(std::uint64_t count) { return below(count) == 0; }

  template <class Value>
  Value one_of(std::initializer_list<Value> values) {
    return values.begin()[below(values.size())];
  }

  std::uint64_t log_uniform(std::uint64_t least, std::uint64_t most) {
    if (most <= least) return least;
    const double share = static_cast<double>(engine_() >> 11U) * 0x1p-53;
    const double ratio = static_cast<double>(most + 1) / static_cast<double>(least);
    return std::min(most, static_cast<std::uint64_t>(static_cast<double>(least) * std::pow(ratio, share)));
  }

 private:
  std::mt19937_64 engine_;
};

PlanRequest draw_plain(Random& random, Bytes largest) {
  return {
      .bytes = random.log_uniform(smallest_drawn, largest),
      .direction = random.one_of({Direction::h2d, Direction::d2h}),
      .memory = random.one_of({Memory::pageable, Memory::pageable, Memory::any, Memory::any, Memory::pinned}),
      .reuse = random.one_in(3) ? 1 : random.log_uniform(1, most_drawn_reuse)};
}

// Most rows and pieces in practice hold whole words.
Bytes draw_width(Random& random, Bytes total, std::uint64_t most_count) {
  const Bytes width = random.log_uniform(std::max<Bytes>(4, total / most_count + 4), total / 2);
  return random.one_in(5) ? width : width / 4 * 4;
}

void shape_as_rows(Random& random, PlanRequest& request) {
  const Bytes width = draw_width(random, request.bytes, most_drawn_rows);
  const auto draw_pitch = [&] {
    return width + 4 * random.log_uniform(1, std::max(width, wide_row_gap) / 4);
  };
  request.rows = request.bytes / width;
  request.bytes = *request.rows * width;
  request.pitch = draw_pitch();
  if (random.one_in(4)) request.device_pitch = draw_pitch();
}

void shape_as_pieces(Random& random, PlanRequest& request) {
  const Bytes width = draw_width(random, request.bytes, most_drawn_pieces);
  request.pieces = request.bytes / width;
  request.bytes = *request.pieces * width;
}

enum class Special { rows, pieces, gpu_passes, fresh, file, cpu_passes, limits, compute, spare_cpu };

PlanRequest draw_special(Random& random, Bytes largest, const Profile& profile) {
  using enum Special;
  PlanRequest request = draw_plain(random, largest);
  // Without their curves a plan says that its times are only estimates, which leaves nothing to verify.
  if (has_warm_curves(profile) && random.one_in(7)) {
    request.memory = Memory::warm;
    return request;
  }
  if (profile.find({.strategy = pinned_copy, .direction = Direction::duplex}) && random.one_in(7)) {
    request.direction = Direction::duplex;
    return request;
  }
  const Special kind = random.one_of({rows, rows, pieces, pieces, gpu_passes, gpu_passes, fresh, file,
                                      cpu_passes, limits, compute, spare_cpu});
  if (kind == rows) shape_as_rows(random, request);
  if (kind == pieces) shape_as_pieces(random, request);
  if (kind == gpu_passes) request.gpu_passes = random.one_of({0.25, 1.0, 1.0, 2.0, 3.0, 6.0});
  if (kind == compute) request.compute = std::chrono::microseconds{random.log_uniform(50, 5000)};
  if (kind == spare_cpu) request.goal = Goal::cpu;
  if (kind == fresh) request.memory = Memory::fresh;
  if (kind == file) {
    request.memory = Memory::file;
    request.direction = Direction::h2d;
  }
  if (kind == cpu_passes) {
    request.cpu_passes = random.one_of({1.0, 2.0, 3.0});
    request.direction = random.one_of({Direction::d2h, Direction::roundtrip});
  }
  if (kind == limits) {
    request.direction = Direction::roundtrip;
    if (random.one_in(2)) request.threads = random.one_of({1, 2, 4});
    if (random.one_in(3)) request.pin_budget = random.log_uniform(MiB, largest_special);
  }
  return request;
}

std::vector<Bytes> probed_sizes(const Profile& profile) {
  std::vector<Bytes> sizes;
  for (const Series& series : profile.series) {
    for (const Point& point : series.curve.points()) sizes.push_back(point.bytes);
  }
  std::sort(sizes.begin(), sizes.end());
  return sizes;
}

}  // namespace

std::vector<PlanRequest> random_requests(const ServedProfile& served, std::uint64_t seed, int count,
                                         Bytes largest) {
  const Bytes on_device = served.profile.device.max_allocation_bytes;
  if (on_device > 0) largest = std::min(largest, on_device);
  const std::vector<Bytes> probed = probed_sizes(served.profile);
  const auto acceptable = [&](const PlanRequest& request) {
    const Extent extent = extent_of(request, request.bytes, Widths::aligned);
    return std::max(extent.host_span, extent.device_span) <= largest &&
           !std::binary_search(probed.begin(), probed.end(), request.bytes) &&
           !cost_candidates(served, request).empty();
  };

  Random random{seed};
  std::vector<PlanRequest> requests;
  for (int draws = 0; std::ssize(requests) < count; ++draws) {
    if (draws == 2 * most_draws) {
      throw Exception{Failure::not_ready,
                      "the profile of " + label_of(served.profile.device) + " answers no request: re-probe"};
    }
    const bool plain = requests.size() % 2 == 0 || draws >= most_draws;
    PlanRequest request = plain ? draw_plain(random, std::min(largest, largest_plain))
                                : draw_special(random, std::min(largest, largest_special), served.profile);
    if (!acceptable(request)) continue;
    requests.push_back(std::move(request));
    draws = -1;
  }
  return requests;
}

}  // namespace copyplan
