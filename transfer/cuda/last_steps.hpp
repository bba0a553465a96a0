#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "transfer/cuda/context.hpp"

namespace copyplan::cuda {

// For a driver without stream ids. A new stream may get the handle of one that was destroyed and still has
// work. So an event follows each thread's last step in each handle, and later work can be made to wait for
// it. In the same stream, that wait changes nothing.
class LastSteps {
 public:
  explicit LastSteps(ContextOwner context) : context_{std::move(context)} {}

  void note(CUstream stream) {
    CUevent created = nullptr;
    check(driver().cuEventCreate(&created, CU_EVENT_DISABLE_TIMING), "create an event");
    Event event{created, [context = context_](CUevent owned) {
                  context->release([&](const Driver& api) { api.cuEventDestroy(owned); });
                }};
    check(driver().cuEventRecord(created, stream), "record an event");
    const std::lock_guard lock{mutex_};
    events_[{std::this_thread::get_id(), stream}].swap(event);
  }

  void follow(CUstream stream) {
    std::unique_lock lock{mutex_};
    std::erase_if(
        events_, [](const auto& entry) { return driver().cuEventQuery(entry.second.get()) == CUDA_SUCCESS; });
    const auto found = events_.find({std::this_thread::get_id(), stream});
    if (found == events_.end()) return;
    const Event event = found->second;
    lock.unlock();  // Enqueuing may wait for another thread's pageable copy.
    check(driver().cuStreamWaitEvent(stream, event.get(), 0), "use the stream");
  }

 private:
  using Event = std::shared_ptr<CUevent_st>;

  ContextOwner context_;
  std::mutex mutex_;
  std::map<std::pair<std::thread::id, CUstream>, Event> events_;
};

}  // namespace copyplan::cuda
