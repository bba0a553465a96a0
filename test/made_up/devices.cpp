#include "made_up/devices.hpp"

#include <algorithm>
#include <random>

#include <fmt/core.h>

#include "base/words.hpp"

namespace copyplan::made_up {
namespace {

using A = Allocation;
using T = Transfer;
using TimeOf = std::function<Seconds(Bytes)>;

constexpr Line page_faults{1e-6, 1.8e9};
constexpr Line file_faults{3e-6, 20e9};
constexpr Line cold_read{5e-8, 10e9};
constexpr Line one_thread{12e-6, 7.5e9};

Device device_of(const Traits& traits) {
  const std::string uuid =
      fmt::format("00000000-0000-0000-0000-{:06}{:06}", static_cast<int>(traits.kind), traits.ordinal);
  const bool discrete = traits.kind == DeviceKind::gpu;
  return {.id = fmt::format("{}-{}", name_of(traits.api), uuid),
          .api = traits.api,
          .ordinal = traits.ordinal,
          .kind = traits.kind,
          .name = fmt::format("Made-up {}", name_of(traits.kind)),
          .uuid = uuid,
          .pci_address = discrete ? fmt::format("0000:{:02x}:00.0", 0x3b + traits.ordinal) : "",
          .memory_bytes = discrete ? 80 * GiB : 8 * GiB,
          .max_allocation_bytes = (discrete ? 80 * GiB : 8 * GiB) / (traits.api == Api::cuda ? 1 : 4),
          .numa_node = traits.far_node_penalty > 0 ? 0 : -1,
          .fingerprint = {"1.0", discrete ? "PCIe 5 x16" : "", "Made-up CPU", "6.0"}};
}

class Inventor {
 public:
  explicit Inventor(const Traits& traits) : traits_{traits}, random_{traits.seed} {}

