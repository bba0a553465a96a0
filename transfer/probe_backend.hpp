#pragma once

#include "transfer/backend.hpp"

namespace copyplan {

// Data as a kernel is handed it.
struct Operand {
  void* memory = nullptr;
  bool is_svm = false;
};

// Host memory that kernels work on in place. It is the host's, except between lend and reclaim.
class SharedBuffer : public HostBuffer {
 public:
  virtual Operand lend(Stream stream) = 0;
  // Waits for the stream, and until the host can use the memory at full speed.
  virtual void reclaim(Stream stream) = 0;

 protected:
  using HostBuffer::HostBuffer;
};

// A back end with what the probes need to stand in for an application. No mover sees this part.
class ProbeBackend : public Backend {
 public:
  virtual Bytes free_device_bytes() = 0;
  // Whether the driver may refuse to pin memory long before the host runs short of it.
  virtual bool limits_pinning() const { return false; }
  // Has the device start on what was enqueued, where a driver might hold that back until the next wait.
  virtual void flush(Stream /*stream*/) {}
  // For an in-place strategy. `data` is the memory for a pageable or registered one; the others allocate.
  virtual std::unique_ptr<SharedBuffer> share(Strategy strategy, Direction direction, std::byte* data,
                                              Bytes size) = 0;

  // Kernels that stand in for an application's. The first adds all bytes to the 32-bit word at `sum`; the
  // second stores `value` in every byte; the third keeps every compute unit busy.
  virtual void consume(Stream stream, Operand data, Bytes size, void* sum) = 0;
  virtual void produce(Stream stream, Operand data, Bytes size, std::uint8_t value) = 0;
  virtual void occupy(Stream stream, std::uint32_t iterations, void* sink) = 0;

  // The ways in which an application can create a buffer, by their flags; the first is the plain one. `host`
  // is used by those that take a host pointer.
  virtual std::span<const std::string_view> buffer_ways() const { return {}; }
  virtual DeviceMemory create_buffer_as(std::string_view /*way*/, std::byte* /*host*/, Bytes size) {
    return allocate_device(size);
  }
};

// The devices of an API, with their drivers' versions as the only part of their fingerprints. Throws, saying
// what to install, if there are none.
std::vector<Device> list_devices(Api api);

// Opens one of those in a context of its own (OpenCL) or the primary one (CUDA).
std::shared_ptr<ProbeBackend> open_backend(const Device& device);

}  // namespace copyplan
