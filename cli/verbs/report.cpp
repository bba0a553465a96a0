#include "cli/html/charts.hpp"

#include <sys/stat.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/replace_file.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "cli/host_checks.hpp"
#include "cli/render/output.hpp"
#include "service/inventory.hpp"

namespace copyplan::cli {
namespace {

void refuse_to_overwrite_source(const std::string& path, const Source& source) {
  struct stat target {};
  struct stat origin {};
  if (stat(path.c_str(), &target) == 0 && stat(source.path().c_str(), &origin) == 0 &&
      target.st_dev == origin.st_dev && target.st_ino == origin.st_ino) {
    throw Exception{Failure::bad_input,
                    fmt::format("--output: that is {}, which would be lost", source.describe())};
  }
}

std::string make_page(Source& source, const Arguments& arguments) {
  source.devices();  // Says what to install if there is none.
  const std::vector<DeviceRecord> records = read_records(source, arguments.text("--device"));
  const std::vector<Finding> findings =
      check_host(source, records, arguments, read_requirements(source, arguments));
  const DeviceRecord* chosen = chosen_record(records, arguments);
  return report::html_page({.records = chosen ? std::span{chosen, 1} : std::span{records},
                            .findings = findings,
                            .source = source.describe(),
                            .version = COPYPLAN_CLI_VERSION,
                            .made_at = timestamp_now(),
                            .host = source.service().status().host});
}

int run_report(const Arguments& arguments) {
  const std::string path = arguments.text("--output");
  if (path == "-" && arguments.json()) {
    throw Exception{Failure::bad_input, "--json and --output - cannot both have standard output"};
  }
  Source source{arguments};
  refuse_to_overwrite_source(path, source);
  const bool svg = normalise_word(path).ends_with(".svg");
  const std::string text =
      svg ? report::svg_plot(source.served(arguments.text("--device"))) : make_page(source, arguments);
  if (path == "-") {
    print_verbatim(text);
    return 0;
  }
  replace_file(path, text);
  if (arguments.json()) {
    source.print_json({{"path", path}, {"format", svg ? "svg" : "html"}, {"bytes", text.size()}});
  } else {
    print_line(fmt::format("Wrote {} ({}) from {}", path, format_size(text.size()), source.describe()));
  }
  return 0;
}

}  // namespace

Verb report_verb() {
  std::vector<Option> options = check_options();
  options.insert(options.begin(),
                 {.name = "--output",
                  .value = "FILE",
                  .help = "Where to write the page, or - for standard output. A name that ends in "
                          ".svg gets one device's bandwidth plot instead.",
                  .short_name = "-o",
                  .required = true});
  return {"report",
          "Draw the curves, the winners and the checks on one page",
          "Writes one HTML file that uses no network. For each device it shows bandwidth and time against "
          "size, the crossovers, the winner over size and reuse, the doctor's findings, overlap and history. "
          "Like doctor, it measures each idle device for a second or two.",
          options,
          {{"Every device of this host", "copyplan report -o report.html"},
           {"One plot, from an exported profile", "copyplan report -o plot.svg --profile node7.json"}},
          run_report};
}

}  // namespace copyplan::cli
