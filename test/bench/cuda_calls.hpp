#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>

#include "base/text.hpp"
#include "contest.hpp"
#include "planner/model/strategy.hpp"

namespace copyplan::bench {

using Work = std::function<void(std::byte*)>;

inline void require_cuda(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error{cudaGetErrorString(status)};
}

inline void finish() { require_cuda(cudaStreamSynchronize(nullptr)); }

inline std::byte* allocated_by(cudaError_t (*allocate)(void**, std::size_t), Bytes size) {
  void* memory = nullptr;
  require_cuda(allocate(&memory, size));
  return static_cast<std::byte*>(memory);
}

inline std::string named(Bytes size, Direction direction) {
  return format_size(size) + (direction == Direction::h2d ? " up" : " down");
}

inline MoverOwner make_mover(copyplan_client* client = nullptr) {
  copyplan_mover* made = nullptr;
  require(copyplan_mover_create_cuda(client, 0, &made));
  return {made, copyplan_mover_free};
}

inline MoverOwner exclusive_handle_of(const copyplan_mover* mover) {
  copyplan_mover* second = nullptr;
  require(copyplan_mover_create_exclusive(mover, &second));
  return {second, copyplan_mover_free};
}

// Both end when the data is usable.
inline Work plain_copy(std::byte* device, Bytes size, Direction direction) {
  return [=](std::byte* host) {
    const bool up = direction == Direction::h2d;
    require_cuda(cudaMemcpy(up ? device : host, up ? host : device, size,
                            up ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost));
    if (up) finish();
  };
}

inline Work our_copy(copyplan_mover* mover, std::byte* device, Bytes size, Direction direction) {
  return [=](std::byte* host) {
    if (direction == Direction::d2h) {
      return require(copyplan_download(mover, host, device, 0, size, nullptr, nullptr));
    }
    require(copyplan_upload(mover, device, 0, host, size, nullptr, nullptr));
    finish();
  };
}

}  // namespace copyplan::bench
