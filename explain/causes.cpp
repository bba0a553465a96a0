#include "explain/causes.hpp"

#include <cmath>

#include <fmt/core.h>

#include "base/text.hpp"
#include "planner/cost/usual_cost.hpp"
#include "planner/plan_notes.hpp"

namespace copyplan {
namespace {

// From PCIe 5 x16 down to PCIe 1 x4.
constexpr double widest_link_range = 64;

std::string time_and_rate(const PlanRequest& request, Seconds time) {
  return fmt::format("{} ({})", format_time(time), format_rate(bytes_moved(request), time));
}

std::uint64_t to_two_digits(double count) {
  count = std::min(count, static_cast<double>(max_bytes));
  const double step = std::pow(10, std::max(0.0, std::floor(std::log10(count)) - 1));
  return static_cast<std::uint64_t>(std::round(count / step) * step);
}

// Of one use of a buffer in that memory.
std::optional<Seconds> time_from(const Profile& profile, PlanRequest request, Memory memory,
                                 Allocation allocation) {
  const Transfer transfer = usual_strategy(request).transfer;
  request.memory = memory;
  request.reuse = 1;
  const auto candidate = cost_as(profile, request, {allocation, transfer});
  return candidate ? std::optional{candidate->timing.seconds} : std::nullopt;
}

// Of the smallest transfer.
std::optional<Seconds> call_time(const Profile& profile, const PlanRequest& request) {
  const auto call =
      usual_cost(profile, {.bytes = 1,
                           .direction = request.direction,
                           .memory = request.memory == Memory::pinned ? Memory::pinned : Memory::pageable});
  return call ? std::optional{call->transfer} : std::nullopt;
}

void add_integrated_causes(std::vector<Cause>& causes, const Profile& profile, const Diagnosis& diagnosis) {
  if (profile.device.kind != DeviceKind::integrated) return;
  causes.push_back(
      {.id = "power_mode",
       .summary = "The power mode holds the clocks down",
       .evidence = "This GPU is integrated: its power mode sets the clocks of both the GPU and the memory.",
       .remedy = "Time it again in the highest power mode (on a Jetson: nvpmodel and jetson_clocks)."});
  if (diagnosis.plan.request.gpu_passes) return;
  causes.push_back(
      {.id = "needless_copy",
       .summary = "The copy is not needed at all",
       .evidence = "This GPU shares the host's memory.",
       .remedy =
           "Let the kernel use mapped or managed memory: `copyplan plan` with --gpu-passes 1 --memory any."});
}

}  // namespace

std::vector<Cause> measured_causes(const Profile& profile, const Diagnosis& diagnosis) {
  const PlanRequest& request = diagnosis.plan.request;
  const bool pinned = request.memory == Memory::pinned;
  std::vector<Cause> causes;
  const auto add = [&](std::optional<Seconds> predicted, std::string_view situation, Cause cause) {
    if (!predicted) return;
    cause.predicted = predicted;
    cause.evidence =
        fmt::format("{} it takes {} here; yours took {}.", situation, time_and_rate(request, *predicted),
                    time_and_rate(request, diagnosis.observed));
    causes.push_back(std::move(cause));
  };
  if (pinned) {
    add(time_from(profile, request, Memory::pageable, Allocation::pageable), "From pageable memory",
        {.id = "not_pinned",
         .summary = "The memory is pageable, not pinned",
         .remedy = "Check the pointer that the copy really gets: the pinned buffer may have been dropped, "
                   "replaced or copied."});
  }
  if (request.memory != Memory::fresh && request.memory != Memory::file) {
    add(time_from(profile, request, Memory::fresh, Allocation::pageable),
        "With pages that were never touched",
        {.id = "page_faults",
         .summary =
             pinned ? "Page faults: the buffer is new, and not pinned" : "Page faults: the buffer is new",
         .remedy = "Reuse the buffer, or stage the copy with the copyplan library, which takes the faults on "
                   "several threads."});
  }
  if (!pinned && request.memory != Memory::file && request.direction == Direction::h2d) {
    add(time_from(profile, request, Memory::file, Allocation::pageable),
        "From a newly mapped file in the page cache",
        {.id = "mapped_file",
         .summary = "The source is a mapped file",
         .remedy =
             "Stage the copy with the copyplan library; a file that is not cached is as slow as its disk."});
  }
  if (pinned || request.memory == Memory::any) {
    add(time_from(profile, request, Memory::any, Allocation::pinned),
        "With pinned memory allocated and freed each time",
        {.id = "pinned_each_time",
         .summary = "Pinned memory is allocated for every copy",
         .remedy = "Allocate it once and reuse it, or use ordinary memory."});
  }
  if (std::string remedy = numa_note(profile); !remedy.empty()) {
    add(diagnosis.expected.timing.seconds * (profile.readings.far_upload / profile.readings.upload),
        fmt::format("At the penalty measured for NUMA node {}", profile.readings.far_node),
        {.id = "far_numa_node", .summary = "The memory is on a far NUMA node", .remedy = std::move(remedy)});
  }
  return causes;
}

std::vector<Cause> unmeasured_causes(const Profile& profile, const Diagnosis& diagnosis) {
  const PlanRequest& request = diagnosis.plan.request;
  const Seconds expected = diagnosis.expected.timing.seconds;
  const Seconds excess = diagnosis.observed - expected;
  const auto call = call_time(profile, request);
  std::vector<Cause> causes;
  causes.push_back({.id = "contention",
                    .summary = "Other work shares the link, the copy engine or the CPU",
                    .evidence = fmt::format("It took {} as long as in the probe.",
                                            format_ratio(diagnosis.observed / expected)),
                    .remedy = fmt::format("Call {} before starting the timer, and time it on an idle host.",
                                          traits(profile.device.api).finish_call)});
  // A slower link hardly shows in a copy that is mostly overhead, be it of one call or of many.
  const Readings& readings = profile.readings;
  const Seconds on_link = readings.upload * (static_cast<double>(bytes_moved(request)) /
                                             static_cast<double>(std::max<Bytes>(readings.bytes, 1)));
  if (profile.device.kind == DeviceKind::gpu && call && expected > 4 * *call &&
      excess <= on_link * widest_link_range) {
    causes.push_back({.id = "degraded_link",
                      .summary = "The link runs below its speed",
                      .evidence = fmt::format(
                          "The probe reached {}; yours ran at {}.",
                          format_rate(readings.bytes, request.direction == Direction::d2h ? readings.download
                                                                                          : readings.upload),
                          format_rate(bytes_moved(request), diagnosis.observed)),
                      .remedy = "Run `copyplan doctor`, which reads the link under load."});
  }
  if (call && !request.rows && !request.pieces && excess > 2 * *call) {
    const std::uint64_t calls = to_two_digits(excess / *call);
    if (calls <= request.bytes) {
      causes.push_back(
          {.id = "many_small_copies",
           .summary = "It is many small copies, not one",
           .evidence =
               fmt::format("A copy that is waited for costs at least {}; about {} of them would explain it.",
                           format_time(*call), format_count(calls)),
           .remedy = "Describe it with --pieces or --rows, and move all of it in one transfer."});
    }
  }
  add_integrated_causes(causes, profile, diagnosis);
  return causes;
}

std::vector<Cause> causes_outside_the_copy(const Profile& profile, const Diagnosis& diagnosis) {
  const ApiTraits& api = traits(profile.device.api);
  const Seconds expected = diagnosis.expected.timing.seconds;
  std::vector<Cause> causes;
  causes.push_back({.id = "queued_work",
                    .summary = "The copy waited for kernels queued before it",
                    .evidence = fmt::format(
                        "Launches return at once, so their time lands on the next call that blocks. The copy "
                        "explains {}, and leaves {} unexplained.",
                        format_time(expected), format_time(diagnosis.observed - expected)),
                    .remedy = fmt::format(
                        "Finish the {} ({}) before starting the timer, and time the kernels on their own.",
                        api.stream_word, api.finish_call)});
  causes.push_back({.id = "first_use",
                    .summary = "A first run also compiles kernels and sets up the context",
                    .evidence = "That is paid once per process, by whichever call first waits.",
                    .remedy = "Run it once untimed, and time the second run."});
  add_integrated_causes(causes, profile, diagnosis);
  return causes;
}

std::vector<Cause> too_fast_causes(const Diagnosis& diagnosis, Seconds fastest) {
  const PlanRequest& request = diagnosis.plan.request;
  const std::string evidence =
      fmt::format("Yours would be {}; the fastest measured way takes {}.",
                  format_rate(bytes_moved(request), diagnosis.observed), time_and_rate(request, fastest));
  return {{.id = "only_enqueued",
           .summary = "Only the enqueue was timed",
           .evidence = evidence,
           .remedy = fmt::format("Call {} before stopping the timer.",
                                 traits(diagnosis.plan.device.api).finish_call)},
          {.id = "nothing_moved",
           .summary = "Fewer bytes moved than the size says",
           .evidence = "A map, or a copy that failed, may move nothing until a kernel needs the data.",
           .remedy = "Check the call's status, its size in bytes, and the data at the far end."}};
}

}  // namespace copyplan
