#include "formats/plan_json.hpp"

#include "formats/model_members.hpp"

namespace copyplan {
namespace {

struct RangeOfRequest {
  const Range& range;
  const PlanRequest& request;
};

void members(MemberWriter& out, const RangeOfRequest& given) {
  const auto& [range, request] = given;
  out.member("from_bytes", range.from_bytes);
  out.member("to_bytes", range.to_bytes);
  out.member("strategy", range.strategy);
  const std::uint64_t count = request.rows.value_or(request.pieces.value_or(0));
  if (count == 0) return;
  out.member("from_piece_bytes", (range.from_bytes + count - 1) / count);
  out.member("to_piece_bytes", range.to_bytes ? std::optional{*range.to_bytes / count} : std::nullopt);
}

struct DeviceSummary {
  const Device& device;
};

void members(MemberWriter& out, const DeviceSummary& summary) {
  out.member("id", summary.device.id);
  out.member("label", label_of(summary.device));
  out.member("api", summary.device.api);
  out.member("kind", summary.device.kind);
  out.member("name", summary.device.name);
}

void write_subject_members(MemberWriter& out, const TransferPlan& plan) {
  out.member("schema", plan_schema);
  out.member("device", DeviceSummary{plan.device});
  out.member("request", plan.request);
  out.member("basis", plan.basis);
}

}  // namespace

void members(MemberWriter& out, const CostedChoice& candidate) {
  members(out, candidate.choice);
  members(out, candidate.timing);
  out.member("transfer_seconds", candidate.transfer);
  out.member("setup_seconds", candidate.setup);
  out.member("warmup_seconds", candidate.warmup);
  if (candidate.kernel > Seconds{}) out.member("kernel_seconds", candidate.kernel);
  if (candidate.cpu_read > Seconds{}) out.member("cpu_read_seconds", candidate.cpu_read);
  if (candidate.hidden > Seconds{}) out.member("hidden_seconds", candidate.hidden);
  out.member("pinned_bytes", candidate.pinned_bytes);
  if (candidate.extrapolated) out.member("extrapolated", true);
  if (candidate.ties_with_best) out.member("ties_with_best", true);
}

void members(MemberWriter& out, const RuledOut& ruled_out) {
  out.member("strategy", ruled_out.strategy);
  out.member("reason", ruled_out.reason);
}

void members(MemberWriter& out, const BreakEven& break_even) {
  out.member("reuse", break_even.reuse);
  members(out, break_even.candidate);
}

void members(MemberWriter& out, const OverlapAdvice& overlap) {
  out.member("hidden_seconds", overlap.hidden);
  out.member("total_seconds", overlap.total);
  out.member("streams", overlap.streams);
  out.member("chunks", overlap.chunks);
  if (!overlap.obstacle.empty()) out.member("obstacle", overlap.obstacle);
}

void members(MemberWriter& out, const TransferPlan& plan) {
  write_subject_members(out, plan);
  out.member("best", plan.best);
  out.member("alternatives", plan.alternatives);
  out.member("ruled_out", plan.ruled_out);
  out.member("range", RangeOfRequest{plan.range, plan.request});
  if (plan.break_even) out.member("break_even", plan.break_even);
  if (plan.warmup_repaid_after) out.member("warmup_repaid_after", plan.warmup_repaid_after);
  if (plan.overlap) out.member("overlap", plan.overlap);
  out.member("notes", plan.notes);
}

void members(MemberWriter& out, const Cause& cause) {
  out.member("id", cause.id);
  out.member("summary", cause.summary);
  out.member("evidence", cause.evidence);
  out.member("remedy", cause.remedy);
  if (cause.predicted) out.member("predicted_seconds", cause.predicted);
}

void members(MemberWriter& out, const Diagnosis& diagnosis) {
  write_subject_members(out, diagnosis.plan);
  out.member("verdict", diagnosis.verdict);
  out.member("summary", diagnosis.summary);
  out.member("observed_seconds", diagnosis.observed, {.digits = all_digits});
  out.member("expected_seconds", diagnosis.expected.timing.seconds);
  out.member("expected", diagnosis.expected);
  out.member("best", diagnosis.plan.best);
  out.member("causes", diagnosis.causes);
  out.member("next_step", diagnosis.next_step);
  out.member("most_saved_seconds", diagnosis.most_saved);
  out.member("notes", diagnosis.notes);
}

Json plan_to_json(const TransferPlan& plan) { return json_of(plan); }
Json diagnosis_to_json(const Diagnosis& diagnosis) { return json_of(diagnosis); }

Json ranges_to_json(std::span<const Range> ranges, const PlanRequest& request) {
  Json list = Json::array();
  for (const Range& range : ranges) list.push_back(json_of(RangeOfRequest{range, request}));
  return {{"ranges", std::move(list)}};
}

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
  io.member("allocations", verification.allocations, {.most = most_cases});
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
