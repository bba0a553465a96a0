#include "cli/source.hpp"

#include <unistd.h>

#include <thread>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "cli/file_service.hpp"
#include "cli/render/answer_text.hpp"
#include "cli/render/output.hpp"
#include "ipc/paths.hpp"
#include "ipc/remote.hpp"
#include "planner/model/caller_cpus.hpp"
#include "service/embedded.hpp"
#include "transfer/host/topology.hpp"

namespace copyplan::cli {
namespace {

std::unique_ptr<Service> connect_system_daemon() {
  const std::string path = system_socket_path();
  try {
    return connect_service(path);
  } catch (const Exception& error) {
    if (error.failure() != Failure::unreachable) throw;
    // A socket that is there but does not answer is worth knowing about, unlike a daemon never installed.
    if (access(path.c_str(), F_OK) == 0)
      print_notice(fmt::format("{}; using your own database", error.what()));
    return nullptr;
  }
}

}  // namespace

Source::Source(const Arguments& arguments) {
  const bool by_option = arguments.has("--socket") || arguments.has("--db") || arguments.has("--profile");
  const auto named = [&](const char* option, auto from_environment) -> std::optional<std::string> {
    if (arguments.has(option)) return arguments.text(option);
    return by_option ? std::nullopt : from_environment();
  };
  if (const auto socket = named("--socket", named_socket_path)) {
    path_ = *socket;
    service_ = connect_service(path_);
  } else if (const auto database = named("--db", named_database_path)) {
    open_database(*database);
  } else if (const auto file = named("--profile", named_profile_path)) {
    kind_ = SourceKind::file;
    path_ = *file;
    service_ = open_file_service(path_);
  } else {
    path_ = system_socket_path();
    service_ = connect_system_daemon();
    if (!service_) open_database(user_database_path());
  }
}

void Source::open_database(std::string path) {
  kind_ = SourceKind::database;
  path_ = std::move(path);
  const auto show = [this](const ProbeProgress& step) {
    progress_.show("Probing " + step.device, step.fraction, step.activity);
  };
  service_ = open_embedded_service({.database = path_, .observer = show, .warn = print_notice});
}

std::shared_ptr<const ServedProfile> Source::served(std::string_view selector) { return fetch(selector, {}); }

std::shared_ptr<const ServedProfile> Source::served_here(std::string_view selector,
                                                         const std::optional<PlanRequest>& request) {
  auto found = fetch(selector, request);
  if (kind_ == SourceKind::file) return found;
  const int cpus = Topology{}.threads_near(found->profile.device.numa_node);
  return fit_to_caller(std::move(found), cpus, /*may_be_stale=*/kind_ == SourceKind::database);
}

std::shared_ptr<const ServedProfile> Source::fetch(std::string_view selector,
                                                   const std::optional<PlanRequest>& request) {
  try {
    Snapshot snapshot = request ? service_->profile_for(selector, *request) : service_->profile(selector);
    progress_.clear();
    return std::move(snapshot.served);
  } catch (const Exception& error) {
    progress_.clear();
    if (error.failure() == Failure::no_such_device) devices();  // Has the better message if there is none.
    throw;
  }
}

std::vector<std::shared_ptr<const ServedProfile>> Source::each_served(std::string_view selector) {
  if (!selector.empty()) return {served(selector)};
  if (devices().size() == 1) return {served({})};
  const std::vector<DeviceStatus> states = service_->status().devices;
  // Whoever has had some devices probed, and not the others, has chosen.
  const bool chosen = kind_ == SourceKind::database &&
                      std::ranges::any_of(states, [](const auto& each) { return each.profile.has_value(); });
  std::vector<std::shared_ptr<const ServedProfile>> profiles;
  for (const DeviceStatus& state : states) {
    const Device& device = state.device;
    if (chosen && !state.profile) {
      print_notice(fmt::format("leaving out {}: it has no profile; `copyplan wait` probes every such device",
                               label_of(device)));
      continue;
    }
    try {
      profiles.push_back(served(device.id));
    } catch (const Exception& error) {
      if (error.failure() != Failure::not_ready && error.failure() != Failure::failed) throw;
      print_notice(fmt::format("leaving out {}: {}", label_of(device), error.what()));
    }
  }
  if (profiles.empty())
    throw Exception{Failure::not_ready, "no device has a profile yet; see `copyplan status`"};
  return profiles;
}

Status Source::discovered_status() {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 10s;
  while (std::chrono::steady_clock::now() < deadline) {
    Status status = service_->status();
    if (!status.discovering || !status.devices.empty()) return status;
    std::this_thread::sleep_for(50ms);
  }
  throw Exception{Failure::not_ready,
                  "the daemon is still looking for devices; `copyplan wait` waits for it"};
}

std::vector<Device> Source::devices() {
  const Status status = discovered_status();
  if (status.devices.empty()) throw Exception{Failure::no_such_device, no_device_message(status)};
  std::vector<Device> found;
  found.reserve(status.devices.size());
  for (const DeviceStatus& entry : status.devices) found.push_back(entry.device);
  return found;
}

std::string Source::describe() const {
  return fmt::format("the {}{} {}", name_of(kind_), kind_ == SourceKind::daemon ? " at" : "", path_);
}

void Source::print_provenance(const ServedProfile& served, Basis basis) const {
  const bool coarse = kind_ == SourceKind::database && served.profile.effort == Effort::quick;
  print_line(describe_basis(served, basis) + (coarse ? " For finer figures, run `copyplan probe`." : ""));
  print_line("Read from " + describe());
}

void Source::report_storing(bool quietly) {
  const std::string problem = service_->status().storage_problem;
  if (problem.empty()) {
    if (!quietly) print_line("Kept by " + describe());
  } else if (kind_ == SourceKind::daemon) {
    print_notice("the daemon holds this in memory alone: " + problem);
  } else {
    throw Exception{Failure::failed, "nothing was stored: " + problem};
  }
}

void Source::print_json(Json answer) const {
  answer["source"] = {{"kind", name_of(kind_)}, {"path", path_}};
  const std::string problem = kind_ == SourceKind::database ? service_->status().storage_problem : "";
  if (!problem.empty()) answer["source"]["storage_problem"] = problem;
  cli::print_json(answer);
}

std::string no_device_message(const Status& status) {
  if (!status.problems.empty()) return "no CUDA or OpenCL device was found: " + joined(status.problems, "; ");
  return "no CUDA or OpenCL device is in use: install your GPU's driver, or pocl-opencl-icd to try copyplan "
         "on "
         "the CPU, and check that the configuration enables the device";
}

}  // namespace copyplan::cli
