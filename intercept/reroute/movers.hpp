#pragma once

#include <list>
#include <mutex>

#include "intercept/reroute/guest_mover.hpp"

namespace copyplan::intercept {

// A mover for each of the program's contexts and devices. OpenCL's images have one of their own, since a
// driver may be quick with buffers and slow with images.
class Movers {
 public:
  // Null, with the reason, if there is none. Threads that come while one is made wait for it.
  std::shared_ptr<GuestMover> for_copy(const Copy& copy, Reason& reason);
  void release(void* opencl_context);

 private:
  struct Key {
    Api api;
    Word context;
    Word device;
    bool images;
    bool operator==(const Key&) const = default;
  };
  struct Entry {
    Key key;
    SteadyClock::time_point used;
    std::timed_mutex making;  // It guards the rest.
    std::shared_ptr<GuestMover> mover;
    Reason reason = Reason::our_failure;
    SteadyClock::time_point next_try;
  };

  static Key key_of(const Copy& copy);
  static void make_mover(Entry& entry);
  std::shared_ptr<Entry> entry_for(const Key& key);
  void retire(FunctionRef<bool(Entry&)> is_unwanted);

  std::mutex mutex_;
  std::list<std::shared_ptr<Entry>> entries_;
};

}  // namespace copyplan::intercept
