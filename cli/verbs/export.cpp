#include <fmt/core.h>

#include "cli/render/output.hpp"
#include "cli/request_options.hpp"
#include "cli/source.hpp"
#include "formats/profile_json.hpp"
#include "service/health/record.hpp"

namespace copyplan::cli {
namespace {

int run_export(const Arguments& arguments) {
  Source source{arguments};
  std::vector<Profile> profiles;
  ExportOrigin origin;
  for (const auto& served : source.each_served(arguments.text("--device"))) {
    if (served->basis != Basis::measured) {
      print_notice(fmt::format("the profile of {} is {}: {}", label_of(served->profile.device),
                               name_of(served->basis), served->basis_reason));
    }
    profiles.push_back(served->profile);
    const std::string& id = served->profile.device.id;
    if (DeviceRecord{.served = served, .history = source.service().history(id)}.foreign())
      origin.imported.push_back(id);
  }
  origin.host = source.service().status().host;
  print_verbatim(write_export(profiles, origin));
  return 0;
}

}  // namespace

Verb export_verb() {
  return {
      .name = "export",
      .summary = "Write the profiles to stdout, as JSON",
      .description =
          "Writes the current profiles and the host's name to stdout. With --profile, that file answers "
          "questions on any machine; import loads it into another database, and compare holds it against "
          "other hosts'. It is JSON with or without --json.",
      .options = {device_option("Only this device. By default all that have a profile, or all if none has.")},
      .examples = {{"On the GPU host", "copyplan export > host.json"},
                   {"Then on a laptop", "copyplan plan 15MB --profile host.json"}},
      .run = run_export,
  };
}

}  // namespace copyplan::cli
