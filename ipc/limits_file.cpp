#include "ipc/limits_file.hpp"

#include <unistd.h>

#include <fstream>
#include <sstream>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "formats/profile_json.hpp"
#include "ipc/connection.hpp"

namespace copyplan {

std::string limits_path(const std::string& socket_path) { return socket_path + ".limits"; }

std::string limits_to_text(const PublishedLimits& limits) {
  Json json = Json::object();
  for (const auto& [key, policy] : limits) json[key] = policy_to_json(policy);
  return dump_json(json) + '\n';
}

std::optional<Policy> published_limits(const std::string& socket_path, const Device& device) {
  if (access(socket_path.c_str(), F_OK) != 0) return Policy{};
  try {
    const Json json =
        parse_json((std::ostringstream{} << std::ifstream{limits_path(socket_path)}.rdbuf()).str());
    return policy_from_json(json.at(json.contains(device.id) ? device.id : std::string{name_of(device.api)}));
  } catch (const std::exception&) {
    // There is no such file.
  }
  try {
    const DaemonConnection alive{socket_path, Seconds{0.25}};
    return std::nullopt;
  } catch (const Exception&) {
    return Policy{};
  }
}

}  // namespace copyplan
