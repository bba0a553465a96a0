// Strided arrays, compared byte for byte with a copy that is made one element at a time.
#include <doctest/doctest.h>

#include <numeric>

#include "../simulated_cuda/control.hpp"
#include "exercise.hpp"
#include "steered.hpp"

namespace client_test {
namespace {

using copyplan::Axis;
using doctest::Contains;

// An array, and an arena on each side that holds it between guards.
struct Strided {
  std::size_t element = 1;
  std::vector<Axis> axes;
  Data mask;
  std::size_t host_start = 0;
  std::size_t device_start = 0;
  std::size_t host_bytes = 0;
  std::size_t device_bytes = 0;

  copyplan::Array array() const { return {element, axes, mask.empty() ? nullptr : mask.data()}; }

  void place(std::size_t guard) {
    const auto fit = [&](std::ptrdiff_t Axis::*stride, std::size_t& start, std::size_t& bytes) {
      start = guard;
      bytes = element + 2 * guard;
      for (const Axis& axis : axes) {
        const std::size_t reach = std::abs(axis.*stride) * (axis.length - 1);
        start += axis.*stride < 0 ? reach : 0;
        bytes += reach;
      }
    };
    fit(&Axis::host_stride, host_start, host_bytes);
    fit(&Axis::device_stride, device_start, device_bytes);
  }

