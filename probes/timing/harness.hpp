#pragma once

#include <algorithm>

#include "probes/jobs.hpp"
#include "probes/timing/pools.hpp"
#include "probes/timing/samples.hpp"
#include "probes/timing/timed_transfer.hpp"
#include "transfer/probe_backend.hpp"
#include "transfer/strategies/strategies.hpp"

namespace copyplan {

// The host memory of one buffer, from its allocation to its release.
struct BufferMemory {
  std::optional<Mapping> mapping;
  std::unique_ptr<HostBuffer> allocation;
  std::unique_ptr<HostBuffer> registration;
  std::unique_ptr<SharedBuffer> shared;
  std::byte* data = nullptr;
  bool fresh = false;  // The caller's memory, never touched.

  // Undoes Harness::prepare.
  void release() {
    shared.reset();
    registration.reset();
    allocation.reset();
  }
};

// Other work that starts before a transfer and is waited for after it, all within the timing.
struct ConcurrentWork {
  std::function<void()> start;
  std::function<void()> finish;
};

// An open device with the memory to time transfers on it. The probes and verify both measure through this.
class Harness {
 public:
  // Takes less than `wanted` bytes as its largest size where the caps or the free memory demand it.
  Harness(std::shared_ptr<ProbeBackend> backend, const ProbeSettings& settings, Bytes wanted);

  ProbeBackend& backend() const { return *backend_; }
  Stream stream() const { return {stream_.get()}; }
  void* device_memory() const { return device_memory_.get(); }
  void* device_word() const { return device_word_.get(); }
  int threads() const { return threads_; }
  Bytes ring_bytes() const { return ring_bytes_; }
  // The largest span that can be timed in this allocation, and in fresh, file or in-place memory.
  Bytes largest(Allocation allocation) const;
  Bytes largest_special() const { return std::min(largest_ / 2, 256 * MiB); }
  StagingEngine& engine();
  // A failure that leaves the driver unusable would make every strategy after it look broken. What this then
  // throws is no Exception, so it ends the job.
  void require_alive_after(Strategy failed, std::string_view reason);

  // What the caller has: nothing for Memory::any. Pageable, warm and pinned memory come from the pools.
  BufferMemory source(Memory memory, Direction direction, Bytes span);
  // Memory that is ready for a strategy of this allocation.
  std::byte* pooled(Allocation allocation, Bytes span) { return pools_.next(allocation, span); }
  // Allocates and registers as the choice needs.
  void prepare(BufferMemory& held, const Choice& choice, Direction direction, Bytes span);

  Sample transfer(const TimedTransfer& copy, std::byte* host, bool check) {
    return transfer(copy, host, check, stream());
  }
  Sample transfer(const TimedTransfer& copy, std::byte* host, bool check, Stream on,
                  const ConcurrentWork& beside = {});
  // The time of each of many uploads in a row, with one wait at the end.
  Sample burst(const Choice& choice, Bytes size, bool check);
  // An upload and a download on two streams, of at most largest_special.
  Sample both_ways(const Choice& choice, Bytes size, std::byte* from, std::byte* into, bool check);
  Sample work_in_place(const TimedTransfer& copy, SharedBuffer& buffer, bool check);

 private:
  void run_kernel(const TimedTransfer& copy, Operand data);
  std::uint32_t read_device_word();
  std::span<std::byte> slot_for(Strategy strategy);

  std::shared_ptr<ProbeBackend> backend_;
  DeviceScope scope_;
  int threads_;
  std::uint8_t value_ = 1;
  Bytes ring_bytes_;
  Bytes largest_;
  Pools::Sizes sizes_;
  Pools pools_;
  StreamOwner stream_;
  DeviceMemory device_memory_;
  DeviceMemory device_word_;
  StreamOwner second_stream_;
  DeviceMemory second_memory_;
  std::unique_ptr<StagingEngine> engine_;
  std::unique_ptr<HostBuffer> slot_;
  std::vector<CopyPiece> pieces_;
};

// The CPU reading a buffer `passes` times; below one, that share of it.
Sample read_on_cpu(std::span<const std::byte> memory, double passes);

// An application's kernel of a given length, in a stream of its own.
class BusyKernel {
 public:
  BusyKernel(Harness& harness, bool profiling)
      : harness_{harness}, stream_{harness.backend().make_stream(profiling)} {
    run(1);  // The first launch may compile it.
    // Doubled until the launch is lost in it.
    std::uint32_t iterations = 1024;
    while (run(iterations) < Seconds{2e-3} && iterations < 1U << 30) iterations *= 2;
    iteration_ = std::min(run(iterations), run(iterations)) / iterations;
  }

  Stream stream() const { return {stream_.get()}; }
  void start(Seconds length) { launch(static_cast<std::uint32_t>(std::min(length / iteration_, 1e9))); }
  void finish() { harness_.backend().finish(stream(), Wait::spin); }

 private:
  void launch(std::uint32_t iterations) {
    harness_.backend().occupy(stream(), iterations, harness_.device_word());
  }

  Seconds run(std::uint32_t iterations) {
    const Seconds start = now();
    launch(iterations);
    finish();
    return now() - start;
  }

  Harness& harness_;
  StreamOwner stream_;
  Seconds iteration_{};
};

}  // namespace copyplan
