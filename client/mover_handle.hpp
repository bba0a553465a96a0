#pragma once

#include <memory>
#include <string>

#include "client/boundary.hpp"
#include "client/profile_cache.hpp"
#include "transfer/mover/context_movers.hpp"

namespace copyplan::client {

[[noreturn]] void refuse_in_child();

// Holds something of a driver's. A forked child may neither use nor destroy it, and so leaks it.
template <class Pointer>
class ProcessBound {
 public:
  explicit ProcessBound(Pointer pointer) : pointer_{std::move(pointer)} {}
  ProcessBound(const ProcessBound&) = delete;
  ProcessBound& operator=(const ProcessBound&) = delete;
  ~ProcessBound() {
    if (here()) std::destroy_at(&pointer_);
  }

  bool here() const { return process_ == this_process(); }

  const Pointer& get() const {
    if (!here()) [[unlikely]]
      refuse_in_child();
    return pointer_;
  }

 private:
  union {
    Pointer pointer_;
  };
  std::uint32_t process_ = this_process();
};

// A device's movers, kept supplied with its latest profile.
class SubscribedMovers final : public ProfileListener {
 public:
  SubscribedMovers(copyplan_client* client, std::shared_ptr<Backend> backend);
  ~SubscribedMovers();

  ContextMovers& movers() const { return *movers_.get(); }
  const std::string& device_id() const { return key_.selector; }
  std::string explain(Fallback fallback) const;

 private:
  void follow(const std::shared_ptr<const ServedProfile>& served) override;

  ProcessBound<std::unique_ptr<ContextMovers>> movers_;
  std::shared_ptr<ProfileCache> client_;
  DeviceKey key_;
};

// The outcome's tag is checked first, so that a refused call has copied nothing.
template <class Copy>
copyplan_status reporting(copyplan_outcome* outcome, Copy&& copy) {
  return guarded([&] {
    if (outcome != nullptr) tagged_output(outcome, "outcome");
    const CopyOutcome made = copy();
    if (outcome == nullptr) return;
    describe(made.choice, *outcome);
    outcome->fallback = static_cast<copyplan_fallback>(made.fallback);
  });
}

}  // namespace copyplan::client

struct copyplan_mover {
  std::shared_ptr<copyplan::client::SubscribedMovers> shared;
  copyplan::Access access = copyplan::Access::shared;

  copyplan::ContextMovers& movers() const { return shared->movers(); }
};
