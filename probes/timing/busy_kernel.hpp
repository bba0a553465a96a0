#pragma once

#include <algorithm>

#include "probes/timing/harness.hpp"

namespace copyplan {

// An application's kernel of a given length, in a stream of its own.
class BusyKernel {
 public:
  BusyKernel(Rig& rig, bool profiling) : rig_{rig}, stream_{rig.backend().make_stream(profiling)} {
    run(1);  // The first launch may compile it.
    // Doubled until the launch is lost in it.
    std::uint32_t iterations = 1024;
    while (run(iterations) < Seconds{2e-3} && iterations < 1U << 30) iterations *= 2;
    iteration_ = std::min(run(iterations), run(iterations)) / iterations;
  }

  Stream stream() const { return {stream_.get()}; }
  void start(Seconds length) { launch(static_cast<std::uint32_t>(std::min(length / iteration_, 1e9))); }
  void finish() { rig_.backend().finish(stream(), Wait::spin); }

 private:
  void launch(std::uint32_t iterations) { rig_.backend().occupy(stream(), iterations, rig_.device_word()); }

  Seconds run(std::uint32_t iterations) {
    const Seconds start = now();
    launch(iterations);
    finish();
    return now() - start;
  }

  Rig& rig_;
  StreamOwner stream_;
  Seconds iteration_{};
};

}  // namespace copyplan
