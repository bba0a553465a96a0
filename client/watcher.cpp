#include "client/watcher.hpp"

#include <pthread.h>

#include "transfer/host/signals.hpp"

namespace copyplan::client {

Watcher::Watcher(Seconds period, std::function<void()> look) {
  const SignalsBlocked blocked;
  thread_ = std::thread{[this, period, look = std::move(look)] {
    pthread_setname_np(pthread_self(), "copyplan-watch");
    while (sleep_for(period)) look();
  }};
}

Watcher::~Watcher() {
  {
    const std::scoped_lock lock{mutex_};
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

bool Watcher::sleep_for(Seconds period) {
  std::unique_lock lock{mutex_};
  return !wake_.wait_for(lock, period, [this] { return stopping_; });
}

}  // namespace copyplan::client
