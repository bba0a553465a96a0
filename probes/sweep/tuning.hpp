#pragma once

#include "probes/sweep/experiment.hpp"
#include "transfer/staging/engine.hpp"

namespace copyplan {

// Climbs from `start` to the chunk size and copy routine that are fastest at its size; outside the core
// series only the routine varies. The samples are thrown away: the winner's are likely to be lucky ones.
Point tune(const Experiment& experiment, Point start, int samples_each);

}  // namespace copyplan
