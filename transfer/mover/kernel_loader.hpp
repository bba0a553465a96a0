#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "base/error.hpp"
#include "transfer/backend.hpp"
#include "transfer/mover/outcome.hpp"

namespace copyplan {

// Decides when a mover's kernels are loaded. On CUDA that waits for every kernel that is running, and on
// OpenCL it runs a compiler. No profile can tell how long either takes.
class KernelLoader {
 public:
  explicit KernelLoader(Backend& backend) : backend_{backend} {}

  // For a copy that would take `saving` longer without a kernel. If none, it may go on to load them.
  Fallback refusal(Seconds saving) {
    if (backend_.has_kernels()) return Fallback::none;
    const std::lock_guard lock{mutex_};
    if (failure_) return Fallback::strategy_failed;
    forgone_ += saving;
    return forgone_ >= assumed_price ? Fallback::none : Fallback::not_yet_repaid;
  }

  // Throws if they cannot be loaded. Every copy is then refused, until a later call succeeds.
  void load() {
    try {
      if (!backend_.has_kernels()) backend_.load_kernels();
    } catch (const Exception& error) {
      const std::lock_guard lock{mutex_};
      failure_ = error.what();
      throw;
    }
  }

  std::string failure() const {
    const std::lock_guard lock{mutex_};
    return failure_.value_or("");
  }

 private:
  // High enough that a program with a few such copies never waits, and low enough to be lost in one with
  // many.
  static constexpr Seconds assumed_price{0.25};

  Backend& backend_;
  mutable std::mutex mutex_;
  Seconds forgone_{};
  std::optional<std::string> failure_;
};

}  // namespace copyplan
