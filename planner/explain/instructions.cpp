#include <cctype>

#include <fmt/core.h>

#include "base/text.hpp"
#include "planner/explain/calls.hpp"
#include "planner/explain/recipes.hpp"

namespace copyplan {
namespace {

struct TransferWords {
  std::string_view strategies;
  std::string_view name = "{transfer}";
  std::string_view instruction = "move it with the copyplan library";
};

constexpr auto transfer_words = std::to_array<TransferWords>({
    {"registered/copy", "copy", "copy it with {copy}{async}"},
    {"copy", "{copy}", "copy it with {copy}{async}"},
    {"svm/map", "map", "let the kernel work on it between maps"},
    {"map", "map + memcpy", "memcpy it through a map of the device's buffer"},
    {"staged", "staging", "stage it: {engine}"},
    {"queued", "queueing", "queue it in the pinned ring without waiting: {engine}"},
    {"bounce", "a pinned slot", "download it through the library's small pinned slot"},
    {"zero_copy", "zero-copy", "let the kernel work on it in place, with no copy"},
    {"on_demand", "paging on demand", "let its pages migrate on demand"},
    {"prefetch", "cudaMemPrefetchAsync", "prefetch it with cudaMemPrefetchAsync"},
    {"rect", "{rect}", "copy it with {rect}{async}"},
    {"loop", "{copy} for each piece", "call {copy} for each {part}"},
    {"batch", "cudaMemcpyBatchAsync", "copy all {part}s with one cudaMemcpyBatchAsync"},
    {"packed", "packing", "pack the {part}s into large copies: {engine}"},
    {"kernel", "a gather kernel", "move the {part}s with a gather kernel"},
});

struct BufferWords {
  std::string_view strategies;
  std::string_view name = "{}";  // Around the transfer's.
  std::string_view if_allocating = "allocate its buffer";
  std::string_view otherwise = if_allocating;
};

constexpr auto buffer_words = std::to_array<BufferWords>({
    {"pageable", "{}", "allocate pageable memory", "keep the buffer as it is"},
    {"registered", "{{register_call}} + {}", "allocate pageable memory, {register} it ({register_call})",
     "{register} the buffer ({register_call})"},
    {"pinned", "{} on pinned memory", "allocate pinned memory ({pin_call})"},
    {"write_combined", "{} on write-combined memory",
     "allocate write-combined memory, which the CPU must never read,"},
    {"managed", "{} of managed memory", "allocate managed memory (cudaMallocManaged)"},
    {"svm", "clSVMAlloc + {}", "allocate shared virtual memory (clSVMAlloc)"},
});

template <class Words, std::size_t count>
Words words_for(const std::array<Words, count>& table, Strategy strategy) {
  const Words* row = row_for(table, strategy);
  return row != nullptr ? *row : Words{};
}

std::string fill_in(std::string_view text, Api api, const Choice& choice, const PlanRequest& request) {
  const ApiRecipes recipes = recipes_for(api);
  std::string engine = fmt::format("{} thread{}", choice.threads, choice.threads == 1 ? "" : "s");
  if (choice.chunk_bytes > 0) engine += fmt::format(", {} chunks", format_size(choice.chunk_bytes));
  const std::string with_calls = fmt::format(
      fmt::runtime(text), fmt::arg("transfer", name_of(choice.strategy.transfer)), fmt::arg("engine", engine),
      fmt::arg("part", request.rows ? "row" : "piece"), fmt::arg("copy", recipes.copy_call),
      fmt::arg("rect", recipes.rect_call), fmt::arg("async", request.compute ? recipes.async_suffix : ""),
      fmt::arg("pin_call", recipes.pin_call), fmt::arg("register", recipes.register_verb),
      fmt::arg("register_call", recipes.register_call));
  const char* verb = request.direction == Direction::h2d ? "Write" : "Read";
  return fmt::format(fmt::runtime(with_calls),
                     fmt::arg("Verb", legs_of(request.direction).size() > 1 ? "Write/Read" : verb));
}

}  // namespace

std::string short_call(Api api, Strategy strategy, Direction direction) {
  const std::string text = fmt::format(fmt::runtime(words_for(buffer_words, strategy).name),
                                       words_for(transfer_words, strategy).name);
  return fill_in(text, api, {strategy}, {.direction = direction});
}

std::string instruction_for(Api api, const Choice& choice, const PlanRequest& request) {
  const BufferWords words = words_for(buffer_words, choice.strategy);
  std::string_view buffer = request.memory == Memory::any ? words.if_allocating : words.otherwise;
  if (choice.allocator == Allocator::huge_pages)
    buffer = "allocate pinned memory from huge pages (copyplan_buffer_allocate_pinned)";
  if (maps_own_huge_pages(api, choice)) buffer = "allocate huge pages, {register} them ({register_call})";
  if (request.memory == Memory::pinned) buffer = "keep the pinned buffer";
  std::string text =
      fmt::format("{} and {}{}.", buffer, words_for(transfer_words, choice.strategy).instruction,
                  choice.wait == Wait::block ? "; sleep rather than spin while it runs" : "");
  text = fill_in(text, api, choice, request);
  text.front() = static_cast<char>(std::toupper(text.front()));
  return text;
}

}  // namespace copyplan
