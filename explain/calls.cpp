#include "explain/calls.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "explain/vendor_calls.hpp"
#include "planner/cost/strategy_set.hpp"

namespace copyplan {
namespace {

bool runs_in_library(Strategy strategy) {
  return uses_staging(strategy) || strategy.transfer == Transfer::kernel;
}

std::string library_copy(const PlanRequest& request, Strategy strategy, Direction direction,
                         std::string_view stream) {
  std::string_view suffix;
  std::string_view what = "bytes";
  if (strategy.transfer != Transfer::staged) {
    suffix = request.rows ? "_rows" : "_pieces";
    what = "&rows";
  }
  const bool up = direction == Direction::h2d;
  const std::string arguments = suffix == "_pieces"
                                    ? "device, pieces, count"
                                    : fmt::format("{}, {}", up ? "device, 0, host" : "host, device, 0", what);
  return fmt::format("copyplan_{}{}(mover, {}, {}, NULL);", up ? "upload" : "download", suffix, arguments,
                     stream);
}

void append_lines(std::vector<std::string>& lines, const std::vector<std::string>& more) {
  lines.insert(lines.end(), more.begin(), more.end());
}

}  // namespace

Calls calls_for(Api api, const Choice& choice, const PlanRequest& request) {
  const Strategy strategy = choice.strategy;
  const bool cuda = api == Api::cuda;
  const bool library_buffer = choice.allocator == Allocator::huge_pages;
  Calls calls;
  if (runs_in_library(strategy) || library_buffer) {
    calls.once = {"copyplan_client_open(NULL, &client);  // once per process, as is the mover",
                  cuda ? "copyplan_mover_create_cuda(client, ordinal, &mover);"
                       : "copyplan_mover_create_for_queue(client, queue, &mover);"};
    if (uses_staging(strategy)) calls.once.emplace_back("copyplan_mover_prepare(mover);");
  }

  const std::string_view span = request.rows && request.pitch ? "(height - 1) * pitch + width" : "bytes";
  if (library_buffer) {
    calls.once.push_back(fmt::format("copyplan_buffer_allocate_pinned(mover, {}, &buffer);", span));
    calls.once.emplace_back("host = copyplan_buffer_data(buffer);");
    calls.finally = {"copyplan_buffer_free(buffer);"};
  } else if (request.memory != Memory::pinned) {
    const Calls life = cuda ? cuda_buffer_calls(strategy, span) : opencl_buffer_calls(strategy, span);
    append_lines(calls.once, life.once);
    calls.finally = life.finally;
    if (request.memory == Memory::any &&
        (strategy.allocation == Allocation::pageable || strategy.allocation == Allocation::registered)) {
      calls.once.insert(calls.once.begin(), fmt::format("host = malloc({});", span));
      calls.finally.emplace_back("free(host);");
    }
  }

  for (const Direction direction : legs_of(request.direction)) {
    if (runs_in_library(strategy)) {
      calls.each.push_back(library_copy(request, strategy, direction, cuda ? "stream" : "queue"));
      continue;
    }
    // A round trip in place launches its kernel once.
    for (std::string& line :
         cuda ? cuda_transfer_calls(strategy, direction) : opencl_transfer_calls(strategy, direction)) {
      if (std::find(calls.each.begin(), calls.each.end(), line) == calls.each.end())
        calls.each.push_back(std::move(line));
    }
  }
  if (!runs_in_library(strategy)) append_lines(calls.each, wait_calls(api, choice.wait));
  return calls;
}

}  // namespace copyplan
