#pragma once

#include <string>
#include <vector>

#include "planner/model/plan.hpp"

namespace copyplan {

// The lines of C that carry out a choice. docs/advise.md lists the names that they take for granted.
struct Calls {
  std::vector<std::string> once;     // Per buffer, before its first transfer.
  std::vector<std::string> each;     // Per transfer.
  std::vector<std::string> finally;  // Per buffer, after its last.
};

// With several streams, the copy runs beside a kernel; with several chunks too, they form a pipeline.
Calls calls_for(Api api, const Choice& choice, const PlanRequest& request, const OverlapAdvice& overlap = {});
Calls calls_for(const TransferPlan& plan);

// A few words, such as "cudaMemcpy" or "cudaHostRegister + copy".
std::string short_call(Api api, Strategy strategy, Direction direction);

// One sentence, such as "Keep the buffer as it is and stage it: 8 threads, 512 KiB chunks."
std::string instruction_for(Api api, const Choice& choice, const PlanRequest& request);

}  // namespace copyplan
