#include "formats/verification_json.hpp"

#include "formats/model_members.hpp"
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

void members(MemberWriter& out, const Distribution& distribution) {
  out.member("count", distribution.count);
  out.member("mean", distribution.mean);
  out.member("median", distribution.median);
  out.member("p95", distribution.p95);
  out.member("max", distribution.max);
}

void members(MemberWriter& out, const RuleScore& rule) {
  out.member("id", rule.id);
  out.member("description", rule.description);
  out.member("regret", rule.regret);
}

void members(MemberWriter& out, const Scores& scores) {
  out.member("regret", scores.regret);
  out.member("error", scores.error);
  out.member("interval_held", scores.interval_held);
  out.member("rules", scores.rules);
}

void members(MemberWriter& out, const Disagreement& disagreement) {
  out.member("request", disagreement.request);
  out.member("first", disagreement.first);
  out.member("second", disagreement.second);
  out.member("extra_cost", disagreement.extra_cost);
}

void members(MemberWriter& out, const VerificationSummary& summary) {
  out.member("schema", plan_schema);
  out.member("profile_holds", summary.profile_holds);
  out.member("verdict", summary.verdict);
  members(out, summary.all);
  out.member("contiguous", summary.contiguous);
  out.member("worst", summary.worst);
}

void members(MemberWriter& out, const Agreement& agreement) {
  out.member("cases", agreement.cases);
  out.member("same", agreement.same);
  out.member("close", agreement.close);
  out.member("share", agreement.share());
  out.member("disagreements", agreement.disagreements);
}

Json verification_to_json(const Verification& verification) { return json_of(verification); }
Verification verification_from_json(const Json& json) { return read_as<Verification>(json); }

Json summary_to_json(const Verification& verification, const VerificationSummary& summary) {
  Json json = json_of(summary);
  json.update(json_of(verification));
  return json;
}

Json agreement_to_json(const Agreement& agreement) { return json_of(agreement); }

}  // namespace copyplan
