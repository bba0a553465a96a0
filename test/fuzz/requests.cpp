#include <nlohmann/json.hpp>

#include "formats/request_fields.hpp"
#include "properties.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace copyplan;
  const auto question = accepted([&] { return question_from_json(parse_json(text_of(data, size))); });
  if (!question) return 0;
  const std::string written = dump_json(request_to_json(question->request));
  const PlanRequest again = question_from_json(parse_json(written)).request;
  require(again == question->request, "a request reads back");
  return 0;
}
