#include "transfer/mover/buffer_cache.hpp"

#include <doctest/doctest.h>

#include "base/error.hpp"

namespace copyplan::test {
namespace {

// Counts what it has handed out, and holds no memory.
struct Driver {
  class Buffer final : public HostBuffer {
   public:
    Buffer(Bytes size, Bytes& pinned) : HostBuffer{Allocation::pinned, size}, pinned_{pinned} {
      pinned_ += size;
    }
    ~Buffer() override { pinned_ -= size(); }

   private:
    Bytes& pinned_;
  };

  std::unique_ptr<HostBuffer> take(BufferCache& cache, Bytes size) {
    return cache.take(size, [&] {
      if (pinned + size > room) throw Exception{Failure::failed, "no room"};
      return std::make_unique<Buffer>(size, pinned);
    });
  }

  const Device device{.id = "made-up"};
  Bytes pinned = 0;
  Bytes room = max_bytes;
};

TEST_CASE_FIXTURE(Driver, "a freed buffer serves a later allocation of about its size") {
  BufferCache cache{device};
  take(cache, 100);
  CHECK(take(cache, 60)->size() == 60);
  CHECK(pinned == 100);
  take(cache, 50);
  take(cache, 101);
  CHECK(pinned == 251);
}

TEST_CASE_FIXTURE(Driver,
                  "all movers together keep half of the pin budget, and the oldest buffer goes first") {
  BufferCache cache{device};
  BufferCache other{device};
  cache.limit(1000);
  other.limit(1000);
  for (const Bytes size : {100, 200, 300, 501}) take(cache, size);
  CHECK(pinned == 500);
  take(other, 10);
  CHECK(pinned == 500);
}

TEST_CASE_FIXTURE(Driver, "kept buffers are released when an allocation fails, and with the cache") {
  std::optional<BufferCache> cache{device};
  room = 250;
  take(*cache, 100);
  auto held = take(*cache, 200);
  CHECK(pinned == 200);
  CHECK_THROWS_WITH(take(*cache, 100), "no room");
  take(*cache, 10);
  cache.reset();
  CHECK(pinned == 200);
  held.reset();
  CHECK(pinned == 0);
}

}  // namespace
}  // namespace copyplan::test
