#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "service/inventory.hpp"
#include "service/probe_runner.hpp"
#include "service/schedule.hpp"

namespace copyplan {

// Keeps the profiles current: on a thread of its own it discovers, checks and probes, one worker at a time.
// Any thread may call it.
class Supervisor {
 public:
  // Its functions are called on any thread, and must not call back.
  struct ProbeJob {
    ProbeOrder order;
    ProbeObserver observer;
    std::function<void(std::vector<ProbeOutcome>)> done;
    std::function<void(const Exception&)> refused;
  };

  // Stored profiles are on offer when this returns. `changed` announces each new overview, on any thread.
  Supervisor(const Settings& settings, std::function<void()> changed);

  void start();
  void stop() { thread_ = {}; }

  // These never wait for a worker or the disk.
  std::shared_ptr<const Overview> overview() const;
  void submit(ProbeJob job);

  // These may wait for the disk, but not for a worker.
  void configure(const Settings& settings);
  std::vector<Device> import_profiles(std::span<const Profile> profiles, const ImportOrder& order);
  std::shared_ptr<const ServedProfile> absent_profile(std::string_view id);
  std::vector<HistoryEntry> history(std::string_view selector);
  Settings settings() const;
  void restore_lost_files();

 private:
  void run(const std::stop_token& stop);
  void run_next(const std::stop_token& stop);
  void rescan(const std::stop_token& stop);
  void plan_rescan(bool looked, const std::optional<Discovery>& found);
  static Schedule::Time steady_now() { return std::chrono::steady_clock::now(); }

  // In measuring.cpp.
  void run_order(const ProbeJob& job, const std::stop_token& stop);
  void run_task(const Device& device, Schedule::Task task, const std::stop_token& stop);
  void defer(const Device& device, Schedule::Task task, const std::string& reason);
  void borrow_profile(const Device& device, const std::stop_token& stop);
  void measure_at_once(const Device& device, ProbeTrigger trigger, const std::stop_token& stop);
  void spot_check(const Device& device, const std::stop_token& stop);
  std::string probe(const ProbeRunner& runner, const Device& device, Schedule::Task task,
                    ProbeSettings settings, const ProbeObserver& observer);
  void record_failure(const Device& device, Schedule::Task task, const Exception& error,
                      const std::stop_token& stop);
  ProbeSettings probe_settings(const Device& device) const;
  Prober prober() const;

  void with_inventory(const std::function<void()>& change, const std::function<void()>& reschedule = {});
  void with_schedule(const std::function<void()>& change);

  const Prober prober_{};
  const std::function<void()> changed_;

  std::mutex inventory_mutex_;  // Taken before mutex_.
  Inventory inventory_;

  mutable std::mutex mutex_;  // Guards the rest, and is only held for moments.
  std::condition_variable_any wakeup_;
  bool woken_ = false;
  Settings settings_;
  Schedule schedule_;
  std::deque<ProbeJob> jobs_;
  Overview inventory_overview_;  // As the inventory last gave it.
  std::shared_ptr<const Overview> published_;
  bool discovering_ = true;
  bool discovery_due_ = true;
  int discovery_failures_ = 0;
  std::string discovery_failure_;
  std::optional<Schedule::Time> driver_down_since_;  // While an installed driver cannot start.
  Schedule::Time next_rediscovery_{};
  std::string stamp_;
  Schedule::Time next_rescan_{};
  Counters counters_;

  std::jthread thread_;
};

}  // namespace copyplan
