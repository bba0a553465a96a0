#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "transfer/mover/mover.hpp"

namespace copyplan {

// A device's movers, one for each context that the application has copied in. A mover's ring, events and
// kernels belong to one context, and die with it. Any number of threads may call this at once.
class ContextMovers {
 public:
  // Beyond this many live contexts, the mover that has been idle longest is freed, which waits for its
  // device.
  static constexpr std::size_t most = 16;

  // `home` serves the calls that name no other context, for as long as its own lives.
  explicit ContextMovers(std::shared_ptr<Backend> home, DeviceMover::Observer observer = {},
                         MoverOptions options = {});

  const Device& device() const { return home_->device(); }

  // The mover for one call of this thread: ask again for each. Either argument may be null.
  std::shared_ptr<DeviceMover> for_call(void* stream = nullptr, const void* device_memory = nullptr);
  // The last that was handed out. Its context may have died since.
  std::shared_ptr<DeviceMover> latest() const;

  // For the movers to come too. One thread at a time may call it.
  void follow(const std::shared_ptr<const ServedProfile>& served);

 private:
  struct Entry {
    ContextId context = 0;
    std::shared_ptr<Backend> backend;
    std::shared_ptr<DeviceMover> mover;
  };

  Entry make_entry(const std::shared_ptr<Backend>& backend) const;
  std::shared_ptr<DeviceMover> find(ContextId context);
  std::shared_ptr<DeviceMover> add(const Entry& entry);

  std::shared_ptr<Backend> home_;
  DeviceMover::Observer observer_;
  MoverOptions options_;
  mutable std::mutex mutex_;
  std::vector<Entry> entries_;  // The latest first. Never empty.
  std::shared_ptr<const ServedProfile> served_;
};

}  // namespace copyplan
