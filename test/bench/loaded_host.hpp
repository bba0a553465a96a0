#pragma once

#include <sys/types.h>

#include <string_view>
#include <vector>

namespace copyplan::bench {

// With this argument the program only spins, until its parent has gone.
inline constexpr std::string_view spin_argument = "--spin";
[[noreturn]] void spin();

// Processes that each keep a core busy for as long as this lives.
class Spinners {
 public:
  explicit Spinners(int count);
  Spinners(const Spinners&) = delete;
  Spinners& operator=(const Spinners&) = delete;
  ~Spinners();

 private:
  std::vector<pid_t> processes_;
};

int usable_cores();
// Every thread of the process, for good.
void hold_to_cores(int count);

}  // namespace copyplan::bench
