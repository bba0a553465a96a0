#pragma once

#include <cstddef>
#include <span>
#include <variant>

#include "base/units.hpp"

// What a transfer moves. Host pointers are writable because one type serves both directions; an upload only
// reads through them.
namespace copyplan {

struct DevicePlace {
  void* memory = nullptr;  // A CUDA device pointer or a cl_mem.
  Bytes offset = 0;

  DevicePlace operator+(Bytes more) const { return {memory, offset + more}; }
};

struct CopyBlock {
  std::byte* host = nullptr;
  DevicePlace device;
  Bytes size = 0;
};

struct CopyRows {
  std::byte* host = nullptr;
  Bytes host_pitch = 0;
  DevicePlace device;
  Bytes device_pitch = 0;
  Bytes width = 0;
  Bytes count = 0;
};

// Laid out as copyplan_piece, so that a caller's list is read where it lies.
struct [[gnu::may_alias]] CopyPiece {
  std::byte* host = nullptr;
  Bytes device_offset = 0;
  Bytes size = 0;
};

inline bool is_empty(const CopyPiece& piece) { return piece.size == 0; }

struct CopyPieces {
  // With CUDA it may be null, and then each offset is a whole device address.
  void* device_memory = nullptr;
  std::span<const CopyPiece> list;
};

using Payload = std::variant<CopyBlock, CopyRows, CopyPieces>;

}  // namespace copyplan
