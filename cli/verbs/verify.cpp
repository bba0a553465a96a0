#include <algorithm>
#include <charconv>
#include <tuple>
#include <utility>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "cli/render/output.hpp"
#include "cli/source.hpp"
#include "cli/verb.hpp"
#include "formats/plan_json.hpp"
#include "formats/profile_json.hpp"
#include "planner/cost/ranking.hpp"
#include "planner/verify/verification.hpp"
#include "probes/prober.hpp"

namespace copyplan::cli {
namespace {

constexpr std::size_t most_listed = 5;

void print_scores(const VerificationSummary& summary) {
  Table table{{"", ">Contiguous copies", ">All requests"}};
  const auto add = [&](const char* label, auto figure) {
    const auto cell = [&](const Scores& scores) {
      return scores.cases == 0 ? "" : format_percent(figure(scores));
    };
    table.add({label, cell(summary.contiguous), cell(summary.all)});
  };
  table.add({"Cases", format_count(summary.contiguous.cases), format_count(summary.all.cases)});
  add("Regret, mean", [](const Scores& scores) { return scores.regret.mean; });
  add("Regret, 95th percentile", [](const Scores& scores) { return scores.regret.p95; });
  add("Prediction error, median", [](const Scores& scores) { return scores.error.median; });
  add("Prediction error, 95th percentile", [](const Scores& scores) { return scores.error.p95; });
  add("Within the stated interval", [](const Scores& scores) { return scores.interval_held; });
  print_line();
  table.print("  ");
}

void print_rules(const Scores& scores) {
  if (scores.cases == 0) return;
  Table table{{"Regret on contiguous copies", ">Cases", ">Mean", ">95th percentile"}};
  const auto add = [&table](const std::string& label, const Distribution& regret) {
    if (regret.count == 0) return;
    table.add({label, format_count(regret.count), format_percent(regret.mean), format_percent(regret.p95)});
  };
  add("copyplan's advice", scores.regret);
  for (const RuleScore& rule : scores.rules) add(rule.description, rule.regret);
  print_line();
  table.print("  ");
}

void print_allocations(const std::vector<VerifiedCase>& allocations) {
  if (allocations.empty()) return;
  Table table{{"A program's only pinned buffer, copied once", ">Predicted", ">Measured"}};
  for (const auto& [request, trials] : allocations) {
    table.add({format_size(request.bytes), format_time(trials.front().predicted.seconds),
               format_time(trials.front().measured.seconds)});
  }
  print_line();
  table.print("  ");
}

void print_worst(const Verification& verification, const VerificationSummary& summary) {
  bool has_heading = false;
  for (const std::size_t index : summary.worst) {
    const VerifiedCase& verified = verification.cases[index];
    if (regret_of(verified) <= 0) continue;
    if (!std::exchange(has_heading, true)) {
      print_heading("  The worst cases");
    }
    const auto cost = [&](const Timing& timing) {
      return format_time(Seconds{goal_time(timing, verified.request.goal)});
    };
    const Trial& advised = verified.trials.front();
    const Trial& best = best_trial(verified);
    print_line(fmt::format("  {:>7}  plan {}", format_percent(regret_of(verified)),
                           spell_request(verified.request)));
    print_wrapped("           ",
                  fmt::format("{} took {} (predicted: {}); {} took {}", name_of(advised.choice.strategy),
                              cost(advised.measured), cost(advised.predicted), name_of(best.choice.strategy),
                              cost(best.measured)));
  }
}

void print_failed_runs(const std::vector<std::string>& failures) {
  if (failures.empty()) return;
  print_heading(fmt::format("  {} could not be run", counted(failures.size(), "candidate")));
  for (const std::string& failure : std::span{failures}.first(std::min(failures.size(), most_listed))) {
    print_wrapped("    ", failure);
  }
  if (failures.size() > most_listed) print_line("    --json lists the rest.");
}

void print_verification(const Verification& verification, const VerificationSummary& summary) {
  print_line(fmt::format("{}, seed {}, run on {}", counted(verification.cases.size(), "random request"),
                         verification.seed, title_of(verification.device)));
  print_line();
  print_wrapped("  ", summary.verdict);
  print_line("  Regret is the advised strategy's time over the best one's, minus 1.");
  print_scores(summary);
  print_rules(summary.contiguous);
  print_allocations(verification.allocations);
  print_worst(verification, summary);
  print_failed_runs(verification.failures);
}

void print_agreement(const Agreement& agreement) {
  const auto& rest = agreement.disagreements;
  print_line(fmt::format("  The advice agrees for {} of the requests.", format_percent(agreement.share())));
  print_line();
  Table table{{"", ">"}};
  table.add({"The same strategy", format_count(agreement.same)});
  table.add({fmt::format("Another, within {} in cost", format_percent(agreement_tolerance)),
             format_count(agreement.close)});
  table.add({"Another, and costlier", format_count(rest.size())});
  table.print("  ");
  if (rest.empty()) return;
  print_heading("  The costliest differences, by the other profile's curves");
  for (const Disagreement& entry : std::span{rest}.first(std::min(rest.size(), most_listed))) {
    print_line(
        fmt::format("  {:>7}  plan {}", format_percent(entry.extra_cost), spell_request(entry.request)));
    print_line(fmt::format("           {} here, {} there", name_of(entry.first), name_of(entry.second)));
  }
}

constexpr int most_cases = 10'000;

std::uint64_t parse_seed(std::string_view text) {
  std::uint64_t seed = 0;
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, seed);
  // Beyond max_bytes, a reader of the JSON could get another seed back.
  if (error != std::errc{} || end != last || seed > max_bytes) {
    throw Exception{Failure::bad_input, in_quotes(text) + " is not a whole number from 0 to 2**53"};
  }
  return seed;
}

VerifySettings read_verify_settings(const Arguments& arguments) {
  VerifySettings settings;
  settings.seed = arguments.parsed("--seed", parse_seed).value_or(settings.seed);
  const auto cases = [](std::string_view text) { return parse_count_up_to(text, most_cases); };
  settings.cases = arguments.parsed("--cases", cases).value_or(settings.cases);
  return settings;
}

// Timings of other hardware would prove nothing about the profile.
void require_device_here(const Prober& prober, const Device& measured) {
  const std::vector<Device> here = prober.discover().devices;
  const auto found = std::ranges::find(here, measured.id, &Device::id);
  if (found == here.end()) {
    throw Exception{
        Failure::no_such_device,
        fmt::format("verify runs copies on the device that the profile measured, and {} with UUID {} is not "
                    "on this machine, or is hidden from this process",
                    title_of(measured), measured.uuid)};
  }
  if (const std::string change = describe_change(measured.fingerprint, found->fingerprint); !change.empty()) {
    print_notice("since the probe, " + change);
  }
  if (const Occupancy occupancy = prober.occupancy(*found); occupancy.processes.value_or(0) > 0) {
    print_notice(
        fmt::format("{} is in use, which may spoil the timings: {}", label_of(*found), occupancy.detail));
  }
}

int verify_on_device(Source& source, const ServedProfile& served, const VerifySettings& settings, bool json) {
  const Prober prober;
  require_device_here(prober, served.profile.device);
  const std::string task = "Verifying " + label_of(served.profile.device);
  const Verification verification = prober.verify(served, settings, [&](const Progress& step) {
    source.progress().show(task, step.fraction, step.activity);
  });
  source.progress().clear();

  const VerificationSummary summary = summarise(verification);
  if (json) {
    source.print_json(summary_to_json(verification, summary));
  } else {
    print_verification(verification, summary);
    source.print_provenance(served);
  }
  return summary.profile_holds ? 0 : static_cast<int>(Failure::failed);
}

// The same device if the file has it, else the one in its place, else any of its API.
const Profile& counterpart(const std::vector<Profile>& profiles, const Device& device,
                           const std::string& path) {
  const auto likeness = [&device](const Profile& other) {
    return std::tuple{other.device.api == device.api, other.device.id == device.id,
                      other.device.ordinal == device.ordinal};
  };
  const auto best = std::ranges::max_element(profiles, {}, likeness);
  if (best == profiles.end() || best->device.api != device.api) {
    throw Exception{Failure::no_such_device, fmt::format("{} holds no {} profile to compare with {}", path,
                                                         name_of(device.api), label_of(device))};
  }
  return *best;
}

void compare_profiles(const Source& source, const ServedProfile& served, const Profile& other,
                      const VerifySettings& settings, const Arguments& arguments) {
  const Agreement agreement =
      compare_advice(served, {.profile = other, .policy = served.policy}, settings.seed, settings.cases);
  const std::string path = arguments.text("--against");
  if (arguments.json()) {
    Json answer = agreement_to_json(agreement);
    answer["device"] = device_to_json(served.profile.device);
    answer["against"] = {{"path", path}, {"device", device_to_json(other.device)}};
    answer["seed"] = settings.seed;
    source.print_json(std::move(answer));
    return;
  }
  print_line(fmt::format("{}, seed {}, planned for {}", counted(agreement.cases, "random request"),
                         settings.seed, title_of(served.profile.device)));
  print_line(fmt::format("and for {} of {}, in {}", title_of(other.device),
                         format_timestamp(other.measured_at), path));
  print_line();
  print_agreement(agreement);
  source.print_provenance(served);
}

int run_verify(const Arguments& arguments) {
  const VerifySettings settings = read_verify_settings(arguments);
  const std::string against = arguments.text("--against");
  const std::vector<Profile> others = against.empty() ? std::vector<Profile>{} : load_export(against);
  Source source{arguments};
  const auto served = source.served_here(arguments.text("--device"));
  if (against.empty()) return verify_on_device(source, *served, settings, arguments.json());
  compare_profiles(source, *served, counterpart(others, served->profile.device, against), settings,
                   arguments);
  return 0;
}

}  // namespace

Verb verify_verb() {
  return {
      .name = "verify",
      .summary = "Check the advice against fresh measurements",
      .description =
          "Draws random requests that the probe did not measure, runs every candidate on the device, and "
          "reports how much the advice lost against the best, how far its predictions were off, and "
          "what fixed rules would have lost. The copies run as you, not in the daemon. The exit code is "
          "1 when the profile no longer describes the device.",
      .options = {device_option("The device, as for plan."),
                  {"--cases", "N", "How many requests to draw. By default 200."},
                  {"--seed", "N", "The same seed draws the same requests. By default 1."},
                  {"--against", "FILE",
                   "Run nothing: report how often this exported profile gives the same advice."}},
      .examples =
          {{"Can I trust the advice on this machine?", "copyplan verify"},
           {"Do two probes agree?",
            "copyplan export > before.json && copyplan probe && copyplan verify --against before.json"}},
      .run = run_verify,
  };
}

}  // namespace copyplan::cli
