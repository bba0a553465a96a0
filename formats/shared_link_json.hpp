#pragma once

#include <span>
#include <vector>

#include "formats/json.hpp"
#include "planner/model/readings.hpp"

namespace copyplan {

Json shared_links_to_json(std::span<const SharedLink> links);
std::vector<SharedLink> shared_links_from_json(const Json& json);

}  // namespace copyplan
