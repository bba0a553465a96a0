#include "formats/request_fields.hpp"

#include <algorithm>
#include <array>
#include <cfloat>
#include <climits>

#include <fmt/core.h>

#include "base/parse.hpp"
#include "base/text.hpp"
#include "formats/model_members.hpp"

namespace copyplan {
namespace {

Bytes read_size(const Field& field, std::string_view dtype = {}) {
  if (field.is_text()) return field.parsed([&](std::string_view text) { return parse_size(text, dtype); });
  return dtype.empty() ? field.whole(1) : parse_size(std::to_string(field.whole(1)), dtype);
}

// How a kind of value is given as text and as JSON.
template <class Value>
struct Syntax {
  std::string_view placeholder;
  std::string_view varlink_type;
  Value (*parse)(std::string_view);
  Value (*read)(const Field&);
};

constexpr Syntax<std::uint64_t> count_syntax{"N", "int", parse_count,
                                             [](const Field& field) { return field.whole(1); }};
constexpr Syntax<int> threads_syntax{"N", "int",
                                     [](std::string_view text) { return parse_count_up_to(text, INT_MAX); },
                                     [](const Field& field) { return field.integer(1, INT_MAX); }};
constexpr Syntax<double> number_syntax{"X", "float", parse_number,
                                       [](const Field& field) { return field.number(-DBL_MAX, DBL_MAX); }};
constexpr Syntax<Bytes> size_syntax{"SIZE", "int", [](std::string_view text) { return parse_size(text); },
                                    [](const Field& field) { return read_size(field); }};
constexpr Syntax<Bytes> budget_syntax{"SIZE", "int", parse_budget, [](const Field& field) {
                                        return field.is_text() ? field.parsed(parse_budget) : field.whole();
                                      }};
constexpr Syntax<Seconds> time_syntax{"TIME", "float", parse_time, [](const Field& field) {
                                        return field.is_text() ? field.parsed(parse_time) : field.seconds();
                                      }};

template <auto parse>
constexpr auto word_syntax(std::string_view placeholder) {
  return Syntax<decltype(parse({}))>{placeholder, "string", parse,
                                     [](const Field& field) { return field.parsed(parse); }};
}
Memory parse_memory(std::string_view text) { return parse_named<Memory>("kind of memory", text); }
Goal parse_goal(std::string_view text) { return parse_named<Goal>("goal", text); }
Sync parse_sync(std::string_view text) { return parse_named<Sync>("way to synchronise", text); }
constexpr auto direction_syntax = word_syntax<parse_direction>("DIR");
constexpr auto memory_syntax = word_syntax<parse_memory>("KIND");
constexpr auto sync_syntax = word_syntax<parse_sync>("WHEN");
constexpr auto goal_syntax = word_syntax<parse_goal>("GOAL");

std::string spell_value(auto number) { return fmt::format("{}", number); }
std::string spell_value(Named auto word) { return std::string{name_of(word)}; }
std::string spell_value(Seconds time) { return fmt::format("{:g}ms", time.count() * 1e3); }

enum class Written { unless_default, always };

template <auto member, const auto& syntax, Written when = Written::unless_default>
constexpr RequestField row(std::string_view key, std::string_view help) {
  using Value = decltype(syntax.parse({}));
  return {key,
          syntax.placeholder,
          syntax.varlink_type,
          help,
          []() -> std::vector<std::string_view> {
            if constexpr (Named<Value>) return choices_of<Value>();
            return {};
          },
          [](std::string_view text, PlanRequest& request) { request.*member = syntax.parse(text); },
          [](const Field& field, PlanRequest& request) { request.*member = syntax.read(field); },
          [](MemberWriter& out, std::string_view name, const PlanRequest& request) {
            if (when == Written::unless_default && request.*member == PlanRequest{}.*member) return;
            out.member(name, request.*member, {.digits = all_digits});  // As the caller gave it.
          },
          [](const PlanRequest& request) -> std::vector<std::string> {
            if (request.*member == PlanRequest{}.*member) return {};
            return {spell_value(*std::optional<Value>{request.*member})};
          }};
}

constexpr RequestField exclude_row{
    "exclude",
    "STRATEGY",
    "[]string",
    "Never advise this, such as pageable/staged. Repeat it, or list several with commas.",
    strategy_choices,
    [](std::string_view text, PlanRequest& request) { add_strategies(text, request.exclude); },
    [](const Field& field, PlanRequest& request) {
      for (const Field& item : field.is_text() ? std::vector{field} : field.items(256)) {
        request.exclude.push_back(item.parsed(parse_strategy));
      }
    },
    [](MemberWriter& out, std::string_view name, const PlanRequest& request) {
      out.member_unless(name, request.exclude, {});
    },
    [](const PlanRequest& request) {
      std::vector<std::string> names(request.exclude.size());
      std::ranges::transform(request.exclude, names.begin(), [](Strategy each) { return name_of(each); });
      return names;
    }};

constexpr std::array request_table{
    row<&PlanRequest::direction, direction_syntax, Written::always>(
        "direction",
        "h2d (upload, the default), d2h (download), roundtrip (up, then down) or duplex (SIZE each way, at "
        "once)."),
    row<&PlanRequest::memory, memory_syntax, Written::always>(
        "memory",
        "What you have: pageable (pageable memory, the default), warm (just written or used), fresh (never "
        "touched), file (mapped) or pinned. With any, you will allocate as told."),
    row<&PlanRequest::reuse, count_syntax, Written::always>("reuse", "Transfers per buffer. By default 1."),
    row<&PlanRequest::rows, count_syntax>("rows", "The payload is a rectangle of N rows."),
    row<&PlanRequest::pitch, size_syntax>("pitch", "Bytes from one row's start to the next on the host."),
    row<&PlanRequest::device_pitch, size_syntax>(
        "device_pitch", "The same on the device. By default the rows have no gaps there."),
    row<&PlanRequest::pieces, count_syntax>("pieces", "The payload is N scattered pieces of equal size."),
    row<&PlanRequest::gpu_passes, number_syntax>(
        "gpu_passes",
        "A kernel goes over the data X times, or below 1 over that share of it. Admits zero-copy and managed "
        "memory."),
    row<&PlanRequest::cpu_passes, number_syntax>("cpu_passes", "The CPU reads the result X times."),
    row<&PlanRequest::compute, time_syntax>("compute", "Kernel time that the copy may overlap, such as 5ms."),
    row<&PlanRequest::threads, threads_syntax>("threads", "Use at most N CPU threads."),
    row<&PlanRequest::pin_budget, budget_syntax>("pin_budget", "Pin at most this much memory."),
    exclude_row,
    row<&PlanRequest::goal, goal_syntax>("goal", "Minimise time (the default) or cpu."),
    row<&PlanRequest::sync, sync_syntax>(
        "sync", "Wait for each copy (the default), or only for the last of a burst of uploads of SIZE each."),
};

DeviceRequest read_question(const Field& field, SizeIs size) {
  std::vector<std::string_view> keys{"bytes", "dtype", "device"};
  for (const RequestField& known : request_fields()) keys.push_back(known.key);
  field.allow_only(keys, "key");

  DeviceRequest question;
  const auto dtype = field.find("dtype");
  if (dtype) dtype->parsed(parse_dtype_bits);  // So that a wrong type is not blamed on the size.
  if (const auto bytes = field.find("bytes"))
    question.request.bytes = read_size(*bytes, field.text_or_empty("dtype"));
  question.device = field.text_or_empty("device");
  for (const RequestField& known : request_fields()) {
    if (const auto member = field.find(known.key)) known.read(*member, question.request);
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

std::span<const RequestField> request_fields() { return request_table; }

std::vector<std::string_view> strategy_choices() {
  std::vector<std::string_view> names;
  for (const CatalogueEntry& entry : catalogue()) names.push_back(entry.name);
  return names;
}

void add_strategies(std::string_view list, std::vector<Strategy>& strategies) {
  while (!list.empty()) {
    const std::string_view word = list.substr(0, list.find(','));
    list.remove_prefix(std::min(list.size(), word.size() + 1));
    const Strategy strategy = parse_strategy(word);
    if (std::ranges::count(strategies, strategy) == 0) strategies.push_back(strategy);
  }
}

int parse_count_up_to(std::string_view text, int most) {
  const std::uint64_t count = parse_count(text);
  if (count > static_cast<std::uint64_t>(most)) {
    throw Exception{Failure::bad_input,
                    fmt::format("{} is more than {}", in_quotes(text), format_count(most))};
  }
  return static_cast<int>(count);
}

void members(MemberWriter& out, const PlanRequest& request) {
  out.member_unless("bytes", request.bytes, 0);
  for (const RequestField& field : request_fields()) field.write(out, field.key, request);
}

bool read_value(const Field& field, PlanRequest& request, const MemberRule& /*rule*/) {
  request = read_question(field, SizeIs::required).request;
  return true;
}

DeviceRequest question_from_json(const Json& json, SizeIs size) { return read_question(Field{json}, size); }
Json request_to_json(const PlanRequest& request) { return json_of(request); }

}  // namespace copyplan
