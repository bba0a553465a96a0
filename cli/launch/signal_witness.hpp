#pragma once

#include <sys/types.h>

#include <cstdint>

namespace copyplan::cli {

// A signal does not say whether it was sent to this process alone, or to its whole process group or job. So
// an idle child keeps every signal pending, and one that it has got too was sent to all. The child is
// `sleep`, because a fork of ours would also get what is sent to copyplan by name. The caller must block all
// signals.
class SignalWitness {
 public:
  SignalWitness();
  SignalWitness(const SignalWitness&) = delete;
  SignalWitness& operator=(const SignalWitness&) = delete;
  ~SignalWitness();

  // Of a signal that this process has just received. Each is witnessed once.
  bool saw(int number);

  // Drops the signals that only the witness got.
  void forget();

 private:
  void collect();
  void drop(std::uint64_t signals);

  pid_t process_;
  std::uint64_t seen_ = 0;  // A bit for each signal.
};

}  // namespace copyplan::cli
