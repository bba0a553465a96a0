#include <sys/syscall.h>
#include <unistd.h>

#include "intercept/reroute/counting.hpp"
#include "intercept/reroute/guest_mover.hpp"
#include "transfer/host/prefault.hpp"

namespace copyplan::intercept {
namespace {

// Its helpers run on the calling thread's node, where that thread would have got its pages by default. They
// are kept, since starting them takes as long as pinning 10 MB with them does. A thread that finds them in
// use works alone.
class PinningPool {
 public:
  explicit PinningPool(int threads) {
    static std::mutex mutex;
    static std::map<std::tuple<int, int, bool>, ThreadPool> pools;
    lock_ = std::unique_lock{mutex, std::try_to_lock};
    if (!lock_) return;
    int node = -1;
    syscall(SYS_getcpu, nullptr, &node, nullptr);
    const std::tuple key{node, threads, has_default_numa_policy()};
    auto found = pools.find(key);
    if (found == pools.end()) {
      const int near = std::min({threads, Topology{}.threads_near(node), most_staging_threads});
      found = pools.try_emplace(key, near, Topology{}.cpus_near(node), false).first;
    }
    pool_ = &found->second;
  }

  ThreadPool& get() { return pool_ ? *pool_ : alone_; }

 private:
  std::unique_lock<std::mutex> lock_;
  ThreadPool* pool_ = nullptr;
  ThreadPool alone_{1, {}};
};

}  // namespace

void pin_with_helpers(int threads, FunctionRef<bool(Prefault)> own_call) {
  const auto start = SteadyClock::now();
  Bytes pinned = 0;
  Bytes prefaulted = 0;
  Seconds own_time{};
  const bool succeeded = own_call([&](std::span<std::byte> memory, bool is_drivers) {
    if (threads == 0) return;
    const auto begun = SteadyClock::now();
    try {
      PinningPool pool{threads};
      prefaulted += (is_drivers ? prefault_shared : prefault_foreign)(memory, pool.get());
    } catch (const std::exception& error) {
      note_failure(error, false);
    }
    pinned += memory.size();
    own_time += SteadyClock::now() - begun;
  });
  if (!succeeded || prefaulted == 0 || !settings().counters) return;
  Prefaulted& counted = settings().counters->pinning;
  counted.all.add(pinned);
  const auto end = SteadyClock::now();
  count_activity(start, end, pinned);
  counted.nanoseconds += nanoseconds(end - start);
  counted.own_nanoseconds += nanoseconds(own_time);
  try {
    counted.plain_nanoseconds += nanoseconds(time_in_small_pages(prefaulted));
  } catch (const std::exception&) {
    counted.plain_nanoseconds += nanoseconds(own_time);  // Then no saving is claimed.
  }
}

}  // namespace copyplan::intercept
