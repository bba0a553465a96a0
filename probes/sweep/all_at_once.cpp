// What each device keeps of its rate while all of them copy.
#include <algorithm>
#include <array>
#include <cstring>
#include <future>
#include <thread>

#include "probes/discovery/discovery.hpp"
#include "probes/jobs.hpp"
#include "probes/timing/pools.hpp"
#include "probes/timing/samples.hpp"
#include "transfer/host/topology.hpp"
#include "transfer/probe_backend.hpp"

namespace copyplan {
namespace {

constexpr Seconds window_alone{0.02};
// Many of the time slices in which two contexts of one card take turns.
constexpr Seconds window_together{0.06};
constexpr int windows = 3;
constexpr std::size_t copies_in_flight = 4;
constexpr Bytes bytes_a_copy = bytes_pinned_at_once / copies_in_flight;

// Keeps one device's link full. It never waits, so one thread can drive every device, however few CPUs the
// process may use.
class LinkLoad {
 public:
  // Binds the calling thread to the device's NUMA node, so that the memory lies there.
  explicit LinkLoad(const Device& device) : backend_{open_backend(find_again(device))} {
    run_this_thread_on(Topology{}.cpus_near(device.numa_node));
    const DeviceScope scope{*backend_};
    stream_ = backend_->make_stream(false);
    memory_ = backend_->allocate_device(bytes_a_copy);
    host_ = backend_->allocate_host(Allocation::pinned, bytes_pinned_at_once);
    std::memset(host_->data(), 1, host_->size());
    evict({host_->data(), host_->size()});
    for (auto& fence : fences_) fence = backend_->make_fence();
  }

  void start(Direction direction) {
    direction_ = direction;
    issued_ = landed_ = counted_ = 0;
  }

  // The clock runs from one arrival to another, so that no copy is counted in part.
  void keep_full() {
    const DeviceScope scope{*backend_};
    const std::size_t before = landed_;
    while (landed_ < issued_ && fences_[landed_ % fences_.size()]->reached()) ++landed_;
    if (landed_ > before) {
      (before == 0 ? first_arrival_ : last_arrival_) = now();
      counted_ += before == 0 ? 0 : landed_ - before;
    }
    for (; issued_ < landed_ + fences_.size(); ++issued_) {
      const std::size_t slot = issued_ % fences_.size();
      backend_->copy({stream_.get()}, direction_,
                     {host_->data() + slot * bytes_a_copy, {memory_.get()}, bytes_a_copy},
                     fences_[slot].get());
    }
  }

  bool has_enough() const { return counted_ >= fences_.size(); }

  // Returns the time of one copy.
  Seconds stop() {
    const DeviceScope scope{*backend_};
    backend_->finish({stream_.get()}, Wait::spin);
    return (last_arrival_ - first_arrival_) / static_cast<double>(counted_);
  }

 private:
  std::shared_ptr<ProbeBackend> backend_;
  StreamOwner stream_;
  DeviceMemory memory_;
  std::unique_ptr<HostBuffer> host_;
  std::array<std::unique_ptr<Fence>, copies_in_flight> fences_;
  Direction direction_ = Direction::h2d;
  std::size_t issued_ = 0;
  std::size_t landed_ = 0;
  std::size_t counted_ = 0;
  Seconds first_arrival_{};
  Seconds last_arrival_{};
};

std::vector<Seconds> run_loads(std::span<LinkLoad> loads, Direction direction, Seconds window) {
  std::vector<std::vector<Sample>> samples(loads.size());
  for (int done = 0; done < windows; ++done) {
    for (LinkLoad& load : loads) load.start(direction);
    for (const Seconds end = now() + window;
         now() < end || !std::ranges::all_of(loads, &LinkLoad::has_enough);) {
      for (LinkLoad& load : loads) load.keep_full();
      std::this_thread::yield();
    }
    for (std::size_t i = 0; i < loads.size(); ++i) samples[i].push_back({loads[i].stop()});
  }
  std::vector<Seconds> medians(loads.size());
  std::ranges::transform(samples, medians.begin(), [](const auto& own) { return summarise(own).seconds; });
  return medians;
}

std::vector<LinkLoad> open_loads(const std::vector<Device>& devices) {
  std::vector<std::future<LinkLoad>> opening;
  opening.reserve(devices.size());
  for (const Device& device : devices)
    opening.push_back(std::async(std::launch::async, [&device] { return LinkLoad{device}; }));
  std::vector<LinkLoad> loads;
  loads.reserve(devices.size());
  for (auto& each : opening) loads.push_back(each.get());
  return loads;
}

}  // namespace

std::vector<SharedLink> copy_at_once(const std::vector<Device>& devices) {
  std::vector<LinkLoad> loads = open_loads(devices);
  const std::vector<Seconds> up = run_loads(loads, Direction::h2d, window_together);
  const std::vector<Seconds> down = run_loads(loads, Direction::d2h, window_together);
  std::vector<SharedLink> links;
  for (std::size_t i = 0; i < loads.size(); ++i) {
    const auto alone = [&](Direction way) { return run_loads({&loads[i], 1}, way, window_alone).front(); };
    links.push_back({.bytes = bytes_a_copy,
                     .upload_alone = alone(Direction::h2d),
                     .upload_together = up[i],
                     .download_alone = alone(Direction::d2h),
                     .download_together = down[i]});
  }
  return links;
}

}  // namespace copyplan