  void model(Data& host, Data& device, bool up) const {
    std::size_t count = 1;
    for (const Axis& axis : axes) count *= axis.length;
    for (std::size_t index = 0; index < count; ++index) {
      std::size_t on_host = host_start;
      std::size_t on_device = device_start;
      for (std::size_t rest = index; const Axis& axis : axes) {
        on_host += rest % axis.length * axis.host_stride;
        on_device += rest % axis.length * axis.device_stride;
        rest /= axis.length;
      }
      unsigned char* const to = up ? &device[on_device] : &host[on_host];
      const unsigned char* const from = up ? &host[on_host] : &device[on_device];
      if (mask.empty()) std::memcpy(to, from, element);
      for (std::size_t i = 0; i < mask.size(); ++i) {
        if (mask[i] != 0) to[i] = from[i];
      }
    }
  }
};

Strided random_array(std::mt19937_64& random, bool up) {
  const auto pick = [&](std::initializer_list<std::size_t> values) {
    return values.begin()[random() % values.size()];
  };
  Strided made{.element = pick({1, 2, 3, 4, 8, 16, 48, 20'000})};
  for (std::size_t bytes = made.element, left = random() % 5; left > 0; --left) {
    const std::size_t length = pick({1, 2, 3, 17, 64});
    if (bytes * length <= 400'000) bytes *= made.axes.emplace_back(Axis{length, 0, 0}).length;
  }
  for (const auto stride : {&Axis::host_stride, &Axis::device_stride}) {
    std::vector<std::size_t> order(made.axes.size());
    std::iota(order.begin(), order.end(), 0);
    if (random() % 2 == 0) std::ranges::shuffle(order, random);
    const bool is_source = up == (stride == &Axis::host_stride);
    const bool is_dense = random() % 3 == 0;
    std::size_t extent = made.element;
    for (const std::size_t index : order) {
      if (!is_dense && is_source && random() % 8 == 0) continue;
      if (!is_dense) extent += pick({0, 0, 1, 16, extent});
      made.axes[index].*stride = static_cast<std::ptrdiff_t>(extent) * (random() % 5 == 0 ? -1 : 1);
      extent *= made.axes[index].length;
    }
  }
  if (random() % 4 == 0) {
    made.mask = Data(made.element);
    std::ranges::generate(made.mask, [&] { return random() % 3; });
  }
  made.place(pick({0, 1, 4, 64}));
  return made;
}

// Too wide for a download to take the gaps along, and too large for a buffer that is kept.
Strided uneven_array() {
  Strided made{.element = 2000, .axes = {{40, 90'000, 200'000}, {45, 2000, 4000}}};
  made.place(guard_bytes);
  return made;
}

copyplan::Outcome copies_exactly(Rig& rig, const copyplan::Mover& mover, const Strided& array, bool up,
                                 void* stream) {
  Data host = noise(array.host_bytes + 8, 1);
  Data device = noise(array.device_bytes + 8, 2);
  void* const memory = rig.new_memory(device);
  Data expected_host = host;
  array.model(expected_host, device, up);
  const copyplan::DeviceAddress first{memory, array.device_start};
  const copyplan::Outcome outcome =
      up ? mover.upload_array(first, &host[array.host_start], array.array(), stream)
         : mover.download_array(&host[array.host_start], first, array.array(), stream);
  CHECK((host == expected_host));
  CHECK((rig.read(memory, device.size(), stream) == device));
  return outcome;
}

void copies_any_array(Rig& rig) {
  const Steered steered{rig};
  steered.favour("pageable/packed");
  const copyplan::Mover exclusive = steered.mover.exclusive();
  void* const stream = rig.new_stream();
  std::mt19937_64 random{7};  // NOLINT(cert-msc32-c, cert-msc51-cpp): a failure must be repeatable.
  for (int round = 0; round < 600; ++round) {
    INFO("round ", round);
    const bool up = round % 2 == 0;
    copies_exactly(rig, round % 3 == 0 ? exclusive : steered.mover, random_array(random, up), up, stream);
  }
  // Large enough for threads to share the host's side.
  Strided reversed{.element = 1000, .axes = {{3, -9'000'000, 4'001'000}, {4001, 2000, 1000}}};
  reversed.place(guard_bytes);
  for (const bool up : {true, false}) {
    copies_exactly(rig, steered.mover, uneven_array(), up, stream);
    copies_exactly(rig, steered.mover, reversed, up, stream);
  }
}

TEST_SUITE("opencl") {
  TEST_CASE("arrays: any strides and any mask copy exactly") { copies_any_array(*opencl_rig()); }

  TEST_CASE("arrays: an impossible one is refused by its cause, and an empty one is no copy") {
    const auto rig = opencl_rig();
    const Steered steered{*rig};
    const Data before = noise(1024, 3);
    Data host(1024);
    void* const memory = rig->new_memory(before);
    void* const queue = rig->new_stream();
    const auto upload = [&](const std::vector<Axis>& axes) {
      steered.mover.upload_array(memory, host.data(), copyplan::Array{4, axes}, queue);
    };
    CHECK_THROWS_WITH(upload({{2, 4, 0}}), Contains("share memory"));
    CHECK_THROWS_WITH(upload({{2, 16, 8}, {3, 4, 4}}), Contains("share memory"));
    CHECK_THROWS_WITH(upload({{2, 4, -4}}), Contains("device_offset"));
    CHECK_THROWS_WITH(upload({{2, 4, PTRDIFF_MIN}}), Contains("outside any memory"));
    CHECK_THROWS_WITH(upload({{SIZE_MAX, 0, 4}}), Contains("more bytes"));
    CHECK_THROWS_WITH(upload({{2, 8, 1016}, {2, 4, 8}}), Contains("byte 1028"));
    upload({{2, 4, 4}, {0, 4, 4}});
    CHECK((rig->read(memory, before.size(), queue) == before));
  }
}

TEST_SUITE("cuda" * doctest::skip(!has_cuda_device())) {
  TEST_CASE("arrays: any strides and any mask copy exactly in CUDA") { copies_any_array(*cuda_rig()); }

  TEST_CASE("arrays: the device memory for a large one is not kept") {
    const simulated_cuda::Control control;
    if (!control.is_simulated()) return;
    const auto rig = cuda_rig();
    const Steered steered{*rig};
    const Strided array = uneven_array();
    void* const memory = rig->new_memory(Data(array.device_bytes));
    const long long taken = control.live("device_bytes");
    Data host(array.host_bytes);
    steered.mover.download_array(&host[array.host_start], {memory, array.device_start}, array.array());
    CHECK(control.live("device_bytes") == taken);
  }

  TEST_CASE("arrays: a full device costs only speed") {
    const simulated_cuda::Control control;
    if (!control.is_simulated()) return;
    const auto rig = cuda_rig();
    const Steered steered{*rig};
    constexpr int out_of_memory = 2;
    control.fail("cuMemAllocFromPoolAsync", 0, out_of_memory);
    for (const bool up : {true, false}) {
      const copyplan::Outcome outcome = copies_exactly(*rig, steered.mover, uneven_array(), up, nullptr);
      CHECK(std::string{steered.mover.explain(outcome.fallback)}.find("out of memory") != std::string::npos);
    }
  }
}

}  // namespace
}  // namespace client_test
