// What asking costs, beside building a nlohmann::json of the same plan and dumping it: bench_planner
// [PROFILE_FILE]

#include <algorithm>
#include <chrono>
#include <exception>
#include <random>
#include <vector>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "formats/plan_json.hpp"
#include "formats/profile_json.hpp"
#include "made_up/devices.hpp"
#include "planner/advisor.hpp"

namespace copyplan {
namespace {

volatile double sink;

// The best of several rounds, since other processes only ever add time.
template <class Work>
std::string time_of(int repeats, const Work& work) {
  Seconds best{1e9};
  for (int round = 0; round < 15; ++round) {
    const auto start = std::chrono::steady_clock::now();
    double total = 0;
    for (int i = 0; i < repeats; ++i) total += static_cast<double>(work(i));
    sink = total;
    best = std::min(best, Seconds{std::chrono::steady_clock::now() - start} / repeats);
  }
  return format_time(best);
}

void time_question(std::string_view name, const std::shared_ptr<const ServedProfile>& served,
                   const PlanRequest& request) {
  std::mt19937_64 random{1};
  std::vector<Bytes> sizes(1U << 16U);
  for (Bytes& size : sizes) {
    const Bytes width = 1 + (random() >> (34 + random() % 30));
    size = request.rows ? *request.rows * (1 + width % *request.pitch) : width * request.pieces.value_or(1);
  }
  const Advisor advisor{served, request};
  const TransferPlan plan = advisor.plan(request.bytes);
  fmt::print("{:<12}{:>10}{:>10}{:>10}{:>10}\n", name,
             time_of(3,
                     [&](int) {
                       return Advisor{served, request}.ranges().size();
                     }),
             time_of(1 << 16, [&](int i) { return advisor.choose(sizes[i]).seconds.count(); }),
             time_of(300, [&](int i) { return advisor.plan(sizes[i]).notes.size(); }),
             time_of(300, [&](int) { return dump_json(plan_to_json(plan)).size(); }));
}

}  // namespace
}  // namespace copyplan

int main(int argc, char** argv) try {
  using namespace copyplan;
  const auto served = made_up::serve(argc > 1 ? load_export(argv[1]).at(0) : made_up::profile_of());
  fmt::print("{:<12}{:>10}{:>10}{:>10}{:>10}\n", "question", "prepare", "choose", "plan", "JSON");
  time_question("plain", served, {.bytes = 15'000'000});
  time_question("gpu passes", served, {.bytes = 15'000'000, .memory = Memory::any, .gpu_passes = 2});
  time_question("pieces", served, {.bytes = 256'000, .pieces = 1000});
  time_question("rows", served, {.bytes = 4 * MiB, .rows = 1024, .pitch = 16 * KiB});
  const std::string text = write_export({&served->profile, 1});
  fmt::print("A profile of {} series is {}: written in {}, read in {}.\n", served->profile.series.size(),
             format_size(text.size()),
             time_of(1,
                     [&](int) {
                       return write_export({&served->profile, 1}).size();
                     }),
             time_of(1, [&](int) { return read_export(text).size(); }));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench_planner: %s\n", error.what());
  return 1;
}
