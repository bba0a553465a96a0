#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "cli/render/output.hpp"
#include "cli/verb.hpp"
#include "config/settings.hpp"

namespace copyplan::cli {
namespace {

// Not a fault of the file, which may be meant for another host.
void warn_of_missing_group(const Settings& settings) {
  try {
    if (!settings.admin_group.empty()) admin_group_id(settings.admin_group);
  } catch (const Exception& error) {
    print_notice(fmt::format("{} on this host, so copypland would refuse the file here", error.what()));
  }
}

int run_check_config(const Arguments& arguments) {
  const std::string path = arguments.text("FILE");
  const Settings settings = load_settings(path);
  warn_of_missing_group(settings);
  if (arguments.json()) {
    print_json({{"path", path}, {"valid", true}});
    return 0;
  }
  const auto& metrics = settings.metrics;
  print_line(path + " is valid.");
  Table table{{"", ""}};
  table.add({"Socket", settings.socket});
  table.add({"Database", settings.database});
  table.add({"Admin group", settings.admin_group.empty() ? "none" : settings.admin_group});
  table.add({"Probes", fmt::format("when: {}, effort: {}", name_of(settings.probe.when),
                                   name_of(settings.probe.effort))});
  table.add({"Device rules", std::to_string(settings.devices.size())});
  table.add({"Metrics", metrics ? fmt::format("{} port {}", metrics->address, metrics->port) : "off"});
  table.print("  ");
  return 0;
}

}  // namespace

Verb check_config_verb() {
  return {
      .name = "check-config",
      .summary = "Validate a configuration file of the daemon",
      .description =
          "Reads the file as copypland would, and changes nothing. A fault is named with its line, and "
          "the exit code is then 2.",
      .options = {{.name = "FILE", .help = "The YAML file.", .required = true}},
      .examples = {{"Before a reload",
                    "copyplan check-config /etc/copyplan/copyplan.yaml && systemctl reload copyplan"}},
      .run = run_check_config,
  };
}

}  // namespace copyplan::cli
