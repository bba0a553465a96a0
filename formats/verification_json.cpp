#include "formats/verification_json.hpp"

#include "formats/parts.hpp"
#include "formats/plan_json.hpp"

namespace copyplan {

template <class Io>
void members(Io& io, Subject<Io, Trial> trial) {
  members(io, trial.choice);
  io.member("predicted", trial.predicted);
  io.member("measured", trial.measured);
}

template <class Io>
void members(Io& io, Subject<Io, VerifiedCase> verified) {
  io.member("request", verified.request);
  if (!verified.trials.empty()) {
    io.derived("advised", verified.trials.front().choice.strategy);
    io.derived("best", best_trial(verified).choice.strategy);
    io.derived("regret", regret_of(verified));
    io.derived("error", error_of(verified));
  }
  io.member("trials", verified.trials, {.most = 256});
}

template <class Io>
void members(Io& io, Subject<Io, Verification> verification) {
  constexpr int most_cases = 100'000;
  io.member("device", verification.device);
  io.member("seed", verification.seed, {.any_64_bits = true});
  io.member("cases", verification.cases, {.most = most_cases});
  io.member("failures", verification.failures, {.most = most_cases});
}

void members(JsonWriter& out, const Distribution& distribution) {
  out.member("count", std::uint64_t{distribution.count});
  out.member("mean", distribution.mean);
  out.member("median", distribution.median);
  out.member("p95", distribution.p95);
  out.member("max", distribution.max);
}

void members(JsonWriter& out, const RuleScore& rule) {
  out.member("id", rule.id);
  out.member("description", rule.description);
  out.member("regret", rule.regret);
}

void members(JsonWriter& out, const Scores& scores) {
  out.member("regret", scores.regret);
  out.member("error", scores.error);
  out.member("interval_held", scores.interval_held);
  out.member("rules", scores.rules);
}

void members(JsonWriter& out, const Disagreement& disagreement) {
  out.member("request", disagreement.request);
  out.member("first", disagreement.first);
  out.member("second", disagreement.second);
  out.member("extra_cost", disagreement.extra_cost);
}

Json verification_to_json(const Verification& verification) { return record_to_json(verification); }
Verification verification_from_json(const Json& json) { return read_record<Verification>(Field{json}); }

Json summary_to_json(const Verification& verification, const VerificationSummary& summary) {
  return members_to_json([&](JsonWriter& out) {
    out.member("schema", plan_schema);
    out.member("profile_holds", summary.profile_holds);
    out.member("verdict", summary.verdict);
    members(out, summary.all);
    out.member("contiguous", summary.contiguous);
    out.member("worst", summary.worst);
    members(out, verification);
  });
}

Json agreement_to_json(const Agreement& agreement) {
  return members_to_json([&](JsonWriter& out) {
    out.member("cases", std::uint64_t{agreement.cases});
    out.member("same", std::uint64_t{agreement.same});
    out.member("close", std::uint64_t{agreement.close});
    out.member("share", agreement.share());
    out.member("disagreements", agreement.disagreements);
  });
}

}  // namespace copyplan
