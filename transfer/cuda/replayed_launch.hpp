#pragma once

#include <array>
#include <cstdint>
#include <mutex>

#include "transfer/cuda/context.hpp"

namespace copyplan::cuda {

// The driver starts a graph of one kernel in about two thirds of the time that it takes to launch that
// kernel, but only if the arguments stay the same. So a launch that comes twice in a row becomes a graph.
class ReplayedLaunch {
 public:
  struct Launch {
    CUfunction kernel = nullptr;
    unsigned blocks = 0;
    unsigned block_threads = 0;
    std::array<std::uint64_t, 4> arguments{};

    bool operator==(const Launch&) const = default;
  };

  explicit ReplayedLaunch(ContextOwner context) : context_{std::move(context)} {}
  ReplayedLaunch(const ReplayedLaunch&) = delete;
  ReplayedLaunch& operator=(const ReplayedLaunch&) = delete;
  ~ReplayedLaunch();

  // False if the caller must launch it in the ordinary way.
  bool replay(const Launch& launch, CUstream stream);

 private:
  bool record(Launch launch);

  ContextOwner context_;
  std::mutex mutex_;
  Launch last_;
  Launch recorded_;
  bool refused_ = false;
  CUgraph graph_ = nullptr;
  CUgraphNode node_ = nullptr;
  CUgraphExec executable_ = nullptr;
};

}  // namespace copyplan::cuda
