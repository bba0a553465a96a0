#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "planner/model/device.hpp"
#include "planner/model/strategy.hpp"
#include "transfer/payload.hpp"

namespace copyplan {

// Owns an allocation of host memory, or the registration of someone else's. It may outlive what made it.
class HostBuffer {
 public:
  HostBuffer(const HostBuffer&) = delete;
  HostBuffer& operator=(const HostBuffer&) = delete;
  virtual ~HostBuffer() = default;

  std::byte* data() const { return data_; }
  Bytes size() const { return size_; }
  Allocation allocation() const { return allocation_; }

 protected:
  HostBuffer(Allocation allocation, Bytes size) : size_{size}, allocation_{allocation} {}
  void set_data(void* data) { data_ = static_cast<std::byte*>(data); }

 private:
  std::byte* data_ = nullptr;
  Bytes size_;
  Allocation allocation_;
};

// A view of a CUstream or cl_command_queue.
struct Stream {
  void* handle = nullptr;
  bool operator==(const Stream&) const = default;
};

using StreamOwner = std::shared_ptr<void>;

// Owns a plain device allocation.
using DeviceMemory = std::shared_ptr<void>;

// A place in a stream. It can be set again and again.
class Fence {
 public:
  virtual ~Fence() = default;
  virtual bool reached() = 0;
  virtual void wait() = 0;
};

// What the driver knows of the memory at a host address.
struct PinnedRange {
  const std::byte* begin = nullptr;  // The pinned range around it; empty for pageable memory.
  const std::byte* end = nullptr;
  bool kernels_reach_it = false;  // At the same address.

  bool pinned() const { return begin != end; }
  bool holds(const std::byte* data, Bytes size) const { return data >= begin && data + size <= end; }
};

// One entry of the table that move_spans reads on the device.
struct Span {
  std::uint64_t to;
  std::uint64_t from;
  std::uint64_t size;
};

struct PitchedAddress {
  DevicePlace address;
  Bytes pitch = 0;
};

// Unlike a handle, it is never used for a second context.
using ContextId = std::uint64_t;

// A context that lives now. Without a handle it is the device's default one, which has no id until it exists.
struct ContextView {
  void* handle = nullptr;
  std::optional<ContextId> id;
};

// What a DeviceScope must put back.
struct ThreadSettings {
  bool switched = false;
  int capture_mode = 0;
};

// The primitives of one API on one device; strategies are built from them. Calls are thread-safe, need a
// DeviceScope in scope, and only enqueue unless they say otherwise.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const Device& device() const = 0;
  // Why this device does not offer a strategy that its API has.
  virtual std::optional<std::string> lacks(Strategy strategy) = 0;

  // A back end works in one context. These four need no scope, and their defaults suit an API whose contexts
  // live for as long as they are held.
  virtual ContextId context_id() const { return 0; }
  virtual bool context_lives() const { return true; }
  // The context on this device in which this thread means a call to be made.
  virtual ContextView context_for(Stream /*stream*/, const void* /*device_memory*/) const {
    return {.id = context_id()};
  }
  virtual std::shared_ptr<Backend> open_in(ContextView /*other*/) const { return nullptr; }

  // upload_pageable by the fewest calls of the driver, and with no scope. It does nothing, and returns false,
  // if anything about the stream or the memory is unusual.
  virtual bool try_upload_pageable(Stream /*stream*/, const CopyBlock& /*block*/) { return false; }

  // It is ordered with no other.
  virtual StreamOwner make_stream(bool profiling) = 0;
  virtual std::unique_ptr<Fence> make_fence() = 0;
  virtual DeviceMemory allocate_device(Bytes size) = 0;
  // For work in this stream alone. It may be dropped once that work is enqueued, which waits for no stream.
  // Null unless the device has so much room that the application will not miss it.
  virtual DeviceMemory allocate_transient(Stream stream, Bytes size) = 0;
  // Pinned or write-combined, by the vendor's call.
  virtual std::unique_ptr<HostBuffer> allocate_host(Allocation allocation, Bytes size) = 0;
  virtual std::unique_ptr<HostBuffer> register_host(std::byte* data, Bytes size) = 0;

