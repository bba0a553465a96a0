#include "contest.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <stdexcept>
#include <utility>

#include "base/text.hpp"

namespace copyplan::bench {
namespace {

using Clock = std::chrono::steady_clock;

int misses = 0;

Seconds time_once(const Side& side, Seconds rest) {
  std::byte* const host = side.take_host();
  for (const auto until = Clock::now() + rest; Clock::now() < until;) {
  }
  const auto start = Clock::now();
  side.work(host);
  return Clock::now() - start;
}

Seconds median_of(std::vector<Seconds> times) {
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

}  // namespace

Result race(const Side& baseline, const Side& ours, int samples, Seconds rest) {
  std::vector<Seconds> theirs(samples);
  std::vector<Seconds> own(samples);
  std::mt19937 lots{1};
  for (int i = 0; i < samples; ++i) {
    // By lot, since a fixed order would always give the same side the first page of a page table's line.
    const bool theirs_first = lots() % 2 == 0;
    if (theirs_first) theirs[i] = time_once(baseline, rest);
    own[i] = time_once(ours, rest);
    if (!theirs_first) theirs[i] = time_once(baseline, rest);
  }
  return {median_of(theirs), median_of(own)};
}

void print_heading() {
  fmt::print("| Work | Baseline | Its time | copyplan | Speed | Target |\n|---|---|---|---|---|---|\n");
}

void print_row(const std::string& work, const std::string& baseline, const Result& result, double target) {
  const double speed = result.baseline / result.ours;
  const auto shown = [&](double value) {
    return target > 0 && target < 1 ? format_percent(value) : format_ratio(value);
  };
  if (speed < target) record_miss();
  fmt::print("| {} | {} | {} | {} | {} | {}{} |\n", work, baseline, format_time(result.baseline),
             format_time(result.ours), shown(speed), target > 0 ? shown(target) : "",
             speed < target ? ", missed" : "");
  std::fflush(stdout);
}

void record_miss() { ++misses; }
bool all_targets_met() { return misses == 0; }

Rotation::Rotation(std::span<std::byte> memory) : memory_{memory} {
  for (Bytes at = 0; at + 8 <= memory.size(); at += 8) {
    const Bytes word = (at + 1) * 0x9E3779B97F4A7C15;
    std::memcpy(&memory[at], &word, 8);
  }
}

std::function<std::byte*()> Rotation::of(Bytes size) {
  return [this, size] {
    if (used_ + size > memory_.size()) used_ = 0;
    return &memory_[std::exchange(used_, used_ + (size + 4095) / 4096 * 4096)];
  };
}

void require(copyplan_status status) {
  if (status != COPYPLAN_OK) throw std::runtime_error{copyplan_last_error()};
}

void require_equal(const std::byte* a, const std::byte* b, Bytes size) {
  if (std::memcmp(a, b, size) != 0) throw std::runtime_error{"the bytes that arrived are wrong"};
}

}  // namespace copyplan::bench
