#include "service/embedded.hpp"

#include <algorithm>
#include <map>
#include <thread>
#include <utility>

#include <fmt/core.h>

#include "base/text.hpp"
#include "planner/model/profile.hpp"
#include "service/inventory.hpp"
#include "service/probe_runner.hpp"
#include "store/host_views.hpp"
#include "transfer/host/topology.hpp"

namespace copyplan {
namespace {

using std::chrono::steady_clock;

// Longer than a thorough probe of every device of a large host.
constexpr Seconds longest_turn{2 * 3600};

enum class Curves { core, all };

int cpus_for(const Device& device) { return Topology{}.threads_near(device.numa_node); }

class EmbeddedService final : public Service {
 public:
  explicit EmbeddedService(EmbeddedOptions options)
      : options_{std::move(options)}, inventory_{options_.database, std::nullopt} {
    if (!options_.warn) return;
    for (const std::string& notice : archive().notices()) options_.warn(notice);
  }

  Status status() override { return overview().status; }
  std::vector<Device> devices() override { return overview().devices; }

  Snapshot profile(std::string_view selector, std::uint64_t known_generation) override {
    const Snapshot snapshot = profile_with(Curves::all, selector);
    return snapshot.generation == known_generation ? Snapshot{known_generation} : snapshot;
  }

  Snapshot profile_for(std::string_view selector, const PlanRequest& request) override {
    if (needs_only_core(request)) return profile_with(Curves::core, selector);
    Snapshot snapshot = profile_with(Curves::all, selector);
    const Profile& profile = snapshot.served->profile;
    const auto failure = failures_.find(profile.device.id);
    if (!profile.core_only || failure == failures_.end()) return snapshot;
    throw Exception{Failure::not_ready,
                    fmt::format("this question needs more of {} than its short first probe measured: {}",
                                label_of(profile.device), printable(failure->second.reason))};
  }

  std::shared_ptr<const ServedProfile> absent_profile(std::string_view id) override {
    discover(false);
    return inventory_.absent_profile(id);
  }

  std::vector<HistoryEntry> history(std::string_view selector) override {
    discover(false);
    return inventory_.history(selector);
  }

  std::vector<ProbeOutcome> probe(const ProbeOrder& order, const ProbeObserver& observer) override {
    refuse_if_a_daemon_has_it();
    discover(true);
    const Overview now = overview();
    std::vector<ProbeOutcome> outcomes;
    for (const Device& device : now.select_all(order.device)) {
      LockFile turn{archive().path()};
      await_turn(turn, device, observer, {});
      const auto start = steady_clock::now();
      std::string error = measure(device, {.effort = order.effort.value_or(Effort::normal)},
                                  trigger_of(order), turn, observer, {});
      if (error.empty() && !archive().problem().empty()) error = unstored();
      outcomes.push_back({device, steady_clock::now() - start, std::move(error)});
    }
    if (order.device.empty()) measure_at_once(trigger_of(order));
    return outcomes;
  }

  Status wait(std::optional<Seconds> timeout) override {
    std::stop_source expiry;
    std::jthread timer;
    if (timeout) timer = std::jthread{stop_after, *timeout, expiry};
    const Overview before = overview();
    for (std::size_t i = 0; i < before.devices.size(); ++i) {
      if (!wants_probe(before, i, Curves::all)) continue;
      probe_if_wanted(before.devices[i], Curves::all, expiry.get_token());
      if (expiry.stop_requested() && !overview().snapshots[i].served) {
        throw Exception{Failure::not_ready, fmt::format("the wait timed out, and {} has no profile",
                                                        label_of(before.devices[i]))};
      }
    }
    const Overview after = overview();
    if (const std::string awaited = after.awaited(); !awaited.empty())
      throw Exception{Failure::not_ready, awaited};
    return after.status;
  }

  std::vector<Device> import_profiles(std::span<const Profile> profiles, const ImportOrder& order) override {
    refuse_if_a_daemon_has_it();
    discover(false);
    auto devices = inventory_.import_profiles(profiles, order);
    if (!archive().problem().empty()) throw Exception{Failure::failed, unstored()};
    return devices;
  }

 private:
  struct ProbeFailure {
    DeviceState state;
    std::string reason;
  };

  Snapshot profile_with(Curves curves, std::string_view selector) {
    Overview now = overview();
    if (const std::size_t index = now.select(selector); wants_probe(now, index, curves)) {
      // Other programs may rely on curves of the profile that is replaced.
      const auto& held = now.snapshots[index].served;
      probe_if_wanted(now.devices[index], held && !held->profile.core_only ? Curves::all : curves, {});
      now = overview();
    }
    return now.snapshot(selector);
  }

  static void stop_after(const std::stop_token& cancelled, Seconds timeout, const std::stop_source& expiry) {
    const auto start = steady_clock::now();
    while (!cancelled.stop_requested() && steady_clock::now() - start < timeout) {
      std::this_thread::sleep_for(std::chrono::milliseconds{10});
    }
    expiry.request_stop();
  }

  Archive& archive() { return inventory_.archive(); }
  std::string unstored() { return "the profile could not be stored: " + archive().problem(); }

