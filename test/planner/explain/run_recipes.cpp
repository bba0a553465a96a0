// Usage: recipes_API [ITEM_BYTES]
//
// Runs every recipe three times, with new data on both sides each time, and compares every byte.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <random>
#include <string>
#include <vector>

#include "rig.hpp"

namespace recipes {
namespace {

using Image = std::vector<unsigned char>;

constexpr int transfers = 3;
constexpr size_t host_gap = 64;
constexpr size_t device_gap = 32;

// A stretch of one long random text, so that fresh data costs only a copy.
Image fresh_image(size_t size) {
  constexpr size_t starts = 1 << 16;
  static std::minstd_rand random{1};
  static Image noise;
  while (noise.size() < size + starts) noise.push_back(static_cast<unsigned char>(random() >> 8U));
  const unsigned char* const start = &noise[random() % starts];
  return {start, start + size};
}

void copy_items(Image& to, size_t to_stride, const Image& from, size_t from_stride) {
  for (size_t k = 0; k < items; ++k) std::memcpy(&to[k * to_stride], &from[k * from_stride], width);
}

// Empty if there is none.
std::string difference(const void* memory, const Image& expected) {
  if (std::memcmp(memory, expected.data(), expected.size()) == 0) return {};
  const auto* found = static_cast<const unsigned char*>(memory);
  size_t wrong = 0;
  for (size_t i = 0; i < expected.size(); ++i) wrong += found[i] != expected[i] ? 1 : 0;
  const auto [wanted, got] = std::mismatch(expected.begin(), expected.end(), found);
  return std::to_string(wrong) + " of " + std::to_string(expected.size()) + " bytes are wrong; at offset " +
         std::to_string(got - found) + " is " + std::to_string(*got) + ", not " + std::to_string(*wanted);
}

// One recipe's run, with what each buffer should hold after the transfer under way.
class Trial {
 public:
  explicit Trial(const Recipe& recipe) : recipe_{recipe} {
    pitch = recipe.shape == Shape::rows ? width + host_gap : width;
    device_pitch = recipe.shape == Shape::block ? width : width + device_gap;
    span_ = (items - 1) * pitch + width;
  }

  // Empty if all went well.
  std::string run() {
    begin_recipe();
    Image ordinary(2 * span_);
    const bool pinned = recipe_.memory == Given::pinned;
    host = recipe_.memory == Given::ordinary ? ordinary.data() : nullptr;
    host2 = recipe_.memory == Given::ordinary ? &ordinary[span_] : nullptr;
    if (pinned) {
      host = allocate_pinned(Buffer::first, span_);
      host2 = allocate_pinned(Buffer::second, span_);
    }
    recipe_.run();
    if (pinned) {
      free_pinned(Buffer::first, host);
      free_pinned(Buffer::second, host2);
    }
    if (const char* error = take_error()) fault_ += (fault_.empty() ? "" : "; ") + std::string{error};
    return fault_;
  }

  bool next() {
    if (host == nullptr || (recipe_.duplex && host2 == nullptr)) {
      fail("there is no host memory");
      return false;
    }
    if (done_ > 0) check();
    if (done_++ == transfers) return false;
    describe_pieces();
    fill();
    return true;
  }

 private:
  void fail(const std::string& what) {
    if (fault_.empty()) fault_ = what + " (transfer " + std::to_string(done_) + ")";
  }

  void compare(const std::string& place, const void* memory, const Image& expected) {
    if (const std::string found = difference(memory, expected); !found.empty()) fail(place + ", " + found);
  }

  void describe_pieces() const {
    const size_t parts = has_buffer_per_chunk() ? recipe_.chunks : 1;
    for (size_t i = 0; i < parts; ++i) {
      const size_t first = items * i / parts;
      for (size_t k = first; k < items * (i + 1) / parts; ++k) {
        pieces[k] = {static_cast<char*>(host) + k * pitch, (k - first) * device_pitch, width};
        host_pieces[k] = pieces[k].host;
        offsets[k] = pieces[k].device_offset;
        sizes[k] = width;
      }
    }
  }

  void fill() {
    // A kernel that gives a download in place must not depend on what the host wrote.
    const unsigned keep = recipe_.uploads || !recipe_.in_place ? 5 : 0;
    const auto salt = static_cast<unsigned>(done_);
    const auto compute = [&](Image& data) {
      for (unsigned char& value : data) value = kernel_result(value, keep, salt);
    };
    set_kernel({device_pitch, keep, salt, recipe_.in_place});
    host_ = fresh_image(span_);
    std::memcpy(host, host_.data(), span_);
    if (recipe_.in_place) {
      device_ = host_;
      return compute(host_);
    }
    device_ = fresh_image(items * device_pitch);
    write_device(Buffer::first, device_.data(), device_pitch, recipe_.chunks);
    if (recipe_.uploads) copy_items(device_, device_pitch, host_, pitch);
    if (recipe_.runs_kernel) compute(device_);
    if (recipe_.duplex) {
      second_ = fresh_image(span_);
      write_device(Buffer::second, second_.data(), device_pitch, 1);
    } else if (recipe_.downloads) {
      copy_items(host_, pitch, device_, device_pitch);
    }
  }

  // The host comes first, and is then overwritten, so that a missing wait shows.
  void check() {
    if (recipe_.downloads) compare("on the host", host, host_);
    if (recipe_.duplex) compare("in the second buffer", host2, second_);
    if (recipe_.in_place && !recipe_.uploads) return;
    std::memset(host, 0, span_);
    Image found(device_.size());
    read_device(recipe_.in_place ? Buffer::seen : Buffer::first, found.data(), device_pitch, recipe_.chunks);
    compare("on the device", found.data(), device_);
  }

  const Recipe& recipe_;
  size_t span_ = 0;
  int done_ = 0;
  Image host_;
  Image device_;
  Image second_;
  std::string fault_;
};

Trial* current_trial = nullptr;

}  // namespace

bool next_transfer() { return current_trial->next(); }

}  // namespace recipes

int main(int argc, char** argv) {
  using namespace recipes;
  width = item_bytes = argc > 1 ? std::strtoul(argv[1], nullptr, 10) : 256;
  bytes = items * item_bytes;
  // Unless it is given one, the library copies without a profile, whatever this host has.
  if (std::getenv("COPYPLAN_PROFILE") == nullptr) setenv("COPYPLAN_SOCKET", "/nonexistent/copyplan.sock", 1);
  if (!open_device(items * (width + device_gap))) {
    std::puts("There is no device.");
    return 77;
  }
  size_t ran = 0;
  size_t failed = 0;
  for (size_t i = 0; i < recipe_count; ++i) {
    if (all[i].needs_system_memory && !kernels_reach_system_memory()) continue;
    Trial trial{all[i]};
    current_trial = &trial;
    const std::string fault = trial.run();
    current_trial = nullptr;
    ++ran;
    if (fault.empty()) continue;
    ++failed;
    std::printf("recipe_%zu, %s%s: %s\n", i, all[i].name, all[i].runs_kernel ? " with a kernel" : "",
                fault.c_str());
    std::fflush(stdout);
  }
  copyplan_mover_free(exclusive_mover);
  copyplan_mover_free(process_mover);
  std::printf("%zu of %zu recipes ran, and %zu failed.\n", ran, recipe_count, failed);
  if (ran < recipe_count)
    std::puts("The rest need kernels that reach pageable memory, which this device lacks.");
  return failed == 0 && ran > 0 ? 0 : 1;
}
