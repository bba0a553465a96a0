#pragma once

#include <cstddef>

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

}  // namespace copyplan
