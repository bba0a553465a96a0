#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "transfer/backend.hpp"
#include "transfer/mover/outcome.hpp"

namespace copyplan {

// Decides when a mover's kernels are loaded. On CUDA that waits for every kernel that is running, and on
// OpenCL it runs a compiler. No profile can tell how long either takes.
class KernelLoader {
 public:
  explicit KernelLoader(Backend& backend) : backend_{backend} {}

  // For a copy that would take `saving` longer without a kernel. If none, it may go on to load them.
  Fallback refusal(Seconds saving);
  // Throws if they cannot be loaded. Every copy is then refused, until a later call succeeds.
  void load();
  std::string failure() const;

 private:
  Backend& backend_;
  mutable std::mutex mutex_;
  Seconds forgone_{};
  std::optional<std::string> failure_;
};

}  // namespace copyplan
