#pragma once

#include "probes/sweep/experiment.hpp"

namespace copyplan {

// Where the search starts: small enough that each thread gets several chunks.
Bytes first_guess_at_chunk(Bytes size, int threads);

// Climbs from `start` to the chunk size and copy routine that are fastest at its size; outside the core
// series only the routine varies. The samples are thrown away: the winner's are likely to be lucky ones.
Point tune(const Experiment& experiment, Point start, int samples_each);

}  // namespace copyplan
