#pragma once

#include <string>
#include <vector>

#include "planner/model/request.hpp"

namespace copyplan {

// The lines of C that carry out a choice.
struct Calls {
  std::vector<std::string> once;     // Per buffer, before its first transfer.
  std::vector<std::string> each;     // Per transfer.
  std::vector<std::string> finally;  // Per buffer, after its last.
};

Calls calls_for(Api api, const Choice& choice, const PlanRequest& request);

// A few words, such as "cudaMemcpy" or "cudaHostRegister + copy".
std::string short_call(Api api, Strategy strategy, Direction direction);

// One sentence, such as "Keep the buffer as it is and stage it: 8 threads, 512 KiB chunks."
std::string instruction_for(Api api, const Choice& choice, const PlanRequest& request);

}  // namespace copyplan
