#include <array>
#include <forward_list>
#include <mutex>
#include <variant>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/parse.hpp"
#include "cli/render/answer_text.hpp"
#include "cli/render/output.hpp"
#include "client/boundary.hpp"
#include "client/profile_cache.hpp"
#include "formats/field.hpp"
#include "formats/plan_json.hpp"
#include "formats/request_fields.hpp"

using namespace copyplan;
using namespace copyplan::client;

struct copyplan_plan {
  copyplan_plan(copyplan_client* client, const DeviceRequest& question)
      : plan{client_of(client)->advisor({question.device}, question.request).plan(question.request.bytes)},
        served{client_of(client)->profile({question.device})} {}

  TransferPlan plan;
  std::shared_ptr<const ServedProfile> served;
  // Each is made when first asked for, since it takes longer than all the rest.
  mutable std::mutex text_mutex;
  mutable std::string json;
  mutable std::string text;
};

copyplan_status copyplan_plan_create(copyplan_client* client, const copyplan_request* request,
                                     copyplan_plan** plan) {
  return create(plan, [&] { return new copyplan_plan{client, read_request(request, SizeIs::required)}; });
}

copyplan_status copyplan_plan_create_from_json(copyplan_client* client, const char* request,
                                               copyplan_plan** plan) {
  return create(plan, [&] { return new copyplan_plan{client, read_request(request, SizeIs::required)}; });
}

void copyplan_plan_free(copyplan_plan* plan) { delete plan; }

copyplan_status copyplan_plan_summary(const copyplan_plan* plan, copyplan_summary* summary) {
  return guarded([&] {
    const TransferPlan& whole = required(plan, "plan")->plan;
    copyplan_summary& out = tagged_output(summary, "summary");
    out.device_id = whole.device.id.c_str();
    out.device_name = whole.device.name.c_str();
    out.basis = static_cast<copyplan_basis>(whole.basis);
    out.candidates = static_cast<uint32_t>(1 + whole.alternatives.size());
    out.from_bytes = whole.range.from_bytes;
    out.to_bytes = whole.range.to_bytes.value_or(UINT64_MAX);
    out.notes = whole.notes.size();
  });
}

copyplan_status copyplan_plan_candidate(const copyplan_plan* plan, size_t rank,
                                        copyplan_candidate* candidate) {
  return guarded([&] {
    const TransferPlan& whole = required(plan, "plan")->plan;
    if (rank > whole.alternatives.size()) {
      throw Exception{Failure::bad_input,
                      fmt::format("rank is {}, and the plan's last is {}", rank, whole.alternatives.size())};
    }
    const CostedChoice& ranked = rank == 0 ? whole.best : whole.alternatives[rank - 1];
    copyplan_candidate& out = tagged_output(candidate, "candidate");
    describe(ranked.choice, out);
    out.extrapolated = ranked.extrapolated;
    out.pinned_bytes = ranked.pinned_bytes;
    out.seconds = ranked.timing.seconds.count();
    out.low_seconds = ranked.timing.low.count();
    out.high_seconds = ranked.timing.high.count();
    out.setup_seconds = ranked.setup.count();
    out.warmup_seconds = ranked.warmup.count();
    out.cpu_seconds = ranked.timing.cpu.count();
  });
}

const char* copyplan_plan_note(const copyplan_plan* plan, size_t index) {
  return plan != nullptr && index < plan->plan.notes.size() ? plan->plan.notes[index].c_str() : nullptr;
}

const char* copyplan_plan_json(const copyplan_plan* plan) {
  if (plan == nullptr) return nullptr;
  const copyplan_status status = guarded([&] {
    const std::scoped_lock lock{plan->text_mutex};
    if (plan->json.empty()) plan->json = dump_json(plan_to_json(plan->plan));
  });
  return status == COPYPLAN_OK ? plan->json.c_str() : nullptr;
}

copyplan_status copyplan_plan_text(const copyplan_plan* plan, const char** text) {
  return guarded([&] {
    const std::scoped_lock lock{required(plan, "plan")->text_mutex};
    if (plan->text.empty()) {
      plan->text = cli::captured_output([plan] {
        cli::print_plan(plan->plan, *plan->served);
        cli::print_heading(cli::describe_basis(*plan->served, plan->plan.basis));
      });
    }
    *required(text, "text") = plan->text.c_str();
  });
}

