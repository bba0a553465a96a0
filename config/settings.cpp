#include "config/settings.hpp"

#include <arpa/inet.h>
#include <grp.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <memory>
#include <vector>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/parse.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "config/yaml_values.hpp"

namespace copyplan {
namespace {

using Node = const YamlNode&;
using Keys = std::vector<yaml::Key>;

constexpr Seconds shortest_interval{0.05};
constexpr int most_expected_gpus = 1024;

Effort read_effort(Node node) { return parse_named<Effort>("effort", yaml::text(node)); }

Keys probe_keys(ProbingSettings& probe) {
  return {
      {"when", [&](Node node) { probe.when = parse_named<ProbeWhen>("choice", yaml::text(node)); }},
      {"effort", [&](Node node) { probe.effort = read_effort(node); }},
      {"time_budget", [&](Node node) { probe.time_budget = yaml::optional_time(node, Seconds{1}); }},
      {"deadline", [&](Node node) { probe.deadline = yaml::optional_time(node, Seconds{1}); }},
      {"host_memory", [&](Node node) { probe.host_memory = yaml::size(node, 64 * MiB); }},
      {"device_memory", [&](Node node) { probe.device_memory = yaml::size(node, 16 * MiB); }},
      {"max_age", [&](Node node) { probe.max_age = yaml::optional_time(node, Seconds{1}); }},
      {"spot_check", [&](Node node) { probe.spot_check = yaml::boolean(node); }},
      {"borrow", [&](Node node) { probe.borrow = yaml::boolean(node); }},
      {"drift", [&](Node node) { probe.drift = yaml::fraction(node); }},
      {"busy_interval", [&](Node node) { probe.busy_interval = yaml::time(node, shortest_interval); }},
      {"retries", [&](Node node) { probe.retries = yaml::integer(node, 0, 10); }},
      {"retry_interval", [&](Node node) { probe.retry_interval = yaml::time(node, shortest_interval); }},
      {"rescan_interval", [&](Node node) { probe.rescan_interval = yaml::time(node, shortest_interval); }},
  };
}

ProbingSettings read_probe(Node node) {
  ProbingSettings probe;
  yaml::read_section(node, probe_keys(probe));
  if (probe.deadline && probe.time_budget && *probe.deadline < *probe.time_budget) {
    throw Exception{Failure::bad_input,
                    fmt::format("a deadline of {} would kill probes within their time_budget of {}",
                                format_time(*probe.deadline), format_time(*probe.time_budget))};
  }
  return probe;
}

std::string read_match(Node node) {
  rule_matches(yaml::text(node), Device{});
  return node.text;
}

std::vector<Strategy> read_strategies(Node list) {
  std::vector<Strategy> strategies;
  for (Node item : yaml::items(list)) {
    try {
      strategies.push_back(parse_strategy(yaml::text(item)));
    } catch (const Exception& error) {
      throw YamlError{item.place, fmt::format("forbid: {}", error.what())};
    }
  }
  return strategies;
}

Keys rule_keys(DeviceRule& rule) {
  return {
      {"match", [&](Node node) { rule.match = read_match(node); }},
      {"enabled", [&](Node node) { rule.enabled = yaml::boolean(node); }},
      {"effort", [&](Node node) { rule.effort = read_effort(node); }},
      {"forbid", [&](Node node) { rule.policy.forbidden = read_strategies(node); }},
      {"max_threads", [&](Node node) { rule.policy.max_threads = yaml::integer(node, 1, 1024); }},
      {"pin_budget", [&](Node node) { rule.policy.pin_budget = yaml::size(node, 0); }},
  };
}

std::vector<DeviceRule> read_rules(Node list) {
  std::vector<DeviceRule> rules;
  for (Node item : yaml::items(list)) {
    DeviceRule& rule = rules.emplace_back();
    yaml::read_section(item, rule_keys(rule));
    if (rule.match.empty()) {
      throw YamlError{item.place, "devices: this rule needs \"match\": all, cuda, opencl or a device"};
    }
  }
  return rules;
}

Keys limit_keys(Limits& limits) {
  return {
      {"connections_per_user",
       [&](Node node) { limits.connections_per_user = yaml::integer(node, 1, 8192); }},
      {"idle_timeout", [&](Node node) { limits.idle_timeout = yaml::time(node, shortest_interval); }},
  };
}

std::string read_address(Node node) {
  if (yaml::text(node) == "localhost") return MetricsListener{}.address;
  in6_addr parsed{};
  if (inet_pton(AF_INET, node.text.c_str(), &parsed) != 1 &&
      inet_pton(AF_INET6, node.text.c_str(), &parsed) != 1) {
    throw Exception{Failure::bad_input,
                    "expected an IP address such as 127.0.0.1, not " + in_quotes(node.text)};
  }
  return node.text;
}

Keys metrics_keys(MetricsListener& listener) {
  return {
      {"port", [&](Node node) { listener.port = static_cast<std::uint16_t>(yaml::integer(node, 1, 65535)); }},
      {"address", [&](Node node) { listener.address = read_address(node); }},
  };
}

std::optional<MetricsListener> read_metrics(Node node) {
  if (node.kind == YamlNode::Kind::null) return std::nullopt;
  MetricsListener listener;
  yaml::read_section(node, metrics_keys(listener));
  if (listener.port == 0) throw Exception{Failure::bad_input, "\"port\" is missing"};
  return listener;
}

Keys doctor_keys(Expectations& expected) {
  return {
      {"expect_gpus", [&](Node node) { expected.gpus = yaml::integer(node, 0, most_expected_gpus); }},
      {"min_bandwidth", [&](Node node) { expected.min_bytes_per_second = parse_rate(yaml::text(node)); }},
      {"reference", [&](Node node) { expected.reference = yaml::absolute_path(node); }},
  };
}

std::string read_socket(Node node) {
  constexpr std::size_t longest = sizeof(sockaddr_un::sun_path) - 1;
  std::string path = yaml::absolute_path(node);
  if (path.size() > longest) {
    throw Exception{Failure::bad_input, fmt::format("a socket's path holds at most {} bytes, and this has {}",
                                                    longest, path.size())};
  }
  return path;
}

std::string read_feature_file(Node node) {
  if (node.kind == YamlNode::Kind::null) return {};
  std::string path = yaml::absolute_path(node);
  const std::string_view name = std::string_view{path}.substr(path.rfind('/') + 1);
  if (name.empty() || name == "features.d")
    throw Exception{Failure::bad_input, "expected a file in that folder, such as features.d/copyplan"};
  if (name.starts_with('.'))
    throw Exception{Failure::bad_input, "node-feature-discovery skips a file whose name starts with a dot"};
  return path;
}

// For a key that has lost its indentation.
std::string home_of_key(std::string_view key) {
  Settings settings;
  DeviceRule rule;
  MetricsListener listener;
  const std::pair<const char*, Keys> sections[] = {{"probe", probe_keys(settings.probe)},
                                                   {"devices", rule_keys(rule)},
                                                   {"limits", limit_keys(settings.limits)},
                                                   {"doctor", doctor_keys(settings.doctor)},
                                                   {"metrics", metrics_keys(listener)}};
  for (const auto& [section, keys] : sections) {
    if (std::ranges::count(keys, key, &yaml::Key::name) != 0) {
      return fmt::format("unknown key {} at the top; it belongs under \"{}\"", in_quotes(key), section);
    }
  }
  return {};
}

Keys top_keys(Settings& settings) {
  return {
      {"socket", [&](Node node) { settings.socket = read_socket(node); }},
      {"database", [&](Node node) { settings.database = yaml::absolute_path(node); }},
      {"admin_group",
       [&](Node node) { settings.admin_group = node.kind == YamlNode::Kind::null ? "" : yaml::text(node); }},
      {"admins_in_containers", [&](Node node) { settings.admins_in_containers = yaml::boolean(node); }},
      {"history", [&](Node node) { settings.history = yaml::integer(node, 1, 1000); }},
      {"probe", [&](Node node) { settings.probe = read_probe(node); }},
      {"devices", [&](Node node) { settings.devices = read_rules(node); }},
      {"limits", [&](Node node) { yaml::read_section(node, limit_keys(settings.limits)); }},
      {"doctor", [&](Node node) { yaml::read_section(node, doctor_keys(settings.doctor)); }},
      {"metrics", [&](Node node) { settings.metrics = read_metrics(node); }},
      {"feature_file", [&](Node node) { settings.feature_file = read_feature_file(node); }},
  };
}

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

Settings parse_settings(std::string_view yaml, std::string_view origin) {
  if (yaml.size() > max_config_bytes) {
    throw Exception{Failure::bad_input, fmt::format("{}: larger than the limit of {} for a configuration",
                                                    printable(origin), format_size(max_config_bytes))};
  }
  try {
    Settings settings;
    yaml::read_section(read_yaml(yaml), top_keys(settings), home_of_key);
    return settings;
  } catch (const YamlError& fault) {
    throw Exception{Failure::bad_input, fmt::format("{}:{}:{}: {}", printable(origin), fault.place.line,
                                                    fault.place.column, fault.message)};
  }
}

Settings load_settings(const std::string& path) {
  const auto close = [](std::FILE* open) { std::fclose(open); };
  const std::unique_ptr<std::FILE, decltype(close)> file{std::fopen(path.c_str(), "re"), close};
  std::string text(max_config_bytes + 1, '\0');
  if (file) text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (!file || std::ferror(file.get()) != 0) {
    const int code = errno;
    throw Exception{Failure::bad_input,
                    fmt::format("{}: cannot read it: {}", printable(path), std::strerror(code))};
  }
  return parse_settings(text, path);
}

gid_t admin_group_id(const std::string& name) {
  gid_t number = 0;
  const char* end = name.data() + name.size();
  if (const auto read = std::from_chars(name.data(), end, number);
      read.ptr == end && read.ec == std::errc{}) {
    return number;
  }
  group entry{};
  group* found = nullptr;
  std::vector<char> members(4 * KiB);
  while (getgrnam_r(name.c_str(), &entry, members.data(), members.size(), &found) == ERANGE) {
    members.resize(2 * members.size());
  }
  if (found == nullptr)
    throw Exception{Failure::bad_input, "admin_group: there is no group " + in_quotes(name)};
  return entry.gr_gid;
}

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
