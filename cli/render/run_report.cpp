#include "cli/render/run_report.hpp"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "cli/render/output.hpp"

namespace copyplan::cli {
namespace {

using intercept::Reason;
using intercept::Rerouted;

std::string_view why_left_alone(Reason reason) {
  switch (reason) {
    case Reason::too_small:
      return "too small to gain";
    case Reason::pinned:
      return "the memory is pinned already";
    case Reason::managed_or_device:
      return "neither side is pageable host memory";
    case Reason::under_capture:
      return "a graph was being captured";
    case Reason::busy_stream:
      return "it would have had to wait for earlier work";
    case Reason::plain_is_faster:
      return "the program's own call is as fast here";
    case Reason::not_yet_repaid:
      return "too little had been copied to repay the set-up";
    case Reason::limits:
      return "too few threads or too little pinned memory";
    case Reason::our_failure:
      return "copyplan failed, so the program's call was made";
    case Reason::unknown_form:
      return "a form of copy that is not rerouted";
    case Reason::other_context:
      return "the memory or stream is another context's";
    case Reason::invalid:
      return "the arguments looked invalid";
    case Reason::comparing:
      return "timed as it was, to check the gain";
    case Reason::non_blocking:
      return "the call does not wait for its copy";
    case Reason::awaiting_daemon:
      return "the daemon had yet to give the admin's limits";
    case Reason::unseen_work:
      return "other work could not have been kept out of it";
  }
  return {};
}

Seconds seconds_in(const intercept::Counter& nanoseconds) {
  return std::chrono::nanoseconds{nanoseconds.load()};
}

// Of the copies whose plain time is known, if there are any.
std::optional<Seconds> saved_by(const Rerouted& rerouted) {
  if (rerouted.compared.calls == 0) return std::nullopt;
  return seconds_in(rerouted.plain_nanoseconds) - seconds_in(rerouted.compared_nanoseconds);
}

std::string copies_text(std::uint64_t calls) {
  return fmt::format("{} {}", format_count(calls), calls == 1 ? "copy" : "copies");
}

std::string saving_text(Seconds saved) {
  return fmt::format("{} about {}", saved < Seconds{} ? "lost" : "saved",
                     format_time(std::chrono::abs(saved)));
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

std::string report_headline(const intercept::Counters& counters) {
  if (counters.processes == 0) return "no process was entered, so nothing was rerouted";
  const std::uint64_t calls = counters.uploads.all.calls + counters.downloads.all.calls;
  if (calls == 0)
    return reasons_in(counters).empty() ? "no copy to or from a GPU was seen" : "nothing was rerouted";
  std::string rerouted =
      fmt::format("rerouted {} in {}", format_size(counters.uploads.all.bytes + counters.downloads.all.bytes),
                  copies_text(calls));
  const auto up = saved_by(counters.uploads);
  const auto down = saved_by(counters.downloads);
  if (!up && !down) return rerouted;
  return fmt::format("{}, and {}", rerouted, saving_text(up.value_or(Seconds{}) + down.value_or(Seconds{})));
}

std::string report_line(std::string_view label, const intercept::Tally& tally, std::string_view remark) {
  return fmt::format("  {:<10} {:>9}  {:>14}  {}\n", label, format_size(tally.bytes),
                     copies_text(tally.calls), remark);
}

std::string rerouted_line(std::string_view label, const Rerouted& rerouted) {
  if (rerouted.all.calls == 0) return {};
  const auto saved = saved_by(rerouted);
  std::string remark = saved ? saving_text(*saved) : "the plain call was not timed";
  if (saved && rerouted.compared.bytes < rerouted.all.bytes)
    remark += fmt::format(" on {} of it", format_size(rerouted.compared.bytes));
  if (rerouted.nanoseconds > 0)
    remark = fmt::format("{}; {}", format_rate(rerouted.all.bytes, seconds_in(rerouted.nanoseconds)), remark);
  return report_line(label, rerouted.all, remark);
}

Json tally_json(const intercept::Tally& tally) {
  return {{"calls", tally.calls.load()}, {"bytes", tally.bytes.load()}};
}

Json rerouted_json(const Rerouted& rerouted) {
  Json json = tally_json(rerouted.all);
  json["seconds"] = seconds_in(rerouted.nanoseconds).count();
  json["compared_bytes"] = rerouted.compared.bytes.load();
  const auto saved = saved_by(rerouted);
  json["saved_seconds"] = saved ? Json(saved->count()) : Json(nullptr);
  return json;
}

}  // namespace

std::string run_report_text(const intercept::Counters& counters, Seconds wall) {
  std::string text = fmt::format("copyplan run: {}.\n", report_headline(counters));
  text += rerouted_line("Up", counters.uploads) + rerouted_line("Down", counters.downloads);
  std::string_view label = "Left alone";
  for (const Reason reason : reasons_in(counters))
    text += report_line(std::exchange(label, ""), counters.left(reason), why_left_alone(reason));
  for (const std::string& message : failures_in(counters)) text += wrapped("  Failed     ", message);
  if (counters.processes == 0) return text;
  text += fmt::format("  Ran {}, and entered {}.", format_time(wall), counted(counters.processes, "program"));
  if (counters.most_pinned > 0)
    text += fmt::format(" Pinned at most {} for a device.", format_size(counters.most_pinned));
  return text + '\n';
}

std::string run_report_json(const intercept::Counters& counters, Seconds wall) {
  Json left_alone = Json::object();
  for (const Reason reason : reasons_in(counters))
    left_alone[intercept::reason_names[static_cast<std::size_t>(reason)]] = tally_json(counters.left(reason));
  const Json report{
      {"wall_seconds", wall.count()},
      {"programs", counters.processes.load()},
      {"most_pinned_bytes", counters.most_pinned.load()},
      {"rerouted", {{"h2d", rerouted_json(counters.uploads)}, {"d2h", rerouted_json(counters.downloads)}}},
      {"left_alone", left_alone},
      {"failures", failures_in(counters)},
  };
  return dump_json(report) + '\n';
}

}  // namespace copyplan::cli
