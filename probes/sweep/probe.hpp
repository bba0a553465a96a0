#pragma once

#include "probes/jobs.hpp"
#include "transfer/probe_backend.hpp"

namespace copyplan {

// probe_device, once the device is open. The time budget counts from `start`.
Profile probe_backend(std::shared_ptr<ProbeBackend> backend, const Device& device,
                      const ProbeSettings& settings, const ProgressSink& progress, Seconds start);

}  // namespace copyplan
