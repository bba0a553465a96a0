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

}  // namespace copyplan
