#include "transfer/strategies/strategies.hpp"

#include <fmt/core.h>

#include <exception>

#include "base/error.hpp"

namespace copyplan {
namespace {

[[noreturn]] void refuse_shape(const Route& route, const char* shape) {
  throw Exception{Failure::bad_input,
                  fmt::format("{} cannot move {}", name_of(route.choice.strategy), shape)};
}

void enqueue(const Route& route, const CopyBlock& block) {
  switch (route.choice.strategy.transfer) {
    case Transfer::copy:
      return route.backend.copy(route.stream, route.direction, block, nullptr);
    case Transfer::map:
      return route.backend.copy_through_map(route.stream, route.direction, block);
    case Transfer::staged:
      return run_staged(route, block);
    default:
      refuse_shape(route, "a contiguous block");
  }
}

void enqueue(const Route& route, const CopyPieces& pieces) {
  switch (route.choice.strategy.transfer) {
    case Transfer::loop:
      return run_loop(route, pieces);
    case Transfer::batch:
      return route.backend.copy_batch(route.stream, route.direction, pieces);
    case Transfer::packed:
      return run_packed(route, pieces);
    case Transfer::kernel:
      return run_kernel(route, pieces);
    default:
      refuse_shape(route, "pieces");
  }
}

void enqueue(const Route& route, const CopyRows& rows) {
  switch (route.choice.strategy.transfer) {
    case Transfer::rect:
      return route.backend.copy_rows(route.stream, route.direction, rows);
    case Transfer::packed:
      return run_packed(route, rows);
    case Transfer::kernel:
      return run_kernel(route, rows);
    case Transfer::loop:
    case Transfer::batch:
      return enqueue(route, CopyPieces{rows.device.memory, pieces_of(rows)});
    default:
      refuse_shape(route, "a rectangle");
  }
}

}  // namespace

bool needs_engine(Strategy strategy, const Payload& payload) {
  // The gather kernel borrows the engine's table.
  return uses_staging(strategy) ||
         (strategy.transfer == Transfer::kernel && std::holds_alternative<CopyPieces>(payload));
}

bool run_strategy(const Route& route, const Payload& payload) {
  const auto* block = std::get_if<CopyBlock>(&payload);
  if (block && route.choice.strategy == pageable_copy) {
    return route.backend.copy_plainly(route.stream, route.direction, *block);
  }
  std::exception_ptr failure;
  try {
    std::visit([&](const auto& shape) { enqueue(route, shape); }, payload);
  } catch (const Exception&) {
    // What was enqueued before the failure still uses the caller's memory.
    failure = std::current_exception();
  }
  route.backend.finish(route.stream, route.choice.wait);
  if (failure) std::rethrow_exception(failure);
  return true;
}

}  // namespace copyplan
