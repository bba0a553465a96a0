
#include <nlohmann/json.hpp>

#include "base/parse.hpp"
#include "client/boundary.hpp"

namespace copyplan::client {
namespace {

template <class T>
std::optional<T> unless_zero(T value) {
  return value == T{} ? std::nullopt : std::optional{value};
}

std::vector<Strategy> strategies_in(std::string_view list) {
  constexpr std::string_view separators = ", ";
  std::vector<Strategy> strategies;
  for (auto start = list.find_first_not_of(separators); start != std::string_view::npos;) {
    const auto end = list.find_first_of(separators, start);
    strategies.push_back(parse_strategy(list.substr(start, end - start)));
    start = list.find_first_not_of(separators, end);
  }
  return strategies;
}

}  // namespace

DeviceRequest read_request(const copyplan_request* given, SizeIs size) {
  if (given == nullptr && size == SizeIs::optional) return {};
  const copyplan_request in = tagged_input(given, "request", offsetof(copyplan_request, sync));
  PlanRequest request{
      .bytes = size == SizeIs::required ? in.bytes : 0,
      .direction = enum_from<Direction>(in.direction, "direction"),
      .memory = enum_from<Memory>(in.memory, "memory"),
      .reuse = unless_zero(in.reuse).value_or(1),
      .rows = unless_zero(in.rows),
      .pitch = unless_zero(in.pitch),
      .device_pitch = unless_zero(in.device_pitch),
      .pieces = unless_zero(in.pieces),
      .gpu_passes = unless_zero(in.gpu_passes),
      .cpu_passes = unless_zero(in.cpu_passes),
      .compute = unless_zero(Seconds{in.compute_seconds}),
      .threads = unless_zero(in.threads),
      .pin_budget = in.pin_budget == COPYPLAN_PIN_NOTHING ? Bytes{0} : unless_zero(in.pin_budget),
      .exclude = strategies_in(text_of(in.exclude)),
      .goal = enum_from<Goal>(in.goal, "goal"),
      .sync = enum_from<Sync>(in.sync, "sync"),
  };
  if (size == SizeIs::required) {
    validate(request);
  } else {
    validate_without_size(request);
  }
  return {std::move(request), std::string{text_of(in.device)}};
}

DeviceRequest read_request(const char* json, SizeIs size) {
  return question_from_json(parse_json(required(json, "request")), size);
}

}  // namespace copyplan::client
