#include "control.h"

#include <random>
#include <string>

#include "faults.hpp"
#include "state.hpp"

namespace simulated_cuda {
namespace {

struct Watched {
  long long calls = 0;
  CUresult error = CUDA_SUCCESS;
  std::function<bool()> fails;
};

std::map<std::string, Watched, std::less<>>& watched() {
  static auto* const all = new std::map<std::string, Watched, std::less<>>;
  return *all;
}

Watched& watch(std::string_view function) {
  const auto found = watched().find(function);
  return found != watched().end() ? found->second : watched()[std::string{function}];
}

CUresult note_call(Watched& function) {
  ++function.calls;
  return function.error != CUDA_SUCCESS && function.fails() ? function.error : CUDA_SUCCESS;
}

void set_rule(const char* function, int error, std::function<bool()> fails) {
  const Lock lock{state().mutex};
  watch(function).error = static_cast<CUresult>(error);
  watch(function).fails = std::move(fails);
}

std::size_t bytes_of(const std::set<Range::Kind>& kinds) {
  std::size_t total = 0;
  for (const auto& [start, range] : state().ranges) total += kinds.contains(range.kind) ? range.size : 0;
  return total;
}

}  // namespace

void count_and_inject(std::string_view function, bool matches_wildcard) {
  const CUresult by_name = note_call(watch(function));
  const CUresult by_wildcard = matches_wildcard ? note_call(watch("*")) : CUDA_SUCCESS;
  for (const CUresult result : {by_name, by_wildcard}) require(result == CUDA_SUCCESS, result);
}

}  // namespace simulated_cuda

using namespace simulated_cuda;

void simulated_cuda_fail(const char* function, int nth, int error) {
  set_rule(function, error, [nth, seen = 0LL]() mutable { return nth == 0 || ++seen == nth; });
}

void simulated_cuda_fail_randomly(const char* function, double probability, unsigned seed, int error) {
  set_rule(function, error, [probability, random = std::mt19937{seed}]() mutable {
    return std::bernoulli_distribution{probability}(random);
  });
}

long long simulated_cuda_calls(const char* function) {
  const Lock lock{state().mutex};
  return watch(function).calls;
}

long long simulated_cuda_live(const char* what) {
  using enum Range::Kind;
  const Lock lock{state().mutex};
  const std::map<std::string_view, std::size_t> counts{
      {"pinned_bytes", bytes_of({pinned, registered})},
      {"registered_bytes", bytes_of({registered})},
      {"device_bytes", bytes_of({device, managed})},
      {"contexts", state().contexts.size()},
      {"streams", state().streams.live.size()},
      {"events", state().events.live.size()},
      {"modules", state().modules.live.size()},
      {"graphs", state().graphs.live.size() + state().executables.live.size()}};
  return counts.contains(what) ? static_cast<long long>(counts.at(what)) : -1;
}

void simulated_cuda_set_rates(double pageable, double pinned) {
  const Lock lock{state().mutex};
  state().pageable_rate = pageable;
  state().pinned_rate = pinned;
}

void simulated_cuda_set_delay(int microseconds) {
  const Lock lock{state().mutex};
  state().delay = std::chrono::microseconds{microseconds};
}

void simulated_cuda_reset_controls() {
  const Lock lock{state().mutex};
  watched().clear();
  state().pageable_rate = state().pinned_rate = 0;
  state().delay = default_delay;
}
