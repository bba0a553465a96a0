#include "formats/request_json.hpp"

#include <algorithm>
#include <limits>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/parse.hpp"
#include "formats/parts.hpp"

namespace copyplan {
namespace {

enum class RequestKey {
  bytes,
  dtype,
  direction,
  device,
  memory,
  reuse,
  rows,
  pitch,
  device_pitch,
  pieces,
  gpu_passes,
  cpu_passes,
  compute,
  threads,
  pin_budget,
  exclude,
  goal
};
constexpr auto names_of(RequestKey /*tag*/) {
  return spelled("bytes", "dtype", "direction", "device", "memory", "reuse", "rows", "pitch", "device_pitch",
                 "pieces", "gpu_passes", "cpu_passes", "compute", "threads", "pin_budget", "exclude", "goal");
}

// Adds the field's path to a parser's message.
template <class Parser>
auto parsed(const Field& field, const Parser& parser) {
  const std::string& text = field.text();
  try {
    return parser(text);
  } catch (const Exception& error) {
    field.refuse(error.what());
  }
}

Bytes read_size(const Field& field) {
  return field.is_text() ? parsed(field, [](std::string_view text) { return parse_size(text); })
                         : field.whole(1);
}

Bytes read_payload(const Field& field, const std::optional<Field>& dtype) {
  if (!dtype) return read_size(field);
  if (!field.is_text()) return parse_size(std::to_string(field.whole(1)), dtype->text());
  return parsed(field, [&](std::string_view text) { return parse_size(text, dtype->text()); });
}

template <Named Enum>
Enum read_word(const Field& field, std::string_view what) {
  return parsed(field, [&](std::string_view text) { return parse_named<Enum>(what, text); });
}

std::vector<Strategy> read_excluded(const Field& field) {
  if (field.is_text()) return {parsed(field, parse_strategy)};
  std::vector<Strategy> strategies;
  for (const Field& item : field.items(256)) strategies.push_back(parsed(item, parse_strategy));
  return strategies;
}

void read_member(RequestKey key, const Field& field, const Field& whole, DeviceRequest& question) {
  constexpr double largest = std::numeric_limits<double>::max();
  PlanRequest& request = question.request;
  switch (key) {
    case RequestKey::bytes:
      request.bytes = read_payload(field, whole.find("dtype"));
      break;
    case RequestKey::dtype:
      parsed(field, parse_dtype_bits);
      break;
    case RequestKey::direction:
      request.direction = parsed(field, parse_direction);
      break;
    case RequestKey::device:
      question.device = field.text();
      break;
    case RequestKey::memory:
      request.memory = read_word<Memory>(field, "kind of memory");
      break;
    case RequestKey::reuse:
      request.reuse = field.whole(1);
      break;
    case RequestKey::rows:
      request.rows = field.whole(1);
      break;
    case RequestKey::pitch:
      request.pitch = read_size(field);
      break;
    case RequestKey::device_pitch:
      request.device_pitch = read_size(field);
      break;
    case RequestKey::pieces:
      request.pieces = field.whole(1);
      break;
    case RequestKey::gpu_passes:
      request.gpu_passes = field.number(-largest, largest);
      break;
    case RequestKey::cpu_passes:
      request.cpu_passes = field.number(-largest, largest);
      break;
    case RequestKey::compute:
      request.compute = field.is_text() ? parsed(field, parse_time) : field.seconds();
      break;
    case RequestKey::threads:
      request.threads = field.integer(1, std::numeric_limits<int>::max());
      break;
    case RequestKey::pin_budget:
      request.pin_budget = field.is_text() ? parsed(field, parse_budget) : field.whole();
      break;
    case RequestKey::exclude:
      request.exclude = read_excluded(field);
      break;
    case RequestKey::goal:
      request.goal = read_word<Goal>(field, "goal");
      break;
  }
}

DeviceRequest read_question(const Field& field, SizeIs size) {
  DeviceRequest question;
  for (const std::string_view name : field.keys()) {
    const auto key = from_name<RequestKey>(name);
    if (!key) field.refuse(unknown_word("key", name, names_of(RequestKey{})));
    if (const auto member = field.find(name)) read_member(*key, *member, field, question);
  }
  if (question.request.bytes > 0) {
    validate(question.request);
  } else if (size == SizeIs::optional) {
    validate_without_size(question.request);
  } else {
    field.refuse("\"bytes\" is missing: a request needs its size");
  }
  return question;
}

}  // namespace

void write_request(JsonWriter& out, const PlanRequest& request) {
  out.object([&] {
    if (request.bytes > 0) out.member("bytes", request.bytes);
    out.member("direction", request.direction);
    out.member("memory", request.memory);
    out.member("reuse", request.reuse);
    out.member_if("rows", request.rows);
    out.member_if("pitch", request.pitch);
    out.member_if("device_pitch", request.device_pitch);
    out.member_if("pieces", request.pieces);
    if (request.gpu_passes) out.key("gpu_passes").exact(*request.gpu_passes);
    if (request.cpu_passes) out.key("cpu_passes").exact(*request.cpu_passes);
    if (request.compute) out.key("compute").exact(request.compute->count());
    out.member_if("threads", request.threads);
    out.member_if("pin_budget", request.pin_budget);
    if (!request.exclude.empty()) out.key("exclude").values(request.exclude);
    if (request.goal != Goal::time) out.member("goal", request.goal);
  });
}

PlanRequest read_request(const Field& field) { return read_question(field, SizeIs::required).request; }

DeviceRequest question_from_json(const Json& json, SizeIs size) { return read_question(Field{json}, size); }

Json request_to_json(const PlanRequest& request) {
  return parse_json(written([&](JsonWriter& out) { write_request(out, request); }));
}

}  // namespace copyplan
