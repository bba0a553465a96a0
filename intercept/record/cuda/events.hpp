#pragma once

#include <cuda.h>

#include "intercept/record/calls.hpp"

// Times a copy on the device, between two events in its stream. They are read in some later call, once they
// have been reached, so nothing ever waits for them.
namespace copyplan::intercept::cuda {

struct EventPair;

class DeviceTimer {
 public:
  DeviceTimer() = default;
  DeviceTimer(const DeviceTimer&) = delete;
  DeviceTimer& operator=(const DeviceTimer&) = delete;
  ~DeviceTimer();

  // Events cost the host several microseconds, so only some copies get them. `needed` is for a copy that
  // takes far longer than that. The stream is not being captured.
  bool reserve(bool needed);
  void start(CUstream stream);
  void stop(CUstream stream);
  // After the copy was entered.
  void finish(const record::Timing& timing);

 private:
  EventPair* pair_ = nullptr;
  bool running_ = false;
};

// Those of the current context that have been reached.
void read_device_times();

}  // namespace copyplan::intercept::cuda
