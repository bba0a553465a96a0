#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "client/source.hpp"
#include "formats/json.hpp"

namespace copyplan::client {

// Lets questions probe where no daemon does. It runs the copyplan command, so that the caller's process
// starts no driver, writes no database and holds no lock that a forked child would inherit. Threads may share
// it. Each function returns whether it ran the command, after which the source may have a newer profile.
class AutoProbe {
 public:
  AutoProbe(Source& source, std::string command, std::vector<std::string> environment)
      : source_{source}, command_{std::move(command)}, environment_{std::move(environment)} {}

  // At the first call, has the command find the devices and repair the database. That starts no driver
  // unless the host has changed.
  bool discover();

  // Probes the device if `served`, which may be null, needs it. A failure is thrown only if `served` cannot
  // answer in the meantime.
  bool probe_if_needed(const std::string& selector, const ServedProfile* served, bool core_suffices);

  // The oldest warning that has not been taken, or empty.
  std::string take_warning();

 private:
  bool retry_is_due(const std::string& device_id);
  bool maintain_database(const std::vector<std::string>& arguments, bool may_fail);
  Json run_command(std::vector<std::string> arguments) const;
  void move_to_temporary_database(const std::string& database, const std::string& problem);
  void warn(std::string warning);

  Source& source_;
  const std::string command_;
  const std::vector<std::string> environment_;
  std::atomic<bool> discovered_{false};

  // The state mutex guards these.
  std::map<std::string, std::chrono::steady_clock::time_point> next_retry_;  // By device id.
  std::deque<std::string> warnings_;
};

}  // namespace copyplan::client
