#include "cli/rerouting/report.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>
#include <vector>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "cli/render/output.hpp"
#include "cli/rerouting/savings.hpp"
#include "formats/profile_json.hpp"

namespace copyplan::cli {
namespace {

using intercept::Reason;
using intercept::Rerouted;

constexpr auto why_left_alone = std::to_array<std::pair<Reason, std::string_view>>({
    {Reason::too_small, "too small to gain"},
    {Reason::pinned, "the memory is pinned already"},
    {Reason::managed_or_device, "neither side is pageable host memory"},
    {Reason::under_capture, "a graph was being captured"},
    {Reason::busy_stream, "it would have had to wait for earlier work"},
    {Reason::plain_is_faster, "the program's own call is as fast here"},
    {Reason::not_yet_repaid, "too little had been copied to repay the set-up"},
    {Reason::limits, "too few threads or too little pinned memory"},
    {Reason::our_failure, "copyplan failed, so the program's call was made"},
    {Reason::unknown_form, "a form of copy that is not rerouted"},
    {Reason::other_context, "the memory or stream is another context's"},
    {Reason::invalid, "the arguments looked invalid"},
    {Reason::comparing, "timed as it was, to check the gain"},
    {Reason::non_blocking, "the call does not wait for its copy"},
    {Reason::awaiting_daemon, "the daemon had yet to give the admin's limits"},
    {Reason::unseen_work, "other work could not have been kept out of it"},
});
static_assert(why_left_alone.size() == intercept::reason_names.size());

std::string copies_text(std::uint64_t calls) {
  return fmt::format("{} {}", format_count(calls), calls == 1 ? "copy" : "copies");
}

// `gain` and `loss` are the verbs for a positive and a negative time.
std::string range_text(const Saving& saving, std::string_view gain, std::string_view loss) {
  constexpr double close_enough = 0.2;
  const auto [least, likely, most, bytes] = saving;
  const auto text = [](Seconds time) { return format_time(std::chrono::abs(time)); };
  if (std::max(most - likely, likely - least) <= close_enough * std::chrono::abs(likely))
    return fmt::format("{} about {}", likely < Seconds{} ? loss : gain, text(likely));
  const Seconds negligible = (most - least) / 100;
  const auto between = [&](std::string_view verb, Seconds from, Seconds to) {
    return fmt::format("{} between {} and {}", verb, from < negligible ? "0" : text(from), text(to));
  };
  if (least > -negligible) return between(gain, least, most);
  if (most < negligible) return between(loss, -most, -least);
  return fmt::format("{} up to {} or {} up to {}", gain, text(most), loss, text(least));
}

std::string saving_text(const Saving& saving, Bytes all) {
  if (saving.bytes == 0) return "the plain call was not timed";
  const std::string covered = format_size(saving.bytes);
  return range_text(saving, "saved", "lost") +
         (covered == format_size(all) ? "" : fmt::format(" on {} of it", covered));
}

// The reasons that occurred, the most bytes first.
std::vector<Reason> reasons_in(const intercept::Counters& counters) {
  std::vector<std::pair<Bytes, Reason>> found;  // Processes that outlive the program may still be counting.
  for (std::size_t i = 0; i < counters.left_alone.size(); ++i) {
    const intercept::Tally& tally = counters.left_alone[i];
    if (tally.calls > 0) found.emplace_back(tally.bytes, static_cast<Reason>(i));
  }
  std::ranges::sort(found, std::greater{});
  std::vector<Reason> reasons;
  reasons.reserve(found.size());
  for (const auto& entry : found) reasons.push_back(entry.second);
  return reasons;
}

std::vector<std::string> failures_in(const intercept::Counters& counters) {
  std::vector<std::string> messages;
  for (const intercept::FailureText& failure : counters.failures) {
    if (failure.key != 0) messages.emplace_back(failure.view());
  }
  return messages;
}

std::string report_headline(const intercept::Counters& counters, const Saving& saving) {
  if (counters.processes == 0) return "no process was entered, so nothing was rerouted";
  const std::uint64_t calls = counters.uploads.all.calls + counters.downloads.all.calls;
  const bool pinned = counters.pinning.all.calls > 0;
  if (calls == 0 && !pinned)
    return reasons_in(counters).empty() ? "no copy to or from a GPU was seen" : "nothing was rerouted";
  const Bytes copied = counters.uploads.all.bytes + counters.downloads.all.bytes;
  std::string done;
  if (calls > 0) done = fmt::format("rerouted {} in {}", format_size(copied), copies_text(calls));
  if (pinned)
    done += fmt::format("{}helped to pin {}", calls > 0 ? ", " : "", format_size(counters.pinning.all.bytes));
  if (saving.bytes == 0) return done;
  return fmt::format("{}, and {}", done, saving_text(saving, copied + counters.pinning.all.bytes));
}

std::string report_line(std::string_view label, const intercept::Tally& tally, std::string_view remark,
                        bool are_copies = true) {
  return fmt::format("  {:<10} {:>9}  {:>14}  {}\n", label, format_size(tally.bytes),
                     are_copies ? copies_text(tally.calls) : counted(tally.calls, "call"), remark);
}

std::string rerouted_line(std::string_view label, const Rerouted& rerouted, const Saving& saving) {
  if (rerouted.all.calls == 0) return {};
  std::string remark = saving_text(saving, rerouted.all.bytes);
  if (rerouted.nanoseconds > 0)
    remark = fmt::format("{}; {}", format_rate(rerouted.all.bytes, seconds_in(rerouted.nanoseconds)), remark);
  return report_line(label, rerouted.all, remark);
}

// A thread is busy for all of a plain call, so the time that it saves is CPU time too.
Saving cpu_saving(const intercept::Counters& counters, const Saving& in_calls) {
  const Seconds helpers = seconds_in(counters.helper_cpu_nanoseconds);
  return Saving{-helpers, -helpers, -helpers} += in_calls;
}

std::string cpu_line(const intercept::Counters& counters, const Saving& in_calls) {
  if (counters.helper_cpu_nanoseconds == 0) return {};
  std::string text =
      fmt::format("Helper threads took {}.", format_time(seconds_in(counters.helper_cpu_nanoseconds)));
  if (in_calls.bytes > 0)
    text +=
        fmt::format(" In all, rerouting {}.", range_text(cpu_saving(counters, in_calls), "saved", "added"));
  return wrapped("  CPU time   ", text);
}

Json tally_json(const intercept::Tally& tally) {
  return {{"calls", tally.calls.load()}, {"bytes", tally.bytes.load()}};
}

Json with_saving(Json json, const Saving& saving, bool may_be_unknown = true) {
  const auto figure = [&](Seconds time) {
    return saving.bytes == 0 && may_be_unknown ? Json{} : Json(time.count());
  };
  json["saved_seconds"] = figure(saving.likely);
  json["least_saved_seconds"] = figure(saving.least);
  json["most_saved_seconds"] = figure(saving.most);
  return json;
}

Json rerouted_json(const Rerouted& rerouted, const Saving& saving) {
  Json json = tally_json(rerouted.all);
  json["seconds"] = seconds_in(rerouted.nanoseconds).count();
  json["compared_bytes"] = saving.bytes;
  return with_saving(std::move(json), saving);
}

}  // namespace

std::string run_report_text(const intercept::Counters& counters, Seconds wall) {
  const Savings savings = estimate_savings(counters);
  std::string text = fmt::format("copyplan run: {}.\n", report_headline(counters, savings.on_clock));
  text += rerouted_line("Up", counters.uploads, savings.uploads);
  text += rerouted_line("Down", counters.downloads, savings.downloads);
  if (const intercept::Prefaulted& pinning = counters.pinning; pinning.all.calls > 0) {
    text += report_line("Pinning", pinning.all,
                        fmt::format("took {}; {}", format_time(seconds_in(pinning.nanoseconds)),
                                    saving_text(savings.pinning, pinning.all.bytes)),
                        false);
  }
  std::string_view label = "Left alone";
  for (const Reason reason : reasons_in(counters)) {
    const auto* why = std::ranges::find_if(why_left_alone, [&](auto row) { return row.first == reason; });
    text += report_line(std::exchange(label, ""), counters.left(reason), why->second);
  }
  for (const std::string& message : failures_in(counters)) text += wrapped("  Failed     ", message);
  text += cpu_line(counters, savings.in_calls);
  if (counters.processes == 0) return text;
  text += fmt::format("  Ran {}, and entered {}.", format_time(wall), counted(counters.processes, "program"));
  if (counters.most_pinned > 0)
    text += fmt::format(" Pinned at most {} for a device.", format_size(counters.most_pinned));
  return text + '\n';
}

std::string run_report_json(const intercept::Counters& counters, Seconds wall) {
  const Savings savings = estimate_savings(counters);
  Json left_alone = Json::object();
  for (const Reason reason : reasons_in(counters))
    left_alone[intercept::reason_names[static_cast<std::size_t>(reason)]] = tally_json(counters.left(reason));
  Json pinning = tally_json(counters.pinning.all);
  pinning["seconds"] = seconds_in(counters.pinning.nanoseconds).count();
  const Json report{
      {"wall_seconds", wall.count()},
      {"programs", counters.processes.load()},
      {"most_pinned_bytes", counters.most_pinned.load()},
      {"rerouted",
       {{"h2d", rerouted_json(counters.uploads, savings.uploads)},
        {"d2h", rerouted_json(counters.downloads, savings.downloads)}}},
      {"pinning", with_saving(pinning, savings.pinning, false)},
      {"setup_seconds", seconds_in(counters.setup_nanoseconds).count()},
      {"helper_cpu_seconds", seconds_in(counters.helper_cpu_nanoseconds).count()},
      {"extra_cpu_seconds", (Seconds{} - cpu_saving(counters, savings.in_calls).likely).count()},
      {"left_alone", left_alone},
      {"failures", failures_in(counters)},
  };
  return dump_json(with_saving(report, savings.on_clock)) + '\n';
}

}  // namespace copyplan::cli
