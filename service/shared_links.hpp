#pragma once

#include <map>

#include "probes/prober.hpp"
#include "service/overview.hpp"

// The measurement of all of a host's GPUs at once.
namespace copyplan {

// The devices that may take part: those whose profile shows that they can pin, and whose policy lets them.
std::vector<Device> devices_that_pin(const Overview& overview);
bool can_copy_at_once(const ServedProfile& served);

// One device of each card. A lone card goes through each of its APIs, which share its link. Empty if there
// are not two.
std::vector<Device> choose_for_copying_at_once(std::span<const Device> devices);

// By device id, also for those that another device of their card stood in for. Empty if there are not two.
// Throws not_ready if one of them is in use, before or after, unless forced.
std::map<std::string, SharedLink> measure_shared_links(const Prober& prober, std::span<const Device> devices,
                                                       bool force, const std::stop_token& stop = {});

}  // namespace copyplan
