// What the driver does around a copy: whether it overlaps, and whether it moves data unasked.
#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "service/health/checks.hpp"

namespace copyplan {
namespace {

// Copies either take turns with a kernel or run beside it, so the measured shares lie near 0 or 1.
constexpr double overlapping_share = 0.5;

bool is_plain_overlap(const Overlap& overlap) {
  return overlap.partner == Partner::kernel && overlap.strategy == pinned_copy && !overlap.profiling;
}

// The least share that a plain pinned copy hid, in either direction.
std::optional<double> plain_share(const Readings& readings) {
  std::optional<double> least;
  for (const Overlap& overlap : readings.overlaps) {
    if (is_plain_overlap(overlap)) least = std::min(least.value_or(1), overlap.hidden_share());
  }
  return least;
}

std::string spell_overlap(const Overlap& overlap) {
  return fmt::format("{} {}{}: {} and a kernel of {} took {} together", name_of(overlap.strategy),
                     name_of(overlap.direction), overlap.profiling ? " on a profiling queue" : "",
                     format_time(overlap.copy_alone), format_time(overlap.partner_alone),
                     format_time(overlap.together));
}

bool once_overlapped(const CheckedDevice& subject) {
  constexpr double clearly = 0.8;
  return std::ranges::any_of(subject.record->history, [](const HistoryEntry& entry) {
    return !entry.imported && plain_share(entry.readings).value_or(0) >= clearly;
  });
}

Finding without_overlap(const CheckedDevice& subject, double share) {
  constexpr double hardly = 0.2;
  Finding finding{Check::overlap, Grade::warn,
                  fmt::format("pinned copies and kernels take turns: {:.0f}% is hidden", 100 * share)};
  if (subject.device().kind == DeviceKind::cpu) {
    finding.fix = "Expect no gain from a second queue: on a CPU, copies and kernels share the cores.";
    return finding;
  }
  finding.fix =
      "Unset CUDA_LAUNCH_BLOCKING and CUDA_DEVICE_MAX_CONNECTIONS, detach any profiler, and check that the "
      "device or its partition has a copy engine.";
  if (share < hardly && subject.device().kind == DeviceKind::gpu && once_overlapped(subject)) {
    finding.grade = Grade::fail;
    finding.summary += ", though they overlapped in an earlier probe";
  }
  return finding;
}

// Less than half a copy cannot be the buffer crossing the link, and less than a quarter of the kernel's own
// time is within the noise of the subtraction that gave it.
bool could_be_a_transfer(Seconds extra, const BufferLife& life) {
  return extra >= life.one_copy / 2 && extra >= life.kernel / 4;
}

// Allocating varies too, so a step counts only if it takes half as long again as the plain buffer's.
Seconds beyond_plain(Seconds time, Seconds plain) { return time > plain * 1.5 ? time - plain : Seconds{}; }

// When a buffer costs a transfer's time, or empty. The plain buffer's own costs are those of allocation.
std::string when_data_moves(const BufferLife& life, const BufferLife& plain) {
  std::string when;
  const auto add = [&](Seconds extra, std::string_view phase) {
    if (could_be_a_transfer(extra, life)) when += fmt::format("{}{}", when.empty() ? "" : ", ", phase);
  };
  add(beyond_plain(life.create, plain.create), "create");
  if (could_be_a_transfer(life.later_launch, life)) {
    add(life.later_launch, "every launch");
  } else {
    add(beyond_plain(life.first_launch, plain.first_launch), "launch 1");
  }
  add(beyond_plain(life.release, plain.release), "release");
  return when;
}

std::string spell_extra(Seconds time) { return time > Seconds{} ? format_time(time) : "0"; }

}  // namespace

Finding check_overlap(const CheckedDevice& subject) {
  const Readings* readings = subject.readings();
  const auto share = readings ? plain_share(*readings) : std::nullopt;
  if (!share) return {Check::overlap, Grade::unknown, "no pinned copy was measured beside a kernel"};

  Finding finding{Check::overlap, Grade::pass,
                  fmt::format("pinned copies run beside kernels: {:.0f}% is hidden", 100 * *share)};
  const bool overlaps = *share >= overlapping_share;
  if (!overlaps) finding = without_overlap(subject, *share);

  bool profiling_serialises = false;
  bool rectangles_serialise = false;
  for (const Overlap& overlap : readings->overlaps) {
    if (overlap.partner != Partner::kernel || overlap.strategy.allocation != Allocation::pinned) continue;
    const bool exception = overlaps && overlap.hidden_share() < overlapping_share;
    if (exception || is_plain_overlap(overlap)) finding.evidence.push_back(spell_overlap(overlap));
    profiling_serialises |= exception && overlap.profiling && overlap.strategy == pinned_copy;
    rectangles_serialise |= exception && !overlap.profiling;
  }
  if (profiling_serialises) {
    finding.summary += "; not so on a profiling queue";
    finding.fix = "Create the copy queue without CL_QUEUE_PROFILING_ENABLE.";
  }
  if (rectangles_serialise) {
    finding.summary += "; not so for rectangles";
    finding.fix +=
        fmt::format("{}Pack rectangles into one contiguous copy.", profiling_serialises ? " " : "");
  }
  if (profiling_serialises || rectangles_serialise) finding.grade = Grade::warn;
  return finding;
}

Finding check_implicit_transfers(const CheckedDevice& subject) {
  const Profile* profile = subject.profile();
  if (!profile || profile->buffer_lives.empty()) {
    return {Check::implicit_transfers, Grade::unknown, "no buffer's life was measured",
            "Run: copyplan probe --device " + label_of(subject.device())};
  }
  const auto& lives = profile->buffer_lives;
  const auto found = std::ranges::find(lives, "CL_MEM_READ_WRITE", &BufferLife::flags);
  const BufferLife plain = found == lives.end() ? BufferLife{} : *found;

  Finding finding{Check::implicit_transfers, Grade::pass,
                  "no way to create a buffer costs a transfer of its own"};
  finding.evidence = {
      fmt::format("Time beyond the kernel's own {}, for a buffer of {}. One copy of it takes {}.",
                  format_time(lives.front().kernel), format_size(lives.front().bytes),
                  format_time(lives.front().one_copy))};
  finding.table = {{"Flags", "Create", "Launch 1", "Launch 2", "Release", "A transfer at"}};
  std::string quiet_flags;
  for (const BufferLife& life : lives) {
    const std::string when = when_data_moves(life, plain);
    finding.table.push_back({life.flags, spell_extra(life.create), spell_extra(life.first_launch),
                             spell_extra(life.later_launch), spell_extra(life.release),
                             when.empty() ? "-" : when});
    if (when.empty()) quiet_flags += (quiet_flags.empty() ? "" : " or ") + life.flags;
  }
  const auto moving =
      std::ranges::count_if(lives, [&](auto& life) { return !when_data_moves(life, plain).empty(); });
  if (moving == 0) return finding;

  finding.grade = quiet_flags.empty() ? Grade::fail : Grade::warn;
  finding.summary = fmt::format("{} of {} ways to create a buffer cost a transfer that no call asks for",
                                moving, lives.size());
  finding.fix =
      quiet_flags.empty()
          ? "No flags avoid it. Check that device memory is not oversubscribed, or try another driver."
          : fmt::format("Create kernels' buffers with {}, and move data with explicit reads and writes.",
                        quiet_flags);
  return finding;
}

}  // namespace copyplan
