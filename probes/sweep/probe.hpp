#pragma once

#include "probes/sweep/probe_plan.hpp"

namespace copyplan {

// probe_device, once the device is open. The time budget counts from `start`.
Profile probe_backend(std::shared_ptr<ProbeBackend> backend, const Device& device,
                      const ProbeSettings& settings, const ProgressSink& progress, Seconds start);

// The size of every reading, whatever the effort, so that any two can be compared.
inline constexpr Bytes reading_bytes = 64 * MiB;

// Takes every reading except the overlaps.
Readings take_readings(Harness& harness, const ProbePlan& probe_plan);

// A combination that cannot run is left out.
std::vector<Overlap> measure_overlaps(Harness& harness, const ProbePlan& probe_plan);

// Empty unless the API has implicit transfers.
std::vector<BufferLife> measure_buffer_lives(Harness& harness, const Readings& readings);

}  // namespace copyplan
