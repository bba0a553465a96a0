#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "planner/model/device.hpp"
#include "transfer/backend.hpp"

namespace copyplan {

// Puts off releasing the pinned buffers that callers have freed. Giving one back to the driver waits for
// every kernel that is running, and holds up other threads' launches meanwhile. None is ever used again,
// since only that wait would show that the caller's own copies are done with it.
class FreedBuffers {
 public:
  // For a device, over all movers of the process.
  static constexpr Bytes most_kept = GiB;

  explicit FreedBuffers(const Device& device);

  // The rings may take half of the budget, and this the other half.
  void limit(std::optional<Bytes> pin_budget);

  // What `allocate` gives. If that fails, those kept are released and it is tried again. Once this object has
  // gone, freeing the result releases it.
  std::unique_ptr<HostBuffer> take(const std::function<std::unique_ptr<HostBuffer>()>& allocate);

 private:
  class Loan;
  struct Kept {
    std::shared_ptr<void> reservation;
    std::unique_ptr<HostBuffer> buffer;
  };
  // The part that loans refer to. Buffers leave it to be released, which is never done under its lock.
  struct Store {
    Device account;
    std::mutex mutex;
    Bytes cap = most_kept;
    std::list<Kept> kept;  // The oldest first.

    void keep(std::unique_ptr<HostBuffer>& buffer);
    std::list<Kept> take_all();
  };

  std::shared_ptr<Store> store_ = std::make_shared<Store>();
};

}  // namespace copyplan
