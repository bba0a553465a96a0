
#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "config/settings.hpp"

namespace copyplan {
namespace {

// The device need not be here, so a slip can only be told by its form. `word` is normalised.
bool looks_like_a_device(std::string_view word) {
  const auto made_of = [&](std::string_view letters) {
    return !word.empty() && word.find_first_not_of(letters) == std::string_view::npos;
  };
  for (const std::string_view api : names_of(Api{})) {
    if (!word.starts_with(api) || word.substr(api.size(), 1) != ":") continue;
    word.remove_prefix(api.size() + 1);
    return made_of("0123456789");
  }
  for (const std::string_view prefix : {"cuda_", "opencl_", "gpu_", "mig_"}) {
    if (word.starts_with(prefix)) word.remove_prefix(prefix.size());
  }
  constexpr std::size_t uuid_length = 36;
  if (word.size() == uuid_length) return made_of("0123456789abcdef_");
  return made_of("0123456789abcdef:.") && word.find(':') < word.rfind('.') &&
         word.rfind('.') == word.size() - 2;
}

}  // namespace

bool rule_matches(std::string_view match, const Device& device) {
  const std::string word = normalise_word(match);
  if (word == "all") return true;
  if (const auto api = from_name<Api>(word)) return *api == device.api;
  if (!looks_like_a_device(word)) {
    throw Exception{Failure::bad_input,
                    "expected all, cuda, opencl, a label such as cuda:0, a UUID or a PCI address, not " +
                        in_quotes(match)};
  }
  try {
    select_device({&device, 1}, match);
    return true;
  } catch (const Exception& error) {
    if (error.failure() != Failure::no_such_device) throw;
    return false;
  }
}

DeviceSettings settings_for(const Settings& settings, const Device& device) {
  DeviceSettings result{.effort = settings.probe.effort};
  for (const DeviceRule& rule : settings.devices) {
    if (!rule_matches(rule.match, device)) continue;
    result.enabled = rule.enabled.value_or(result.enabled);
    result.effort = rule.effort.value_or(result.effort);
    Policy& policy = result.policy;
    if (rule.policy.max_threads) policy.max_threads = rule.policy.max_threads;
    if (rule.policy.pin_budget) policy.pin_budget = rule.policy.pin_budget;
    for (const Strategy strategy : rule.policy.forbidden) {
      if (std::ranges::count(policy.forbidden, strategy) == 0) policy.forbidden.push_back(strategy);
    }
  }
  return result;
}

}  // namespace copyplan