struct copyplan_diagnosis {
  copyplan_diagnosis(copyplan_client* client, const Json& request, const Json& observation) {
    const DeviceRequest question = question_from_json(request, SizeIs::required);
    const Field seen{observation};
    seen.allow_only(std::to_array<std::string_view>({"took", "first_call_only", "synced"}), "key");
    const Field given = seen["took"];
    const auto parse = [&](std::string_view words) {
      return parse_observed_time(words, bytes_moved(question.request));
    };
    const Seconds took = given.is_text() ? given.parsed(parse) : given.seconds();

    const auto served = client_of(client)->profile_for_question({question.device}, /*core_suffices=*/false);
    const Diagnosis diagnosis =
        diagnose(served, question.request, took,
                 {.first_call_only = seen.flag("first_call_only"), .synced = seen.flag("synced")});
    json = dump_json(diagnosis_to_json(diagnosis));
    text = cli::captured_output([&] {
      cli::print_diagnosis(diagnosis);
      cli::print_heading(cli::describe_basis(*served, diagnosis.plan.basis));
    });
  }

  std::string json;
  std::string text;
};

copyplan_status copyplan_diagnosis_create_from_json(copyplan_client* client, const char* request,
                                                    const char* observation, copyplan_diagnosis** diagnosis) {
  return create(diagnosis, [&] {
    return new copyplan_diagnosis{client, parse_json(required(request, "request")),
                                  parse_json(required(observation, "observation"))};
  });
}

void copyplan_diagnosis_free(copyplan_diagnosis* diagnosis) { delete diagnosis; }

const char* copyplan_diagnosis_json(const copyplan_diagnosis* diagnosis) {
  return diagnosis == nullptr ? nullptr : diagnosis->json.c_str();
}

const char* copyplan_diagnosis_text(const copyplan_diagnosis* diagnosis) {
  return diagnosis == nullptr ? nullptr : diagnosis->text.c_str();
}

// The watcher prepares the question anew for each profile, and swaps one pointer. Readers take no lock and
// count no references, so that threads write no shared cache line. Old tables therefore stay until the
// question is freed.
struct copyplan_question final : ProfileListener {
 public:
  copyplan_question(copyplan_client* client, const DeviceRequest& question)
      : client_{client_of(client)}, key_{question.device}, request_{question.request} {
    client_->advisor(key_, request_);  // Throws if there can be no answer.
    client_->subscribe(key_, *this);
  }
  ~copyplan_question() { client_->unsubscribe(key_, *this); }

  QuickAnswer ask(Bytes size) const {
    client_->keep_watching();
    const Table& table = *current_.load(std::memory_order_acquire);
    if (const auto* advisor = std::get_if<Advisor>(&table)) [[likely]]
      return advisor->choose(size);
    throw Exception{std::get<Exception>(table)};
  }

 private:
  using Table = std::variant<Advisor, Exception>;

  void follow(const std::shared_ptr<const ServedProfile>& served) override {
    try {
      tables_.emplace_front(Advisor{served, request_});
    } catch (const Exception& error) {
      tables_.emplace_front(error);  // The old table might advise what the admin has just forbidden.
    }
    current_.store(&tables_.front(), std::memory_order_release);
  }

  std::atomic<const Table*> current_{nullptr};
  std::shared_ptr<ProfileCache> client_;
  DeviceKey key_;
  PlanRequest request_;
  std::forward_list<Table> tables_;
};

namespace {

[[noreturn]] void refuse_size(Bytes size) {
  throw Exception{Failure::bad_input, fmt::format("bytes is {}, and must be from 1 to {}", size, max_bytes)};
}

}  // namespace

copyplan_status copyplan_question_create(copyplan_client* client, const copyplan_request* request,
                                         copyplan_question** question) {
  return create(question, [&] {
    return new copyplan_question{client, read_request(request, SizeIs::optional)};
  });
}

copyplan_status copyplan_question_create_from_json(copyplan_client* client, const char* request,
                                                   copyplan_question** question) {
  return create(question, [&] {
    return new copyplan_question{client, read_request(request, SizeIs::optional)};
  });
}

void copyplan_question_free(copyplan_question* question) { delete question; }

copyplan_status copyplan_question_ask(const copyplan_question* question, uint64_t bytes,
                                      copyplan_answer* answer) {
  return guarded([&] {
    copyplan_answer& out = tagged_output(answer, "answer");
    if (bytes == 0 || bytes > max_bytes) refuse_size(bytes);
    const QuickAnswer quick = required(question, "question")->ask(bytes);
    describe(quick.choice, out);
    out.extrapolated = quick.extrapolated;
    out.seconds = quick.seconds.count();
    out.warmup_seconds = quick.warmup.count();
  });
}