  Profile invent() {
    profile_ = {.device = device_of(traits_),
                .measured_at = Timestamp{std::chrono::seconds{1'767'225'600}},
                .duration = Seconds{42},
                .ring_bytes = 16 * MiB};
    if (traits_.kind == DeviceKind::gpu) {
      profile_.unavailable.push_back(
          {{A::pageable, T::zero_copy}, "this device cannot reach pageable memory"});
    }
    if (traits_.refuses_registration)
      profile_.unavailable.push_back({registered_copy, "the driver refuses to register host memory"});
    add_buffers();
    for (const Direction direction : {Direction::h2d, Direction::d2h}) {
      add_copies(direction);
      add_in_place(direction);
      add_shapes(direction);
    }
    if (traits_.duplex) {
      for (const Strategy strategy : {pinned_copy, registered_copy})
        add({.strategy = strategy, .direction = Direction::duplex}, *traits_.duplex);
    }
    add_readings();
    return std::move(profile_);
  }

 private:
  bool offers(Strategy strategy) const {
    const CatalogueEntry* entry = find_entry(strategy);
    const bool allocation_exists =
        std::any_of(catalogue().begin(), catalogue().end(), [&](const CatalogueEntry& other) {
          return other.strategy.allocation == strategy.allocation && other.exists_on(traits_.api);
        });
    return (entry != nullptr ? entry->exists_on(traits_.api) : allocation_exists) &&
           profile_.why_unavailable(strategy) == nullptr &&
           !(traits_.refuses_registration && strategy.allocation == A::registered);
  }

  void add(const SeriesKey& key, const TimeOf& time, Bytes largest = GiB) {
    if (!offers(key.strategy)) return;
    largest = std::min(largest, traits(key.strategy).largest_bytes);
    Curve curve;
    const double spread = std::max(0.01, traits_.noise);
    for (Bytes size = std::max<Bytes>(key.piece_bytes, 1); size <= largest;
         size *= traits_.noise > 0 ? 2 : 4) {
      const Seconds seconds =
          time(size) * (1 + traits_.noise * (static_cast<double>(random_() % 2001) / 1000 - 1));
      const Seconds cpu =
          key.wait == Wait::block ? std::min(seconds, Seconds{15e-6}) : seconds * std::max(key.threads, 1);
      Point point{.bytes = size,
                  .timing = {seconds, seconds * (1 - spread), seconds * (1 + spread), cpu},
                  .samples = 9};
      if (key.threads > 0) {
        point.chunk_bytes = size < 8 * MiB ? 128 * KiB : size < 128 * MiB ? 512 * KiB : 2 * MiB;
        point.routine = size < 128 * MiB ? Routine::streaming : Routine::memcpy;
      }
      curve.insert(point);
    }
    profile_.series.push_back({key, std::move(curve)});
  }

  const Line& pageable(Direction direction) const {
    return direction == Direction::h2d ? traits_.pageable_upload : traits_.pageable_download;
  }

  Seconds staged(Bytes size, int threads) const {
    const Line engine{one_thread.fixed_seconds + 10e-6 * threads,
                      std::min(one_thread.bytes_per_second * threads, 0.9 * traits_.link.bytes_per_second)};
    return engine(size);
  }

  Seconds cached_read(Bytes size) const { return cold_read(size <= traits_.cache_bytes ? size / 4 : size); }

  // Only the calling thread's own memcpy gains from the cache, and leaves its bytes there.
  void add_cache_effects(SeriesKey key, const TimeOf& time) {
    if (traits_.cache_bytes == 0) return;
    const bool by_caller = key.strategy.allocation == A::pageable && key.threads == 0;
    if (key.strategy.allocation == A::pageable) {
      SeriesKey warm = key;
      warm.memory = Memory::warm;
      add(
          warm, [&](Bytes size) { return time(by_caller ? size / 2 : size); }, traits_.cache_bytes);
    }
    if (key.direction == Direction::h2d) return;
    key.term = Term::copy_and_read;
    add(
        key, [&](Bytes size) { return time(size) + (by_caller ? cached_read(size) : cold_read(size)); },
        traits_.cache_bytes);
  }

  void add_buffers() {
    const auto life = [&](A allocation, Line allocate, Line release,
                          Allocator allocator = Allocator::driver) {
      add({.term = Term::allocate, .strategy = {allocation, T::copy}, .allocator = allocator}, allocate);
      add({.term = Term::release, .strategy = {allocation, T::copy}, .allocator = allocator}, release);
    };
    life(A::pageable, {1e-7, 2.5e9}, {1e-7, 20e9});
    life(A::registered, traits_.registering, traits_.unregistering);
    life(A::pinned, {500e-6, 3e9}, {200e-6, 10e9});
    if (!traits_.refuses_registration) life(A::pinned, {900e-6, 22e9}, {200e-6, 80e9}, Allocator::huge_pages);
    life(A::write_combined, {600e-6, 2.5e9}, {200e-6, 10e9});
    life(A::managed, {100e-6, 2e9}, {100e-6, 10e9});
    life(A::svm, {100e-6, 2e9}, {100e-6, 10e9});
    add({.term = Term::allocate, .strategy = registered_copy, .memory = Memory::fresh},
        [&](Bytes size) { return traits_.registering(size) + page_faults(size); });
    for (const int threads : {1, 2, 4, 8}) {
      const Seconds warmup{8e-3 + 0.5e-3 * threads};
      Curve curve;
      curve.insert({.bytes = profile_.ring_bytes, .timing = {warmup, warmup, warmup, warmup}, .samples = 1});
      profile_.series.push_back(
          {{.term = Term::warmup, .strategy = pageable_staged, .threads = threads}, curve});
    }
    for (const int passes : {1, many_passes}) {
      for (const A allocation : {A::pageable, A::pinned, A::write_combined}) {
        const auto read = [&](Bytes size) {
          if (allocation == A::write_combined) return Line{5e-8, 0.1e9}(size)*passes;
          return cold_read(size) + cached_read(size) * (passes - 1);
        };
        add({.term = Term::cpu_read, .strategy = {allocation, T::copy}, .passes = passes}, read, 64 * MiB);
      }
    }
  }

  void add_with_first_uses(SeriesKey key, const TimeOf& time) {
    add(key, time);
    if (key.threads == 2) return;
    add_cache_effects(key, time);
    const int threads = std::max(key.threads, 1);
    key.memory = Memory::fresh;
    add(
        key, [&](Bytes size) { return time(size) + page_faults(size) / threads; }, 256 * MiB);
    key.memory = Memory::file;
    add(
        key, [&](Bytes size) { return time(size) + file_faults(size) / threads; }, 256 * MiB);
  }

  void add_copies(Direction direction) {
    add_with_first_uses({.strategy = pageable_copy, .direction = direction}, pageable(direction));
    add_with_first_uses({.strategy = {A::pageable, T::map}, .direction = direction}, Line{20e-6, 7e9});
    for (const int threads : {1, 2, 4, 8}) {
      add_with_first_uses({.strategy = pageable_staged, .direction = direction, .threads = threads},
                          [&](Bytes size) { return staged(size, threads); });
    }
    for (const Strategy strategy : {pinned_copy, registered_copy}) {
      add({.strategy = strategy, .direction = direction}, traits_.link);
      add_cache_effects({.strategy = strategy, .direction = direction}, traits_.link);
      add({.strategy = strategy, .direction = direction, .wait = Wait::block},
          [&](Bytes size) { return traits_.link(size) + Seconds{40e-6}; });
    }
    if (traits_.bounce && direction == Direction::d2h)
      add_with_first_uses({.strategy = pageable_bounce, .direction = direction}, *traits_.bounce);
    if (direction == Direction::h2d) add({.strategy = {A::write_combined, T::copy}}, traits_.link);
  }

  void add_in_place(Direction direction) {
    for (const int passes : {1, many_passes}) {
      const auto add_passes = [&](Strategy strategy, const TimeOf& time) {
        add({.strategy = strategy, .direction = direction, .passes = passes}, time, 256 * MiB);
      };
      const Line on_device{traits_.kernel.fixed_seconds, traits_.kernel.bytes_per_second / passes};
      const auto after = [&](Line move) { return [=](Bytes size) { return move(size) + on_device(size); }; };
      add_passes(pinned_copy, after(traits_.link));
      for (const A allocation : {A::pageable, A::pinned, A::registered}) {
        add_passes({allocation, T::zero_copy},
                   Line{traits_.in_place.fixed_seconds, traits_.in_place.bytes_per_second / passes});
      }
      add_passes({A::managed, T::on_demand}, after({60e-6, 2e9}));
      add_passes({A::managed, T::prefetch}, after({40e-6, 3e9}));
      add_passes({A::svm, T::map}, after({40e-6, 3e9}));
    }
  }

  // Each time is whole(bytes) + count * each, and some layouts multiply `each`.
  void add_shape(SeriesKey key, const TimeOf& whole, double each, std::initializer_list<Layout> layouts) {
    for (const Layout layout : layouts) {
      const double factor = key.strategy.transfer != T::rect ? 1
                            : layout == Layout::odd_rows     ? 20
                            : layout == Layout::wide_rows    ? 3
                            : layout == Layout::pitched_rows ? 2
                                                             : 1;
      const Bytes widest = layout == Layout::rows || layout == Layout::pieces ? MiB : 4 * KiB;
      for (Bytes width = 16; width <= widest; width *= 16) {
        key.layout = layout;
        key.piece_bytes = width;
        add(
            key, [&](Bytes size) { return whole(size) + Seconds{each * factor} * (size / width); }, 64 * MiB);
      }
    }
  }

  void add_shapes(Direction direction) {
    const auto rows = {Layout::rows, Layout::wide_rows, Layout::odd_rows, Layout::pitched_rows};
    const auto pieces = {Layout::pieces};
    const auto key = [&](A allocation, T transfer, int threads = 0) {
      return SeriesKey{.strategy = {allocation, transfer}, .direction = direction, .threads = threads};
    };
    add_shape(key(A::pageable, T::rect), pageable(direction), 25e-9, rows);
    add_shape(key(A::pinned, T::rect), traits_.link, 1e-9, rows);
    add_shape(key(A::pageable, T::loop), pageable(direction), 2e-6, pieces);
    add_shape(key(A::pinned, T::loop), traits_.link, 2e-6, pieces);
    add_shape(key(A::pageable, T::batch), pageable(direction), 1.8e-6, pieces);
    add_shape(key(A::pinned, T::batch), traits_.link, 0.4e-6, pieces);
    for (const auto& layouts : {rows, pieces}) {
      add_shape(key(A::pinned, T::kernel), Line{15e-6, 0.8 * traits_.link.bytes_per_second}, 4e-9, layouts);
      for (const int threads : {1, 8}) {
        add_shape(
            key(A::pageable, T::packed, threads), [&](Bytes size) { return staged(size, threads); },
            12e-9 / threads, layouts);
      }
    }
  }

  void add_readings() {
    constexpr Bytes size = 64 * MiB;
    const Seconds copy = traits_.link(size);
    Readings& readings = profile_.readings;
    readings = {.strategy = pinned_copy, .bytes = size, .upload = copy, .download = copy};
    if (traits_.kind == DeviceKind::gpu) readings.link = {5, 16, 5, 16};
    if (traits_.far_node_penalty > 0) {
      readings.far_node = 1;
      readings.far_upload = copy * traits_.far_node_penalty;
    }
    for (const Direction direction : {Direction::h2d, Direction::d2h}) {
      const auto overlap = [&](Strategy strategy, double share, Partner partner = Partner::kernel,
                               bool profiling = false) {
        readings.overlaps.push_back(
            {strategy, direction, partner, profiling, size, copy, copy, copy * (2 - share)});
      };
      overlap(pinned_copy, 1);
      overlap(pageable_copy, 0);
      overlap(pageable_staged, 0.9);
      overlap({A::pinned, T::rect}, 1);
      overlap(pinned_copy, 0.9, Partner::opposite_copy);
      if (traits_.api == Api::opencl)
        overlap(pinned_copy, traits_.profiling_loses_overlap ? 0 : 1, Partner::kernel, true);
    }
    if (traits_.api != Api::opencl) return;
    const Seconds kernel = traits_.kernel(size);
    profile_.buffer_lives = {
        {"CL_MEM_READ_WRITE", size, Seconds{1e-6}, {}, {}, Seconds{1e-4}, kernel, copy},
        {"CL_MEM_USE_HOST_PTR", size, Seconds{1e-6}, copy, copy * 2, copy, kernel, copy}};
  }

  Traits traits_;
  std::mt19937_64 random_;
  Profile profile_;
};

}  // namespace

Profile profile_of(const Traits& traits) { return Inventor{traits}.invent(); }

Traits traits_named(std::string_view name) {
  name = device_names[parse_word("made-up device", name, device_names)];
  if (name == "opencl") return {.api = Api::opencl, .profiling_loses_overlap = true};
  if (name == "confidential") return {.ordinal = 1, .refuses_registration = true};
  if (name == "two_nodes") return {.ordinal = 2, .far_node_penalty = 3};
  if (name == "noisy") return {.ordinal = 3, .noise = 0.03};
  if (name == "discrete") return {};
  const bool cpu = name == "cpu";
  return {.api = cpu ? Api::opencl : Api::cuda,
          .kind = cpu ? DeviceKind::cpu : DeviceKind::integrated,
          .ordinal = 4,
          .pageable_upload = {30e-6, 6e9},
          .pageable_download = {30e-6, 6e9},
          .link = {25e-6, 7e9},
          .in_place = {20e-6, 20e9},
          .kernel = {20e-6, 20e9}};
}

std::shared_ptr<const ServedProfile> serve(Profile profile, Policy policy) {
  return std::make_shared<const ServedProfile>(
      ServedProfile{.profile = std::move(profile), .policy = std::move(policy)});
}

Curve curve_of(const TimeOf& time, Bytes largest) {
  Curve curve;
  for (Bytes size = 1; size <= largest; size *= 4) {
    const Seconds seconds = time(size);
    curve.insert({.bytes = size, .timing = {seconds, seconds * 0.99, seconds * 1.01, seconds}, .samples = 9});
  }
  return curve;
}

void set_series(Profile& profile, const SeriesKey& key, Curve curve) {
  std::erase_if(profile.series, [&](const Series& series) { return series.key == key; });
  profile.series.push_back({key, std::move(curve)});
}

}  // namespace copyplan::made_up
