// Usage: bench_transfer [first-use] [allocation] [opencl] [idle] [streams] [loaded]
// The library against the vendors' calls, on a GPU that has a profile. docs/performance.md has the method.
#include <algorithm>
#include <cstdio>

#include "contest.hpp"
#include "loaded_host.hpp"

int main(int count, char** words) {
  using namespace copyplan;
  const std::vector<std::string_view> named{words + 1, words + count};
  if (named == std::vector{bench::spin_argument}) bench::spin();
  const std::vector<std::pair<std::string_view, void (*)(bench::Rotation&)>> parts{
      {"first-use", bench::run_first_use},     {"allocation", bench::run_allocation_contests},
      {"opencl", bench::run_opencl_contests},  {"idle", bench::run_cuda_contests},
      {"streams", bench::run_stream_contests}, {"loaded", bench::run_loaded_contests}};
  try {
    for (const std::string_view name : named) {
      if (std::ranges::none_of(parts, [&](const auto& part) { return part.first == name; })) {
        throw std::runtime_error{"the parts are first-use, allocation, opencl, idle, streams and loaded"};
      }
    }
    std::vector<std::byte> memory(2 * GiB + 256 * MiB);
    bench::Rotation ordinary{memory};
    bench::print_heading();
    for (const auto& [name, run] : parts) {
      if (named.empty() || std::ranges::count(named, name) > 0) run(ordinary);
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bench_transfer: %s\n", error.what());
    return 2;
  }
  return bench::all_targets_met() ? 0 : 1;
}
