#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "base/units.hpp"

namespace copyplan::client {

// A thread that calls `look` once per period, and takes none of the program's signals. `look` must not throw.
class Watcher {
 public:
  Watcher(Seconds period, std::function<void()> look);
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher();

 private:
  bool sleep_for(Seconds period);

  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace copyplan::client
