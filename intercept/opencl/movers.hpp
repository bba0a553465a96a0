#pragma once

#include <chrono>
#include <list>
#include <memory>
#include <mutex>

#include "intercept/reroute/guest_mover.hpp"
#include "transfer/opencl/loader.hpp"

namespace copyplan::intercept::opencl {

// Images are timed apart from buffers, since a driver may be quick with one and slow with the other.
struct MoverKey {
  cl_context context;
  cl_device_id device;
  bool images;
  bool operator==(const MoverKey&) const = default;
};

// A mover in one of the program's contexts, which it keeps alive.
class ContextMover {
 public:
  explicit ContextMover(const MoverKey& key);

  GuestMover& mover() { return mover_; }
  // In order, and with nothing in it that waits for the program.
  cl_command_queue own_queue();

 private:
  MoverKey key_;
  GuestMover mover_;
  std::once_flag queue_made_;
  copyplan::opencl::Owned<cl_command_queue> queue_;
};

// A mover goes when the program releases its context. A program may release that first and copy afterwards,
// through a queue, so their number is limited too.
class Movers {
 public:
  // Null if there are too many, and for good if it could not be made.
  std::shared_ptr<ContextMover> find_or_make(const MoverKey& key);
  void release(cl_context context);

 private:
  using Clock = std::chrono::steady_clock;
  struct Entry {
    MoverKey key;
    Clock::time_point used;
    std::shared_ptr<ContextMover> mover;
  };

  void retire(auto unwanted);

  std::mutex mutex_;
  std::list<Entry> entries_;
};

}  // namespace copyplan::intercept::opencl
