#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "transfer/probe_backend.hpp"

namespace copyplan::test {

// Every device of the API that COPYPLAN_TEST_API names, by default OpenCL. Where CUDA has none, the program
// exits as skipped.
std::vector<std::shared_ptr<ProbeBackend>> backends_under_test();

// A real back end with a fault of the test's choosing.
class FaultyBackend final : public ProbeBackend {
 public:
  explicit FaultyBackend(std::shared_ptr<ProbeBackend> real) : real_{std::move(real)} {}

  bool refuses_registration = false;
  bool refuses_pinned_allocation = false;
  bool closed_to_kernels = false;
  bool rectangles_move_nothing = false;
  Bytes longest_pitch = max_bytes;
  std::function<void()> before_copy = [] {};
  std::function<void(const CopyBlock&)> see_copy = [](const CopyBlock& /*block*/) {};
  std::function<void()> before_plain_copy = [] {};
  std::function<void()> before_rectangle = [] {};
  std::function<void()> before_finish = [] {};

  const Device& device() const override { return real_->device(); }
  Bytes free_device_bytes() override { return real_->free_device_bytes(); }
  std::optional<std::string> lacks(Strategy strategy) override { return real_->lacks(strategy); }
  StreamOwner make_stream(bool profiling) override { return real_->make_stream(profiling); }
  std::unique_ptr<Fence> make_fence() override { return real_->make_fence(); }
  DeviceMemory allocate_device(Bytes size) override { return real_->allocate_device(size); }
  DeviceMemory allocate_transient(Stream stream, Bytes size) override {
    return real_->allocate_transient(stream, size);
  }
  std::unique_ptr<HostBuffer> allocate_host(Allocation allocation, Bytes size) override;
  std::unique_ptr<HostBuffer> register_host(std::byte* data, Bytes size) override;
  std::unique_ptr<SharedBuffer> share(Strategy strategy, Direction direction, std::byte* data,
                                      Bytes size) override;
  std::span<const std::string_view> buffer_ways() const override { return real_->buffer_ways(); }
  DeviceMemory create_buffer_as(std::string_view way, std::byte* host, Bytes size) override {
    return real_->create_buffer_as(way, host, size);
  }
  PinnedRange pinned_range_of(const std::byte* host) override { return real_->pinned_range_of(host); }
  void require_room(DevicePlace end) override { real_->require_room(end); }
  bool admits_kernels(std::span<const DevicePlace> ends, Direction direction) override {
    return !closed_to_kernels && real_->admits_kernels(ends, direction);
  }
  std::uint64_t identity_of(Stream stream) override { return real_->identity_of(stream); }
  std::uint64_t identity_behind_steps(Stream stream) override { return real_->identity_behind_steps(stream); }
  void require_waitable(Stream stream) override { real_->require_waitable(stream); }
  void copy(Stream stream, Direction direction, const CopyBlock& block, Fence* after) override {
    before_copy();
    see_copy(block);
    real_->copy(stream, direction, block, after);
  }
  bool copy_plainly(Stream stream, Direction direction, const CopyBlock& block) override {
    before_plain_copy();
    return real_->copy_plainly(stream, direction, block);
  }
  void copy_on_device(Stream stream, DevicePlace to, DevicePlace from, Bytes size) override {
    real_->copy_on_device(stream, to, from, size);
  }
  Bytes max_pitch() const override { return std::min(longest_pitch, real_->max_pitch()); }
  void copy_rows(Stream stream, Direction direction, const CopyRows& rows) override {
    before_rectangle();
    if (!rectangles_move_nothing) real_->copy_rows(stream, direction, rows);
  }
  void copy_batch(Stream stream, Direction direction, const CopyPieces& pieces) override {
    real_->copy_batch(stream, direction, pieces);
  }
  void copy_through_map(Stream stream, Direction direction, const CopyBlock& block) override {
    real_->copy_through_map(stream, direction, block);
  }
  bool has_kernels() const override { return real_->has_kernels(); }
  void load_kernels() override { real_->load_kernels(); }
  void move_rows(Stream stream, PitchedAddress to, PitchedAddress from, Bytes width, Bytes count) override {
    real_->move_rows(stream, to, from, width, count);
  }
  void move_spans(Stream stream, void* to, void* from, void* table, Bytes count) override {
    real_->move_spans(stream, to, from, table, count);
  }
  void move_strided(Stream stream, Direction direction, DevicePlace array, void* packed, Bytes size,
                    Bytes unit) override {
    real_->move_strided(stream, direction, array, packed, size, unit);
  }
  void consume(Stream stream, Operand data, Bytes size, void* sum) override {
    real_->consume(stream, data, size, sum);
  }
  void produce(Stream stream, Operand data, Bytes size, std::uint8_t value) override {
    real_->produce(stream, data, size, value);
  }
  void occupy(Stream stream, std::uint32_t iterations, void* sink) override {
    real_->occupy(stream, iterations, sink);
  }
  void call(Stream stream, std::function<void()> step) override { real_->call(stream, std::move(step)); }
  void mark(Stream stream, Fence& fence) override { real_->mark(stream, fence); }
  void finish(Stream stream, Wait wait) override {
    before_finish();
    real_->finish(stream, wait);
  }

 private:
  std::shared_ptr<ProbeBackend> real_;
  DeviceScope scope_{*real_};
};

// Random bytes, the same for the same seed.
std::vector<std::byte> noise(Bytes size, std::uint64_t seed);

}  // namespace copyplan::test
