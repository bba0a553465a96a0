#include "planner/explain/causes.hpp"

#include <cmath>

#include <fmt/core.h>

#include "base/text.hpp"
#include "planner/cost/usual_cost.hpp"
#include "planner/plan_notes.hpp"

namespace copyplan {
namespace {

// From PCIe 5 x16 down to PCIe 1 x4.
constexpr double widest_link_range = 64;

// In bytes a second. A busy network file system still delivers the first, and so does an interpreter that
// converts one element at a time.
constexpr double slowest_source = 1e6;
// What opening a file on such storage, or one interpreted call, may take whatever the size.
constexpr Seconds longest_latency{0.01};

// Mapped files hold a model's weights or a data set, whose copies are seldom smaller than this.
constexpr Bytes smallest_mapped = 16 * MiB;

// Pinning takes this share of the vendor's time where the pages are huge or present already, and up to this
// multiple of it on a host that is short of memory.
constexpr double quickest_pinning = 1.0 / 8;
constexpr double slowest_pinning = 4;

std::string time_and_rate(const PlanRequest& request, Seconds time) {
  return fmt::format("{} ({})", format_time(time), format_rate(bytes_moved(request), time));
}

std::uint64_t to_two_digits(double count) {
  count = std::min(count, static_cast<double>(max_bytes));
  const double step = std::pow(10, std::max(0.0, std::floor(std::log10(count)) - 1));
  return static_cast<std::uint64_t>(std::round(count / step) * step);
}

// The predicted time of one use of a buffer in that memory.
std::optional<Seconds> time_from(const Profile& profile, PlanRequest request, Memory memory,
                                 Allocation allocation) {
  const Transfer transfer = usual_strategy(request).transfer;
  request.memory = memory;
  request.reuse = 1;
  const auto candidate = cost_as(profile, request, {allocation, transfer});
  return candidate ? std::optional{candidate->timing.seconds} : std::nullopt;
}

// The time of a one-byte transfer, which is the overhead of a call.
std::optional<Seconds> call_time(const Profile& profile, const PlanRequest& request) {
  const auto call =
      usual_cost(profile, {.bytes = 1,
                           .direction = request.direction,
                           .memory = request.memory == Memory::pinned ? Memory::pinned : Memory::pageable});
  return call ? std::optional{call->transfer} : std::nullopt;
}

Seconds excess_of(const Diagnosis& diagnosis) {
  return diagnosis.observed - diagnosis.expected.timing.seconds;
}

// A buffer that is used again and again has its pages and its pinning, except on its first use.
bool may_be_first_use(const Diagnosis& diagnosis) {
  return diagnosis.known.first_call_only || diagnosis.plan.request.reuse == 1;
}

bool slow_source_explains(const Diagnosis& diagnosis) {
  const auto bytes = static_cast<double>(bytes_moved(diagnosis.plan.request));
  return excess_of(diagnosis) <= Seconds{bytes / slowest_source} + longest_latency;
}

// A slower link hardly shows in a copy that is mostly overhead, be it of one call or of many.
bool slow_link_explains(const Profile& profile, const Diagnosis& diagnosis) {
  const PlanRequest& request = diagnosis.plan.request;
  const auto call = call_time(profile, request);
  const Readings& readings = profile.readings;
  const Seconds on_link = readings.upload * (static_cast<double>(bytes_moved(request)) /
                                             static_cast<double>(std::max<Bytes>(readings.bytes, 1)));
  return profile.device.kind == DeviceKind::gpu && !diagnosis.known.first_call_only && call &&
         diagnosis.expected.timing.seconds > 4 * *call && excess_of(diagnosis) <= on_link * widest_link_range;
}

Cause queued_work(const Diagnosis& diagnosis) {
  const ApiTraits& api = traits(diagnosis.plan.device.api);
  return {.id = "queued_work",
          .summary = "The copy waited for kernels queued before it",
          .evidence = fmt::format(
              "Launches return at once, so their time lands on the next call that blocks. The copy "
              "explains {}, and leaves {} unexplained.",
              format_time(diagnosis.expected.timing.seconds), format_time(excess_of(diagnosis))),
          .remedy =
              fmt::format("Finish the {} ({}) before starting the timer, and time the kernels on their own.",
                          api.stream_word, api.finish_call)};
}

Cause first_use(const Diagnosis& diagnosis) {
  Cause cause{.id = "first_use",
              .summary = "A first run also compiles kernels and sets up the context",
              .evidence = "That is paid once per process, by whichever call first waits.",
              .remedy = "Run it once untimed, and time the second run."};
  if (!diagnosis.known.first_call_only) return cause;
  cause.evidence = "Only the first call is slow. " + cause.evidence;
  // A context takes a few seconds at most.
  cause.remedy =
      diagnosis.observed < Seconds{10}
          ? "Make one small copy at start-up, to pay for it there."
          : "So long a start means that the driver compiles kernels: install a build of the framework "
            "that has binaries for this GPU, and check that the driver's kernel cache can be written.";
  return cause;
}

// Frameworks also pin a buffer of their own to copy pageable memory through, but that is named only if its
// time fits well.
std::optional<Cause> pinning(const Profile& profile, const Diagnosis& diagnosis) {
  const PlanRequest& request = diagnosis.plan.request;
  const auto predicted = time_from(profile, request, Memory::any, Allocation::pinned);
  if (!diagnosis.known.first_call_only || !predicted) return {};
  const double share = diagnosis.observed / *predicted;
  const bool fits = std::max(share, 1 / share) <= fair_fit;
  const bool may_be_pinned = request.memory == Memory::pinned || request.memory == Memory::any;
  if (!fits && !(may_be_pinned && share >= quickest_pinning && share <= slowest_pinning)) return {};
  return Cause{
      .id = "pinning",
      .summary = "The first call also allocates the pinned memory",
      .evidence = fmt::format("With pinned memory allocated and freed it takes {} here; yours took {}.",
                              format_time(*predicted), format_time(diagnosis.observed)),
      .remedy =
          "Allocate the pinned buffer at start-up, and keep it. For a large one, `copyplan run` "
          "and copyplan.pinned_empty pin on several threads.",
      .predicted = fits ? predicted : std::nullopt};
}

Cause host_work(const Diagnosis& diagnosis) {
  return {
      .id = "host_work",
      .summary = "The timer includes work on the host: a conversion, a cast, or strided or unaligned data",
      .evidence = fmt::format("Frameworks do that inside the call that copies. Work at {} would explain it.",
                              format_rate(bytes_moved(diagnosis.plan.request), excess_of(diagnosis))),
      .remedy =
          "Make it one contiguous, aligned array of the device's dtype first (np.stack for a list, "
          ".contiguous() for a view), and time that step on its own."};
}

Cause file_not_cached(const Diagnosis& diagnosis) {
  const PlanRequest& request = diagnosis.plan.request;
  return {.id = "file_not_cached",
          .summary = request.memory == Memory::file
                         ? "The file is not in the page cache"
                         : "The source is a mapped file that is not in the page cache",
          .evidence =
              fmt::format("The copy then waits for the storage, page by page. Storage that gives {} would "
                          "explain it.",
                          format_rate(request.bytes, excess_of(diagnosis))),
          .remedy =
              "Read the file once from start to end (cat FILE >/dev/null), and time the copy again. If the "
              "reading is slow too, keep the file on faster storage."};
}

Cause slow_mapping() {
  return {.id = "slow_mapping",
          .summary = "The driver is slow to copy from a mapped file",
          .evidence =
              "Some drivers fault in or pin a mapping page by page, even if the file is cached. The copy "
              "then stays slow after the file has been read.",
          .remedy =
              "Copy the data out of the mapping first (.clone(), np.array), or read the file with "
              "copyplan.load."};
}

Cause contention(const Diagnosis& diagnosis) {
  return {.id = "contention",
          .summary = "Other work shares the link, the copy engine or the CPU",
          .evidence = fmt::format("It took {} as long as in the probe.",
                                  format_ratio(diagnosis.observed / diagnosis.expected.timing.seconds)),
          .remedy = diagnosis.known.synced
                        ? "Time it with no other process on the GPU, and on an idle host."
                        : fmt::format("Call {} before starting the timer, and time it on an idle host.",
                                      traits(diagnosis.plan.device.api).finish_call)};
}

Cause degraded_link(const Readings& readings, const Diagnosis& diagnosis) {
  const PlanRequest& request = diagnosis.plan.request;
  const Seconds probed = request.direction == Direction::d2h ? readings.download : readings.upload;
  return {
      .id = "degraded_link",
      .summary = "The link runs below its speed",
      .evidence = fmt::format("The probe reached {}; yours ran at {}.", format_rate(readings.bytes, probed),
                              format_rate(bytes_moved(request), diagnosis.observed)),
      .remedy = "Run `copyplan doctor`, which reads the link under load."};
}

void add_small_copies(std::vector<Cause>& causes, const Profile& profile, const Diagnosis& diagnosis) {
  const PlanRequest& request = diagnosis.plan.request;
  const auto call = call_time(profile, request);
  if (!call || request.rows || request.pieces || excess_of(diagnosis) <= 2 * *call) return;
  const std::uint64_t calls = to_two_digits(excess_of(diagnosis) / *call);
  if (calls > request.bytes) return;
  causes.push_back({.id = "many_small_copies",
                    .summary = "It is many small copies, not one",
                    .evidence = fmt::format(
                        "A copy that is waited for costs at least {}; about {} of them would explain it.",
                        format_time(*call), format_count(calls)),
                    .remedy = "Describe it with --pieces or --rows, and move all of it in one transfer."});
}

// A driver's stall has no bound, unlike the storage's.
void add_file_causes(std::vector<Cause>& causes, const Diagnosis& diagnosis) {
  if (slow_source_explains(diagnosis)) causes.push_back(file_not_cached(diagnosis));
  causes.push_back(slow_mapping());
}

// Frameworks map files without saying so.
void add_hidden_file(std::vector<Cause>& causes, const Diagnosis& diagnosis) {
  const PlanRequest& request = diagnosis.plan.request;
  if (request.memory == Memory::pageable && request.direction == Direction::h2d &&
      request.bytes >= smallest_mapped && may_be_first_use(diagnosis)) {
    add_file_causes(causes, diagnosis);
  }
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
  const bool every_call = !diagnosis.known.first_call_only;
  const bool untouched = may_be_first_use(diagnosis) && request.memory != Memory::warm;
  std::vector<Cause> causes;
  const auto add = [&](std::optional<Seconds> predicted, std::string_view situation, Cause cause) {
    if (!predicted) return;
    cause.predicted = predicted;
    cause.evidence =
        fmt::format("{} it takes {} here; yours took {}.", situation, time_and_rate(request, *predicted),
                    time_and_rate(request, diagnosis.observed));
    causes.push_back(std::move(cause));
  };
  if (pinned && every_call) {
    add(time_from(profile, request, Memory::pageable, Allocation::pageable), "From pageable memory",
        {.id = "not_pinned",
         .summary = "The memory is pageable, not pinned",
         .remedy = "Check the pointer that the copy really gets: the pinned buffer may have been dropped, "
                   "replaced or copied."});
  }
  if (untouched && request.memory != Memory::fresh && request.memory != Memory::file) {
    add(time_from(profile, request, Memory::fresh, Allocation::pageable),
        "With pages that were never touched",
        {.id = "page_faults",
         .summary =
             pinned ? "Page faults: the buffer is new, and not pinned" : "Page faults: the buffer is new",
         .remedy = "Reuse the buffer, or stage the copy with the copyplan library, which takes the faults on "
                   "several threads."});
  }
  if (untouched && !pinned && request.memory != Memory::file && request.direction == Direction::h2d) {
    add(time_from(profile, request, Memory::file, Allocation::pageable),
        "From a newly mapped file in the page cache",
        {.id = "mapped_file",
         .summary = "The source is a mapped file",
         .remedy =
             "Stage the copy with the copyplan library; a file that is not cached is as slow as its disk."});
  }
  if (every_call && request.reuse == 1 && (pinned || request.memory == Memory::any)) {
    add(time_from(profile, request, Memory::any, Allocation::pinned),
        "With pinned memory allocated and freed each time",
        {.id = "pinned_each_time",
         .summary = "Pinned memory is allocated for every copy",
         .remedy = "Allocate it once and reuse it, or use pageable memory."});
  }
  if (std::string remedy = numa_note(profile); every_call && !remedy.empty()) {
    add(diagnosis.expected.timing.seconds * (profile.readings.far_upload / profile.readings.upload),
        fmt::format("At the penalty measured for NUMA node {}", profile.readings.far_node),
        {.id = "far_numa_node", .summary = "The memory is on a far NUMA node", .remedy = std::move(remedy)});
  }
  return causes;
}

bool limited_by_link(const Profile& profile, const Diagnosis& diagnosis) {
  return diagnosis.plan.request.memory == Memory::pinned && slow_link_explains(profile, diagnosis);
}

bool limited_by_storage(const Diagnosis& diagnosis) {
  return diagnosis.plan.request.memory == Memory::file && slow_source_explains(diagnosis);
}

bool limited_by_pinning(const Profile& profile, const Diagnosis& diagnosis) {
  return pinning(profile, diagnosis).has_value();
}

std::vector<Cause> unmeasured_causes(const Profile& profile, const Diagnosis& diagnosis) {
  const bool link_leads = limited_by_link(profile, diagnosis);
  std::vector<Cause> causes;
  if (diagnosis.plan.request.memory == Memory::file) add_file_causes(causes, diagnosis);
  if (auto cause = pinning(profile, diagnosis)) causes.push_back(std::move(*cause));
  if (diagnosis.known.first_call_only) {
    causes.push_back(first_use(diagnosis));
    if (!diagnosis.known.synced) causes.push_back(queued_work(diagnosis));
    add_hidden_file(causes, diagnosis);
    return causes;
  }
  if (link_leads) causes.push_back(degraded_link(profile.readings, diagnosis));
  causes.push_back(contention(diagnosis));
  if (diagnosis.plan.request.memory != Memory::pinned) causes.push_back(host_work(diagnosis));
  if (!link_leads && slow_link_explains(profile, diagnosis))
    causes.push_back(degraded_link(profile.readings, diagnosis));
  add_small_copies(causes, profile, diagnosis);
  add_integrated_causes(causes, profile, diagnosis);
  return causes;
}

std::vector<Cause> causes_outside_the_copy(const Profile& profile, const Diagnosis& diagnosis) {
  const Circumstances& known = diagnosis.known;
  std::vector<Cause> causes;
  if (known.first_call_only) causes.push_back(first_use(diagnosis));
  if (!known.synced) causes.push_back(queued_work(diagnosis));
  if (!known.first_call_only) {
    if (slow_source_explains(diagnosis)) causes.push_back(host_work(diagnosis));
    if (may_be_first_use(diagnosis)) causes.push_back(first_use(diagnosis));
  }
  if (diagnosis.plan.request.memory == Memory::file) add_file_causes(causes, diagnosis);
  add_hidden_file(causes, diagnosis);
  if (known.first_call_only) return causes;
  if (known.synced) causes.push_back(contention(diagnosis));
  add_integrated_causes(causes, profile, diagnosis);
  return causes;
}

std::vector<Cause> too_fast_causes(const Diagnosis& diagnosis, Seconds fastest) {
  const PlanRequest& request = diagnosis.plan.request;
  const std::string evidence =
      fmt::format("Yours would be {}; the fastest measured way takes {}.",
                  format_rate(bytes_moved(request), diagnosis.observed), time_and_rate(request, fastest));
  std::vector<Cause> causes;
  if (!diagnosis.known.synced) {
    causes.push_back({.id = "only_enqueued",
                      .summary = "Only the enqueue was timed",
                      .evidence = evidence,
                      .remedy = fmt::format("Call {} before stopping the timer.",
                                            traits(diagnosis.plan.device.api).finish_call)});
  }
  causes.push_back(
      {.id = "nothing_moved",
       .summary = "Fewer bytes moved than the size says",
       .evidence = "A map, or a copy that failed, may move nothing until a kernel needs the data.",
       .remedy = "Check the call's status, its size in bytes, and the data at the far end."});
  return causes;
}

}  // namespace copyplan
