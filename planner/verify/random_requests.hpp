#pragma once

#include <cstdint>
#include <vector>

#include "planner/model/profile.hpp"

namespace copyplan {

// Requests of all kinds that the profile can answer, none at a size that it measured. Every other one is a
// plain copy of 256 B to 512 MiB with a reuse of 1 to 100. The rest hold at most 64 MiB, in at most 65,536
// pieces or 131,072 rows. None spans more host or device memory than `largest`. A seed gives the same
// requests on every platform, and a longer list starts with the shorter one. Throws not_ready if the profile
// answers nothing.
std::vector<PlanRequest> random_requests(const ServedProfile& served, std::uint64_t seed, int count,
                                         Bytes largest = 512 * MiB);

}  // namespace copyplan
