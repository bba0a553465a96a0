#pragma once

#include <vector>

#include "planner/model/profile.hpp"
#include "transfer/probe_backend.hpp"

namespace copyplan {

// How a payload lies in memory, apart from where.
struct Shape {
  Bytes bytes = 0;
  Bytes count = 1;  // Of rows or pieces.
  Bytes host_pitch = 0;
  Bytes device_pitch = 0;
  bool scattered = false;

  static Shape of(Layout layout, Bytes piece_bytes, Bytes bytes);
  static Shape of(const PlanRequest& request);

  Bytes width() const { return bytes / count; }
  Bytes host_span() const { return count == 1 ? bytes : count * host_pitch; }
  Bytes device_span() const { return count == 1 ? bytes : count * device_pitch; }

  // Scattered pieces are listed in `storage`, in a different shuffled order on each side.
  Payload at(std::byte* host, void* device, std::vector<CopyPiece>& storage) const;
};

// One transfer to time.
struct TimedTransfer {
  Choice choice;
  Direction direction = Direction::h2d;  // Never roundtrip.
  Shape shape;
  double gpu_passes = 0;  // Of a kernel that reads an upload, or writes a download.
  double cpu_passes = 0;  // Of the calling thread, which reads the host's buffer afterwards.
  bool warm = false;      // The calling thread writes the host's buffer beforehand, untimed.
};

// Proves that a transfer moved its bytes, by stretches at its start, its end and between. It writes random
// bytes to those on the device beforehand, so that the two sides agree afterwards only if the data crossed.
class ByteCheck {
 public:
  ByteCheck(ProbeBackend& backend, Stream stream, const Payload& payload);
  // Throws WrongBytes.
  void confirm() const;

 private:
  ProbeBackend& backend_;
  Stream stream_;
  std::vector<CopyBlock> stretches_;
};

}  // namespace copyplan
