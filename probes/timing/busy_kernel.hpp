#pragma once

#include <algorithm>

#include "probes/timing/harness.hpp"

namespace copyplan {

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