  virtual PinnedRange pinned_range_of(const std::byte* host) = 0;
  // Throws bad_input if the API can tell that the device memory ends before `end`.
  virtual void require_room(DevicePlace end) = 0;
  // An OpenCL buffer may be closed to kernels that write it, as an upload's would, or that read it. CUDA
  // memory may be another context's.
  virtual bool admits_kernels(std::span<const DevicePlace> ends, Direction direction) = 0;
  // Unlike a handle, it names one stream for as long as that has work.
  virtual std::uint64_t identity_of(Stream stream) = 0;
  // The same, for work that must only follow the steps that this thread has put in with `call`. So it may
  // also name a later stream, which is then made to wait for those steps.
  virtual std::uint64_t identity_behind_steps(Stream stream) { return identity_of(stream); }
  // Throws bad_input if the host must not wait for this stream, as while it is captured into a graph.
  virtual void require_waitable(Stream stream) = 0;

  virtual void copy(Stream stream, Direction direction, const CopyBlock& block, Fence* after) = 0;
  // The vendor's plain call: returns once the host memory is free, saying whether the stream has drained too.
  virtual bool copy_plainly(Stream stream, Direction direction, const CopyBlock& block) = 0;
  // The vendor's call that has read its pageable source on return, and waits for as little as it can.
  virtual void upload_pageable(Stream stream, const CopyBlock& block) {
    copy_plainly(stream, Direction::h2d, block);
  }
  virtual void copy_on_device(Stream stream, DevicePlace to, DevicePlace from, Bytes size) = 0;
  // Rows that lie further apart than this take an operation each.
  virtual Bytes max_pitch() const { return max_bytes; }
  virtual void copy_rows(Stream stream, Direction direction, const CopyRows& rows) = 0;
  // One call for each piece, in any order.
  virtual void copy_each(Stream stream, Direction direction, const CopyPieces& pieces) {
    for (const CopyPiece& piece : pieces.list) {
      if (is_empty(piece)) continue;
      copy(stream, direction, {piece.host, {pieces.device_memory, piece.device_offset}, piece.size}, nullptr);
    }
  }
  virtual void copy_batch(Stream stream, Direction direction, const CopyPieces& pieces) = 0;
  virtual void copy_through_map(Stream stream, Direction direction, const CopyBlock& block) = 0;

  // Loading may wait for all streams, or for a compiler. After it, a first launch is as quick as any other.
  virtual bool has_kernels() const = 0;
  virtual void load_kernels() = 0;
  // Kernels that copy between two places that the device can reach. They load themselves if need be.
  virtual void move_rows(Stream stream, PitchedAddress to, PitchedAddress from, Bytes width, Bytes count) = 0;
  virtual void move_spans(Stream stream, void* to, void* from, void* table, Bytes count) = 0;
  // Unpacks an upload's `size` bytes into a strided array, or packs a download's, `unit` bytes at a time. A
  // table of 64-bit numbers follows the packed bytes at the next multiple of 8: the width of a run, the count
  // of axes, the size of the mask, each axis's length and stride from the innermost out, and the mask.
  virtual void move_strided(Stream stream, Direction direction, DevicePlace array, void* packed, Bytes size,
                            Bytes unit) = 0;

  // Runs `step` on another thread when the stream gets there; later work waits for it. It must not throw, and
  // must not call the driver.
  virtual void call(Stream stream, std::function<void()> step) = 0;
  virtual void mark(Stream stream, Fence& fence) = 0;
  virtual void finish(Stream stream, Wait wait) = 0;

 private:
  friend class DeviceScope;
  // Readies this thread for the driver's calls. Throws if the context has died.
  virtual ThreadSettings enter() { return {}; }
  virtual void leave(ThreadSettings /*before*/) noexcept {}
};

class DeviceScope {
 public:
  explicit DeviceScope(Backend& backend) : backend_{backend}, before_{backend.enter()} {}
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() { backend_.leave(before_); }

 private:
  Backend& backend_;
  ThreadSettings before_;
};

// An OpenCL device that works in the host's memory has no need to pin it, so its pages may come at first use.
inline bool pinning_brings_pages(const Device& device) {
  return traits(device.api).pinning_brings_pages || device.kind == DeviceKind::gpu;
}

}  // namespace copyplan
