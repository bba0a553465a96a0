// Usage: write_recipes API FILE
//
// Writes every recipe that `plan --explain` can print for the API, each as a function for the rig of rig.hpp.
#include <fstream>
#include <set>

#include <fmt/core.h>

#include "planner/explain/calls.hpp"

namespace copyplan {
namespace {

constexpr int chunks = 5;

struct Question {
  Choice choice;
  PlanRequest request;
  OverlapAdvice overlap;
};

// Warm, fresh and file memory have the recipes of pageable memory.
std::vector<PlanRequest> requests_for(const CatalogueEntry& entry) {
  std::vector<PlanRequest> shapes;
  if (!entry.shaped()) shapes.emplace_back();
  if (entry.shaped()) shapes.push_back({.rows = 2, .pitch = 2});
  if (entry.role == Role::scattered) shapes.push_back({.pieces = 2});
  std::vector<PlanRequest> requests;
  for (PlanRequest request : shapes) {
    for (const Memory memory : {Memory::pageable, Memory::pinned, Memory::any}) {
      if (memory == Memory::pageable && entry.own_buffer) continue;
      if (memory == Memory::pinned && entry.strategy.allocation != Allocation::pinned) continue;
      for (const Direction direction :
           {Direction::h2d, Direction::d2h, Direction::roundtrip, Direction::duplex}) {
        if (direction == Direction::h2d ? entry.download_only : entry.upload_only) continue;
        if (direction == Direction::duplex && entry.role != Role::contiguous) continue;
        request.memory = memory;
        request.direction = direction;
        requests.push_back(request);
      }
    }
  }
  return requests;
}

std::vector<Choice> choices_for(const CatalogueEntry& entry, const PlanRequest& request) {
  std::vector<Choice> choices;
  for (const Wait wait : {Wait::spin, Wait::block}) {
    if (wait == Wait::block && !entry.may_block) continue;
    choices.push_back({.strategy = entry.strategy, .wait = wait});
    if (entry.strategy.allocation == Allocation::pinned && request.memory == Memory::any)
      choices.push_back({.strategy = entry.strategy, .allocator = Allocator::huge_pages, .wait = wait});
  }
  return choices;
}

void add_questions(std::vector<Question>& questions, const CatalogueEntry& entry,
                   const PlanRequest& request) {
  PlanRequest with_kernel = request;
  with_kernel.gpu_passes = 1;
  for (const Choice& choice : choices_for(entry, request)) {
    if (entry.role != Role::in_place) questions.push_back({choice, request});
    if (request.direction == Direction::duplex) continue;
    questions.push_back({choice, with_kernel});
    if (entry.needs_kernel) continue;
    questions.push_back({choice, request, {.streams = 2}});
    questions.push_back({choice, with_kernel, {.streams = 2}});
    questions.push_back({choice, request, {.streams = 2, .chunks = chunks}});
  }
}

// Two kinds of line are not left as they are printed.
std::string adapted(const std::string& line) {
  if (line.starts_with("copyplan_mover_create")) {
    return fmt::format(
        "if (!{1}) {{ {0} {1} = mover; }}\nmover = {1};\n", line,
        line.starts_with("copyplan_mover_create_exclusive") ? "exclusive_mover" : "process_mover");
  }
  const std::size_t open = line.find("<<<");
  if (open == std::string::npos) return line + '\n';
  const std::size_t close = line.find(">>>(");
  return fmt::format("#ifdef __CUDACC__\n{}\n#else\nlaunch({}, {}\n#endif\n", line,
                     line.substr(open + 3, close - open - 3), line.substr(close + 4));
}

std::string text_of(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text += adapted(line);
  return text;
}

// The members of a Recipe, from `memory` on.
std::string facts_of(const Question& question) {
  const PlanRequest& request = question.request;
  const bool in_place = traits(question.choice.strategy).role == Role::in_place;
  const char* given = request.memory == Memory::pinned ? "pinned" : "ordinary";
  const char* shape = request.rows ? "rows" : "block";
  return fmt::format(
      "Given::{}, Shape::{}, {}, {}, {}, {}, {}, {}, {}", request.memory == Memory::any ? "nothing" : given,
      request.pieces ? "pieces" : shape, request.direction != Direction::d2h,
      request.direction != Direction::h2d, request.direction == Direction::duplex, in_place,
      in_place && question.choice.strategy.allocation == Allocation::pageable,
      request.gpu_passes || request.direction == Direction::roundtrip || question.overlap.chunks > 1,
      question.overlap.chunks);
}

std::string program_for(Api api) {
  std::vector<Question> questions;
  for (const CatalogueEntry& entry : catalogue()) {
    if (!entry.exists_on(api)) continue;
    for (const PlanRequest& request : requests_for(entry)) add_questions(questions, entry, request);
  }
  std::set<std::string> written;
  std::string functions;
  std::string table;
  for (const Question& question : questions) {
    const Calls calls = calls_for(api, question.choice, question.request, question.overlap);
    const std::string body = fmt::format("{}while (next_transfer()) {{\n{}}}\n{}", text_of(calls.once),
                                         text_of(calls.each), text_of(calls.finally));
    const std::size_t number = written.size();
    if (!written.insert(body + facts_of(question)).second) continue;
    functions += fmt::format("static void recipe_{}() {{\n{}}}\n\n", number, body);
    table += fmt::format("{{\"{} {}\", recipe_{}, {}}},\n", name_of(question.choice.strategy),
                         name_of(question.request.direction), number, facts_of(question));
  }
  return fmt::format(
      "#include \"{}_rig.hpp\"\n\nnamespace recipes {{\n\n{}const Recipe all[] = {{\n{}}};\n"
      "const size_t recipe_count = {};\n\n}}\n",
      name_of(api), functions, table, written.size());
}

}  // namespace
}  // namespace copyplan

int main(int argc, char** argv) {
  const auto api = argc == 3 ? copyplan::from_name<copyplan::Api>(argv[1]) : std::nullopt;
  if (!api) return 2;
  std::ofstream file{argv[2]};
  return file << copyplan::program_for(*api) << std::flush ? 0 : 1;
}