  void refuse_if_a_daemon_has_it() {
    if (!archive().belongs_to_a_daemon()) return;
    throw Exception{Failure::failed, printable(archive().path()) +
                                         " is in use by a running copypland: ask that, with --socket"};
  }

  void discover(bool afresh) {
    if ((std::exchange(discovered_, true) && !afresh) || archive().belongs_to_a_daemon()) return;
    std::string stamp = host_stamp(prober_.worker());
    if (!afresh && archive().recall_host(stamp)) return;
    const Discovery found = prober_.discover();
    // Without the stamp, the next command looks again.
    inventory_.adopt(found, found.incomplete ? "" : std::move(stamp));
  }

  Overview overview() {
    discover(false);
    Overview now = inventory_.overview();
    for (DeviceStatus& status : now.status.devices) {
      if (const auto failure = failures_.find(status.device.id); failure != failures_.end()) {
        status.state = failure->second.state;
        status.reason = failure->second.reason;
        status.failures = status.state == DeviceState::failed ? 1 : 0;
      } else if (status.state == DeviceState::unprobed) {
        status.reason = archive().belongs_to_a_daemon()
                            ? "the daemon that has this database has not probed it"
                            : "it is probed when first asked about";
      }
    }
    return now;
  }

  bool wants_probe(const Overview& now, std::size_t index, Curves curves) {
    const Device& device = now.devices[index];
    if (failures_.contains(device.id) || archive().belongs_to_a_daemon()) return false;
    const auto& served = now.snapshots[index].served;
    const auto fitted = served ? fit_to_caller(served, cpus_for(device), /*may_be_stale=*/true) : nullptr;
    return needs_probe(fitted.get(), curves == Curves::core);
  }

  static void await_turn(LockFile& turn, const Device& device, const ProbeObserver& observer,
                         const std::stop_token& stop) {
    const auto start = steady_clock::now();
    for (bool told = false; !turn.try_lock_device(device.uuid) && !stop.stop_requested();) {
      if (observer && !std::exchange(told, true)) {
        observer({label_of(device), 0, "waiting for another copyplan's probe"});
      }
      if (steady_clock::now() - start > longest_turn) {
        throw Exception{Failure::not_ready,
                        "another copyplan has been probing for " + format_time(longest_turn)};
      }
      std::this_thread::sleep_for(std::chrono::milliseconds{50});
    }
  }

  void probe_if_wanted(const Device& device, Curves curves, const std::stop_token& stop) {
    LockFile turn{archive().path()};
    await_turn(turn, device, options_.observer, stop);
    archive().reload_profiles();  // Whoever had the turn may have done the work.
    const Overview now = overview();
    if (stop.stop_requested() || !wants_probe(now, now.find(device.id).value(), curves)) return;
    measure(device, {.effort = options_.effort, .core_only = curves == Curves::core}, ProbeTrigger::automatic,
            turn, options_.observer, stop);
    if (options_.observer && !archive().problem().empty())
      options_.observer({label_of(device), 1, unstored()});
  }

  void measure_at_once(ProbeTrigger trigger) {
    try {
      inventory_.add_shared_links(
          ProbeRunner{prober_, trigger}.measure_shared_links(devices_that_pin(overview())));
    } catch (const Exception& error) {
      if (options_.warn)
        options_.warn(std::string{"the GPUs were not measured all at once: "} + error.what());
    }
  }

  // Returns why there is no new profile, or nothing.
  std::string measure(const Device& device, ProbeSettings settings, ProbeTrigger trigger, LockFile& turn,
                      const ProbeObserver& observer, const std::stop_token& stop) {
    settings.policy = inventory_.policy_of(device);
    bool shared_the_host = false;
    const auto report = [&](const Progress& progress) {
      // Whoever orders a probe knows of the others on the host.
      if (trigger == ProbeTrigger::automatic && turn.another_probes_on_this_host()) shared_the_host = true;
      if (observer) observer({label_of(device), progress.fraction, progress.activity});
    };
    ProbeFailure failure{DeviceState::failed};
    try {
      Profile profile =
          ProbeRunner{prober_, trigger, stop, /*for_command=*/true}.probe(device, settings, report);
      profile.cpus = cpus_for(device);
      if (shared_the_host && profile.disturbance.empty())
        profile.disturbance = "another device of this host was probed at the same time";
      archive().reload_profiles();
      failure.reason = inventory_.accept(device, std::move(profile), settings.policy);
    } catch (const ExclusiveMode& error) {
      failure = {DeviceState::deferred, error.what()};
    } catch (const Exception& error) {
      failure = {is_busy(error) ? DeviceState::deferred : DeviceState::failed, explain_probe_failure(error)};
    }
    failures_.erase(device.id);
    if (!failure.reason.empty() && !stop.stop_requested()) failures_[device.id] = failure;
    return failure.reason;
  }

  EmbeddedOptions options_;
  Prober prober_;
  Inventory inventory_;
  bool discovered_ = false;
  std::map<std::string, ProbeFailure> failures_;  // By device. No probe is tried twice unasked.
};

}  // namespace

std::unique_ptr<Service> open_embedded_service(EmbeddedOptions options) {
  return std::make_unique<EmbeddedService>(std::move(options));
}

}  // namespace copyplan
