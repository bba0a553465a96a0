#include "transfer/mover/freed_buffers.hpp"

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

  std::unique_ptr<HostBuffer> take(FreedBuffers& freed, Bytes size) {
    return freed.take([&] {
      if (pinned + size > room) throw Exception{Failure::failed, "no room"};
      return std::make_unique<Buffer>(size, pinned);
    });
  }

  const Device device{.id = "made-up"};
  Bytes pinned = 0;
  Bytes room = max_bytes;
};

TEST_CASE_FIXTURE(Driver, "a freed buffer is neither released nor handed out again") {
  FreedBuffers freed{device};
  take(freed, 100);
  CHECK(pinned == 100);
  const auto next = take(freed, 100);
  CHECK(pinned == 200);
}

TEST_CASE_FIXTURE(Driver,
                  "all movers together keep half of the pin budget, and the oldest buffer goes first") {
  FreedBuffers freed{device};
  FreedBuffers other{device};
  freed.limit(1000);
  other.limit(1000);
  for (const Bytes size : {100, 200, 300, 501}) take(freed, size);
  CHECK(pinned == 500);
  take(other, 10);
  CHECK(pinned == 500);
}

TEST_CASE_FIXTURE(Driver, "kept buffers are released when an allocation fails, and with their keeper") {
  std::optional<FreedBuffers> freed{device};
  room = 250;
  take(*freed, 100);
  auto held = take(*freed, 200);
  CHECK(pinned == 200);
  CHECK_THROWS_WITH(take(*freed, 100), "no room");
  take(*freed, 10);
  freed.reset();
  CHECK(pinned == 200);
  held.reset();
  CHECK(pinned == 0);
}

}  // namespace
}  // namespace copyplan::test
