#include "formats/plan_json.hpp"

#include "formats/parts.hpp"

namespace copyplan {
namespace {

void write_range(JsonWriter& out, const Range& range, const PlanRequest& request) {
  out.object([&] {
    out.member("from_bytes", range.from_bytes);
    out.member("to_bytes", range.to_bytes);
    out.member("strategy", range.strategy);
    const std::uint64_t count = request.rows.value_or(request.pieces.value_or(0));
    if (count == 0) return;
    out.member("from_piece_bytes", (range.from_bytes + count - 1) / count);
    out.member("to_piece_bytes", range.to_bytes ? std::optional{*range.to_bytes / count} : std::nullopt);
  });
}

void write_subject_members(JsonWriter& out, const TransferPlan& plan) {
  out.member("schema", plan_schema);
  out.key("device").object([&] {
    out.member("id", plan.device.id);
    out.member("label", label_of(plan.device));
    out.member("api", plan.device.api);
    out.member("kind", plan.device.kind);
    out.member("name", plan.device.name);
  });
  out.member("request", plan.request);
  out.member("basis", plan.basis);
}

}  // namespace

void members(JsonWriter& out, const CostedChoice& candidate) {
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

void members(JsonWriter& out, const RuledOut& ruled_out) {
  out.member("strategy", ruled_out.strategy);
  out.member("reason", ruled_out.reason);
}

void members(JsonWriter& out, const BreakEven& break_even) {
  out.member("reuse", break_even.reuse);
  members(out, break_even.candidate);
}

void members(JsonWriter& out, const OverlapAdvice& overlap) {
  out.member("hidden_seconds", overlap.hidden);
  out.member("total_seconds", overlap.total);
  out.member("streams", overlap.streams);
  out.member("chunks", overlap.chunks);
  if (!overlap.obstacle.empty()) out.member("obstacle", overlap.obstacle);
}

void members(JsonWriter& out, const TransferPlan& plan) {
  write_subject_members(out, plan);
  out.member("best", plan.best);
  out.member("alternatives", plan.alternatives);
  out.member("ruled_out", plan.ruled_out);
  write_range(out.key("range"), plan.range, plan.request);
  if (plan.break_even) out.member("break_even", plan.break_even);
  if (plan.warmup_repaid_after) out.member("warmup_repaid_after", plan.warmup_repaid_after);
  if (plan.overlap) out.member("overlap", plan.overlap);
  out.member("notes", plan.notes);
}

void members(JsonWriter& out, const Cause& cause) {
  out.member("id", cause.id);
  out.member("summary", cause.summary);
  out.member("evidence", cause.evidence);
  out.member("remedy", cause.remedy);
  if (cause.predicted) out.member("predicted_seconds", cause.predicted);
}

void members(JsonWriter& out, const Diagnosis& diagnosis) {
  write_subject_members(out, diagnosis.plan);
  out.member("verdict", diagnosis.verdict);
  out.member("summary", diagnosis.summary);
  out.key("observed_seconds").exact(diagnosis.observed.count());
  out.member("expected_seconds", diagnosis.expected.timing.seconds);
  out.member("expected", diagnosis.expected);
  out.member("best", diagnosis.plan.best);
  out.member("causes", diagnosis.causes);
  out.member("next_step", diagnosis.next_step);
  out.member("most_saved_seconds", diagnosis.most_saved);
  out.member("notes", diagnosis.notes);
}

void append_plan_json(std::string& out, const TransferPlan& plan) { JsonWriter{out}.value(plan); }
Json plan_to_json(const TransferPlan& plan) { return record_to_json(plan); }
Json diagnosis_to_json(const Diagnosis& diagnosis) { return record_to_json(diagnosis); }

Json ranges_to_json(std::span<const Range> ranges, const PlanRequest& request) {
  return members_to_json([&](JsonWriter& out) {
    out.key("ranges").array([&] {
      for (const Range& range : ranges) write_range(out, range, request);
    });
  });
}

}  // namespace copyplan
