#include "formats/plan_json.hpp"

#include <nlohmann/json.hpp>

#include "formats/parts.hpp"

namespace copyplan {
namespace {

void write_candidate_members(JsonWriter& out, const CostedChoice& candidate) {
  write_choice_members(out, candidate.choice);
  write_timing_members(out, candidate.timing);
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

void write_candidate(JsonWriter& out, const CostedChoice& candidate) {
  out.object([&] { write_candidate_members(out, candidate); });
}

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
  write_request(out.key("request"), plan.request);
  out.member("basis", plan.basis);
}

void write_overlap_advice(JsonWriter& out, const OverlapAdvice& overlap) {
  out.object([&] {
    out.member("hidden_seconds", overlap.hidden);
    out.member("total_seconds", overlap.total);
    out.member("streams", overlap.streams);
    out.member("chunks", overlap.chunks);
    if (!overlap.obstacle.empty()) out.member("obstacle", overlap.obstacle);
  });
}

void write_cause(JsonWriter& out, const Cause& cause) {
  out.object([&] {
    out.member("id", cause.id);
    out.member("summary", cause.summary);
    out.member("evidence", cause.evidence);
    out.member("remedy", cause.remedy);
    out.member_if("predicted_seconds", cause.predicted);
  });
}

}  // namespace

void write_choice_members(JsonWriter& out, const Choice& choice) {
  out.member("strategy", choice.strategy);
  out.member("allocation", choice.strategy.allocation);
  out.member("transfer", choice.strategy.transfer);
  if (uses_staging(choice.strategy)) {
    out.member("threads", choice.threads);
    out.member("chunk_bytes", choice.chunk_bytes);
    out.member("routine", choice.routine);
  }
  if (choice.allocator != Allocator::driver) out.member("allocator", choice.allocator);
  if (choice.wait != Wait::spin) out.member("wait", choice.wait);
}

void write_timing_members(JsonWriter& out, const Timing& timing) {
  out.member("seconds", timing.seconds);
  out.member("low_seconds", timing.low);
  out.member("high_seconds", timing.high);
  out.member("cpu_seconds", timing.cpu);
}

void append_plan_json(std::string& out, const TransferPlan& plan) {
  JsonWriter writer{out};
  writer.object([&] {
    write_subject_members(writer, plan);
    write_candidate(writer.key("best"), plan.best);
    writer.key("alternatives").array(plan.alternatives, [&](const CostedChoice& other) {
      write_candidate(writer, other);
    });
    writer.key("ruled_out").array(plan.ruled_out, [&](const RuledOut& ruled_out) {
      writer.object([&] {
        writer.member("strategy", ruled_out.strategy);
        writer.member("reason", ruled_out.reason);
      });
    });
    write_range(writer.key("range"), plan.range, plan.request);
    if (plan.break_even) {
      writer.key("break_even").object([&] {
        writer.member("reuse", plan.break_even->reuse);
        write_candidate_members(writer, plan.break_even->candidate);
      });
    }
    writer.member_if("warmup_repaid_after", plan.warmup_repaid_after);
    if (plan.overlap) write_overlap_advice(writer.key("overlap"), *plan.overlap);
    writer.key("notes").values(plan.notes);
  });
}

Json plan_to_json(const TransferPlan& plan) {
  std::string text;
  append_plan_json(text, plan);
  return parse_json(text);
}

Json ranges_to_json(std::span<const Range> ranges, const PlanRequest& request) {
  return parse_json(written([&](JsonWriter& out) {
    out.object([&] {
      out.key("ranges").array(ranges, [&](const Range& range) { write_range(out, range, request); });
    });
  }));
}

Json diagnosis_to_json(const Diagnosis& diagnosis) {
  return parse_json(written([&](JsonWriter& out) {
    out.object([&] {
      write_subject_members(out, diagnosis.plan);
      out.member("verdict", diagnosis.verdict);
      out.member("summary", diagnosis.summary);
      out.key("observed_seconds").exact(diagnosis.observed.count());
      out.member("expected_seconds", diagnosis.expected.timing.seconds);
      write_candidate(out.key("expected"), diagnosis.expected);
      write_candidate(out.key("best"), diagnosis.plan.best);
      out.key("causes").array(diagnosis.causes, [&](const Cause& cause) { write_cause(out, cause); });
      out.member("next_step", diagnosis.next_step);
      out.member("most_saved_seconds", diagnosis.most_saved);
      out.key("notes").values(diagnosis.notes);
    });
  }));
}

}  // namespace copyplan
