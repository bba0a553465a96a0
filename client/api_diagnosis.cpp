#include <array>

#include <nlohmann/json.hpp>

#include "base/parse.hpp"
#include "cli/render/answer_text.hpp"
#include "cli/render/captured_output.hpp"
#include "cli/render/output.hpp"
#include "client/boundary.hpp"
#include "client/client.hpp"
#include "formats/field.hpp"
#include "formats/plan_json.hpp"
#include "formats/request_json.hpp"

using namespace copyplan;
using namespace copyplan::client;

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
    Diagnosis diagnosis =
        diagnose(served, question.request, took,
                 {.first_call_only = seen.flag("first_call_only"), .synced = seen.flag("synced")});
    diagnosis.notes.insert(diagnosis.notes.begin(), question.notes.begin(), question.notes.end());
    json = dump_json(diagnosis_to_json(diagnosis));
    text = cli::captured_output([&] {
      cli::print_diagnosis(diagnosis);
      cli::print_line();
      cli::print_line(cli::describe_basis(*served, diagnosis.plan.basis));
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
