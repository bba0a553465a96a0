#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "planner/model/profile.hpp"
#include "transfer/host_buffer.hpp"
#include "transfer/payload.hpp"

namespace copyplan {

class Backend;

// Why a copy was made by the vendor's plain call although a plan might have done better.
enum class Fallback {
  none,
  no_profile,
  not_yet_repaid,  // Setting up the ring would have cost more than it has saved so far.
  ring_busy,       // Other copies hold the rings, or are in the way of registering.
  pinning_failed,  // Mover::last_pinning_error has the driver's words.
};
constexpr auto names_of(Fallback /*tag*/) {
  return spelled("none", "no_profile", "not_yet_repaid", "ring_busy", "pinning_failed");
}

struct CopyOutcome {
  Choice choice;
  Fallback fallback = Fallback::none;
};

// An asynchronous copy. Destroying it waits.
class Completion {
 public:
  virtual ~Completion() = default;
  virtual CopyOutcome outcome() const = 0;
  virtual bool done() = 0;
  virtual void wait() = 0;
};

// Carries out plans on one device. Any number of threads may call it at once; a forked child may not. Calls
// throw Error, and leave the thread's current CUDA context as it was. A `stream` is a CUstream (null for the
// default stream) or a cl_command_queue, and every copy is ordered after the work already in it.
class DeviceMover {
 public:
  // Takes the caller's own ordinal. It works in the thread's current context if that is on this device,
  // else in the device's primary context, which is the CUDA runtime's.
  static std::unique_ptr<DeviceMover> for_cuda(int ordinal);
  static std::unique_ptr<DeviceMover> for_opencl(void* context, void* device_id);
  static std::unique_ptr<DeviceMover> for_backend(std::shared_ptr<Backend> backend);
  virtual ~DeviceMover() = default;

  virtual const Device& device() const = 0;

  // Plans from this profile from now on. Null means none.
  virtual void follow(std::shared_ptr<const ServedProfile> served) = 0;

  // Sets up the ring and its threads now, not once they would have paid for themselves.
  virtual void prepare() = 0;

  // On return the host memory may be reused or, after a download, read; later work in the stream sees an
  // upload. The direction is h2d or d2h.
  virtual CopyOutcome move(Direction direction, const Payload& payload, void* stream) = 0;

  // Later work in the stream runs after the copy. The host memory is in use until the ticket is done.
  virtual std::unique_ptr<Completion> start(Direction direction, const CopyBlock& block, void* stream) = 0;

  // As planned for `reuse` transfers: ordinary or pinned. Never write-combined, which a CPU can barely read.
  virtual std::unique_ptr<HostBuffer> allocate(Bytes size, Direction direction, std::uint64_t reuse) = 0;
  // By whichever allocator is faster at this size.
  virtual std::unique_ptr<HostBuffer> allocate_pinned(Bytes size) = 0;
  virtual std::unique_ptr<HostBuffer> register_memory(std::byte* data, Bytes size) = 0;

  virtual std::string last_pinning_error() const = 0;
};

// Device::id for the caller's own handles, found without opening a context.
std::string cuda_device_id(int ordinal);
std::string opencl_device_id(void* device_id);

// The caller's ordinal of the device that owns a CUDA device pointer.
int cuda_ordinal_of(const void* device_pointer);

struct OpenClHandles {
  void* context = nullptr;
  void* device_id = nullptr;
};
OpenClHandles opencl_handles_of(void* queue);

}  // namespace copyplan
