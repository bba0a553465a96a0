#include "transfer/mover/kernel_loader.hpp"

#include "base/error.hpp"

namespace copyplan {
namespace {

// High enough that a program with a few such copies never waits, and low enough to be lost in one with many.
constexpr Seconds assumed_price{0.25};

}  // namespace

Fallback KernelLoader::refusal(Seconds saving) {
  if (backend_.has_kernels()) return Fallback::none;
  const std::lock_guard lock{mutex_};
  if (failure_) return Fallback::strategy_failed;
  forgone_ += saving;
  return forgone_ >= assumed_price ? Fallback::none : Fallback::not_yet_repaid;
}

void KernelLoader::load() {
  try {
    if (!backend_.has_kernels()) backend_.load_kernels();
  } catch (const Exception& error) {
    const std::lock_guard lock{mutex_};
    failure_ = error.what();
    throw;
  }
}

std::string KernelLoader::failure() const {
  const std::lock_guard lock{mutex_};
  return failure_.value_or("");
}

}  // namespace copyplan
