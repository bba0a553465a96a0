#pragma once

#include <memory>
#include <string>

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

}  // namespace copyplan::client

// A mover that is kept supplied with its device's latest profile.
struct copyplan_mover final : copyplan::client::ProfileListener {
 public:
  copyplan_mover(copyplan_client* client, std::shared_ptr<copyplan::Backend> backend);
  ~copyplan_mover();

  copyplan::ContextMovers& movers() const { return *movers_.get(); }
  const std::string& device_id() const { return key_.selector; }
  std::string explain(copyplan::Fallback fallback) const;

 private:
  void follow(const std::shared_ptr<const copyplan::ServedProfile>& served) override;

  copyplan::client::ProcessBound<std::unique_ptr<copyplan::ContextMovers>> movers_;
  std::shared_ptr<copyplan::client::ProfileCache> client_;
  copyplan::client::DeviceKey key_;
};
