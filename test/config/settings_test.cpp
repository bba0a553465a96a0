#include "config/settings.hpp"

#include <random>

#include <doctest/doctest.h>

#include "../support/ending.hpp"
#include "../support/scratch.hpp"
#include "base/text.hpp"

namespace copyplan {
namespace {

const std::string every_key = R"(# Every key.
socket: /tmp/a.sock
database: "/tmp/mesurées 𝄞.db"
admin_group: gpu-admins
history: 010
probe:
  when: always
  effort: Thorough
  time_budget: 2 min
  deadline: 1h
  host_memory: 1GiB
  device_memory: 500MB
  max_age: 30d
  spot_check: no
  borrow: no
  drift: 10%
  busy_interval: 5s
  retries: 0
  retry_interval: 250ms
  rescan_interval: 10min
devices:
  - match: all
    max_threads: 4
    forbid: &slow [managed/on_demand]
  - match: cuda:1
    enabled: false
    effort: quick
    forbid: *slow
    pin_budget: 0
limits: {connections_per_user: 10, idle_timeout: 3s}
metrics:
  address: "::1"
  port: 9400
)";

Settings parsed(std::string_view yaml) { return parse_settings(yaml, "f.yaml"); }

std::string with_line_ends(std::string_view end) {
  std::string text;
  for (const char letter : every_key) text += letter == '\n' ? end : std::string_view{&letter, 1};
  return text;
}

TEST_CASE("every key is read") {
  const Policy slow{.forbidden = {{Allocation::managed, Transfer::on_demand}}};
  const Settings settings = parsed(every_key);
  CHECK(settings.socket == "/tmp/a.sock");
  CHECK(settings.database == "/tmp/mesurées 𝄞.db");
  CHECK(settings.admin_group == "gpu-admins");
  CHECK(settings.history == 10);
  CHECK(settings.probe == ProbingSettings{ProbeWhen::always, Effort::thorough, Seconds{120}, Seconds{3600},
                                          GiB, 500'000'000, Seconds{30 * 86400}, false, false, 0.1,
                                          Seconds{5}, 0, Seconds{0.25}, Seconds{600}});
  CHECK(settings.devices ==
        std::vector<DeviceRule>{{"all", {}, {}, {4, {}, slow.forbidden}},
                                {"cuda:1", false, Effort::quick, {{}, 0, slow.forbidden}}});
  CHECK(settings.limits == Limits{10, Seconds{3}});
  CHECK(settings.metrics == MetricsListener{"::1", 9400});
}

TEST_CASE("what is left out has its default") {
  for (const char* yaml : {"", "\n", "# nothing", "---\n", "---\n...\n", "{}", "probe:\ndevices:\nmetrics:\n",
                           "probe: {max_age: none}\n...\n"}) {
    CAPTURE(yaml);
    CHECK(parsed(yaml) == Settings{});
  }
  CHECK(parsed("metrics: {port: 9400}").metrics == MetricsListener{"127.0.0.1", 9400});
}

TEST_CASE("a file reads the same however an editor saved it") {
  const Settings clean = parsed(every_key);
  CHECK(parsed("\xef\xbb\xbf" + every_key) == clean);
  for (const char* end : {"\r\n", "\r", "  \n", "\t\r\n", "\n\n"})
    CHECK(parsed(with_line_ends(end)) == clean);
  const std::u16string wide = u"\ufeffdatabase: \"/tmp/mesurées 𝄞.db\"\r\n";
  CHECK(parsed({reinterpret_cast<const char*>(wide.data()), 2 * wide.size()}).database == clean.database);
  const std::u16string old_mac = u"\ufeff# č\rhistory: 3\r";
  std::string bytes{reinterpret_cast<const char*>(old_mac.data()), 2 * old_mac.size()};
  CHECK(parsed(bytes) == parsed("history: 3"));
  for (std::size_t at = 0; at < bytes.size(); at += 2) std::swap(bytes[at], bytes[at + 1]);
  CHECK(parsed(bytes) == parsed("history: 3"));
}

TEST_CASE("a mistake is named, with its place") {
  const std::pair<std::string, const char*> cases[] = {
      {"sockett: /a", R"(f.yaml:1:1: unknown key "sockett"; did you mean "socket"?)"},
      {"probe:\n  efort: quick", R"(:2:3: unknown key "efort"; did you mean "effort"?)"},
      {"probe:\neffort: quick", R"(:2:1: unknown key "effort" at the top; it belongs under "probe")"},
      {"history: 1\n\nhistory: 2", R"(:3:1: duplicate key "history", first set on line 1)"},
      {"probe: {retries: 1, retries: 1}", ":1:21: duplicate key"},
      {"history: 1\n---\nhistory: 2", ":3:1: unexpected text"},
      {"history: 0", ":1:10: history: expected a whole number from 1 to 1000"},
      {"history: 3.5", "whole number"},
      {"history:\nsocket: /a", ":1:1: history: expected a whole number from 1 to 1000, not nothing"},
      {"socket: run/a.sock", "absolute path"},
      {"socket: /" + std::string(107, 'x'), "at most 107 bytes"},
      {"database: [/a]", "not a list"},
      {"database: \"/a\\0b\"", "one line"},
      {"database: \"/a\nhistory: 3\n", "a quote is never closed"},
      {"probe: quick", ":1:8: probe: expected keys with values"},
      {"probe: {effort: quik}", R"(did you mean "quick"?)"},
      {"probe: {max_age: 30}", "max_age: "},
      {"probe: {rescan_interval: 0s}", "a time from"},
      {"probe: {host_memory: 4}", "at least 64 MiB"},
      {"probe: {drift: 25}", "such as 25%"},
      {"probe: {spot_check: maybe}", "true or false"},
      {"devices:\n- enabled: no", R"(:2:3: devices: this rule needs "match")"},
      {"devices:\n- match: cdua:0", ":2:10: match: "},
      {"devices:\n- match: all\n  forbid:\n  - pinned/copy\n  - pinned/kopy", ":5:5: forbid: "},
      {"feature_file: features.d/copyplan", "absolute"},
      {"feature_file: /etc/nfd/features.d/", "a file's absolute path"},
      {"feature_file: /etc/nfd/features.d", "a file in that folder"},
      {"feature_file: /etc/nfd/features.d/.copyplan", "starts with a dot"},
      {"metrics: {address: 0.0.0.0}", R"("port" is missing)"},
      {"metrics: {port: 80, address: somewhere}", "IP address"},
      {"probe:\n\teffort: quick", ":2:1: YAML is indented with spaces"},
      {"```yaml\nhistory: 3\n```", ":1:1: not valid YAML"},
      {"history:\u00a03\nsocket: /a", ":1:9: this is a no-break space"},
      {"history: 3\x04\nsockett: 1", ":1:11: the control character"},
      {"just words", "expected keys with values"},
      {",", "f.yaml:1:"},
      {"probe: &a {when: *a}", "inside its own anchor"},
      {std::string(5000, '['), "f.yaml:1:"},
      {std::string(max_config_bytes + 1, '#'), "limit of 64 KiB"},
  };
  for (const auto& each : cases) CHECK_FAILS(parsed(each.first), Failure::bad_input, each.second);
}

TEST_CASE("aliases cannot blow a small file up") {
  std::string yaml = "a0: &a0 [x]\n";
  for (int level = 1; level < 40; ++level) {
    const std::string below = "*a" + std::to_string(level - 1);
    yaml += "a" + std::to_string(level) + ": &a" + std::to_string(level) + " [";
    yaml.append(below).append(", ").append(below).append("]\n");
  }
  CHECK_FAILS(parsed(yaml), Failure::bad_input, "too many values");
}

TEST_CASE("a file that cannot be read is named") {
  const Scratch folder;
  CHECK_FAILS(load_settings(folder / "absent.yaml"), Failure::bad_input,
              "absent.yaml: cannot read it: No such");
  CHECK_FAILS(load_settings(folder / "."), Failure::bad_input, "Is a directory");
  CHECK_FAILS(load_settings("/dev/zero"), Failure::bad_input, "limit of 64 KiB");
}

TEST_CASE("later rules override earlier ones, and prohibitions add up") {
  const Settings settings = parsed(R"(
probe: {effort: thorough}
devices:
  - {match: all, enabled: false, max_threads: 8, forbid: pinned/copy}
  - {match: cuda, enabled: true, pin_budget: 1KiB}
  - {match: "0000:3b:00.0", max_threads: 2, effort: quick, forbid: [pageable/staged, pinned/copy]}
)");
  const DeviceSettings named = settings_for(settings, {.api = Api::cuda, .pci_address = "0000:3b:00.0"});
  CHECK(named.enabled);
  CHECK(named.effort == Effort::quick);
  CHECK(named.policy == Policy{2, KiB, {pinned_copy, pageable_staged}});
  const DeviceSettings other = settings_for(settings, {.api = Api::opencl});
  CHECK_FALSE(other.enabled);
  CHECK(other.effort == Effort::thorough);
  CHECK(other.policy == Policy{8, {}, {pinned_copy}});
}

TEST_CASE("a mangled file gives usable settings or one printable line with a place") {
  constexpr std::string_view marks = ":-[]{},&*!|>'\"#%?\n\t 0\\\xff\x1b";
  std::mt19937_64 random{20240};
  int accepted = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string yaml = every_key;
    for (auto edits = 1 + random() % 3; edits > 0; --edits) {
      const std::size_t at = random() % yaml.size();
      const std::string patch = random() % 2 == 0
                                    ? std::string(random() % 2, marks[random() % marks.size()])
                                    : every_key.substr(random() % every_key.size(), random() % 20);
      yaml.replace(at, random() % 4, patch);
    }
    CAPTURE(yaml);
    std::optional<Settings> settings;
    const Ending ending = ending_of([&] { settings = parsed(yaml); });
    if (settings) {
      ++accepted;
      REQUIRE(settings->history >= 1);
      REQUIRE(settings->database.starts_with('/'));
      REQUIRE_NOTHROW(settings_for(*settings, Device{}));
    } else {
      REQUIRE(ending.is(Failure::bad_input, "f.yaml:"));
      REQUIRE(printable(ending.message) == ending.message);
    }
  }
  CHECK(accepted > 50);
  CHECK(accepted < 1500);
}

}  // namespace
}  // namespace copyplan
