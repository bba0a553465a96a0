#include <doctest/doctest.h>

#include <atomic>

#include "test/transfer/backends.hpp"
#include "transfer/mover/mover.hpp"
#include "transfer/opencl/api.hpp"
#include "transfer/opencl/context.hpp"

// What PoCL forgives, or punishes only with time, shows in the calls that are made.
namespace copyplan::test {
namespace {

using opencl::cl;
using opencl::Loader;

// Counts the calls of one of the loader's functions while it lives.
template <auto member>
class Counted {
 public:
  Counted() {
    calls_ = 0;
    real_ = std::exchange(entry(), [](auto... arguments) {
      ++calls_;
      return real_(arguments...);
    });
  }
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  ~Counted() { entry() = real_; }

  int calls() const { return calls_; }

 private:
  static auto& entry() { return const_cast<Loader&>(cl()).*member; }

  static inline std::remove_cvref_t<decltype(cl().*member)> real_ = nullptr;
  static inline std::atomic<int> calls_{0};
};

struct Queue {
  std::vector<std::byte> read(Stream from) {
    std::vector<std::byte> back(data.size());
    backend->copy_plainly(from, Direction::d2h, {back.data(), {memory.get()}, back.size()});
    return back;
  }

  std::shared_ptr<ProbeBackend> backend = opencl::open(0);
  DeviceMover mover{backend};
  StreamOwner queue = backend->make_stream(false);
  cl_context context = static_cast<cl_context>(opencl::context_of(queue.get()));
  std::vector<std::byte> data = noise(8000, 1);
  DeviceMemory memory = backend->allocate_device(data.size());
};

TEST_CASE_FIXTURE(Queue, "a thousand pieces take one pair of barriers on an out-of-order queue") {
  const auto unordered = opencl::create("create a queue", cl().clCreateCommandQueue, context,
                                        static_cast<cl_device_id>(opencl::device_of(queue.get())),
                                        cl_command_queue_properties{CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE});
  std::vector<CopyPiece> list;
  for (Bytes at = 0; at < data.size(); at += 8) list.push_back({&data[at], at, 8});
  const Counted<&Loader::clEnqueueBarrierWithWaitList> barriers;
  const Counted<&Loader::clEnqueueWriteBuffer> writes;
  mover.move(Direction::h2d, CopyPieces{memory.get(), list}, unordered.get());
  CHECK(barriers.calls() == 2);
  CHECK(writes.calls() == 1000);
  CHECK((read({unordered.get()}) == data));
}

TEST_CASE_FIXTURE(Queue, "preparing builds the kernels and launches each once") {
  const Counted<&Loader::clBuildProgram> builds;
  const Counted<&Loader::clEnqueueNDRangeKernel> launches;
  mover.prepare();
  mover.prepare();
  CHECK(builds.calls() == 1);
  CHECK(launches.calls() == 2);
}

TEST_CASE_FIXTURE(Queue, "the queue is flushed behind each event that is waited for") {
  const Counted<&Loader::clFlush> flushes;
  backend->call({queue.get()}, [] {});
  CHECK(flushes.calls() == 1);
  const auto completion =
      mover.start(Direction::h2d, CopyBlock{data.data(), {memory.get()}, data.size()}, queue.get());
  CHECK(flushes.calls() == 2);
  while (!completion->done()) std::this_thread::yield();
}

TEST_CASE_FIXTURE(Queue, "memory that the application pinned with OpenCL is copied as pageable memory") {
  auto* const handle = static_cast<cl_command_queue>(queue.get());
  const auto own = opencl::create_buffer(context, CL_MEM_ALLOC_HOST_PTR, data.size(), nullptr);
  std::byte* const mapped = opencl::map_buffer(handle, own.get(), CL_MAP_WRITE, 0, data.size());
  std::ranges::copy(data, mapped);
  const auto completion = mover.start(Direction::h2d, CopyBlock{mapped, {memory.get()}, data.size()}, handle);
  completion->wait();
  CHECK(completion->outcome().choice.strategy == pageable_copy);
  cl().clEnqueueUnmapMemObject(handle, own.get(), mapped, 0, nullptr, nullptr);
  CHECK((read({handle}) == data));
}

}  // namespace
}  // namespace copyplan::test
