#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "clients.hpp"
#include "rig.hpp"

namespace client_test {

inline constexpr std::size_t arena_bytes = 3 << 20;
inline constexpr std::size_t guard_bytes = 64;

enum class Form { block, async, rows, pieces };

inline Data noise(std::size_t size, std::uint64_t seed) {
  Data data(size);
  for (std::size_t at = 0; at + sizeof seed <= size; at += sizeof seed) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    std::memcpy(data.data() + at, &seed, sizeof seed);
  }
  return data;
}

// Random copies between a host arena and a device arena. After each, all of the destination is compared with
// a model, so every byte that was not to be copied is a guard.
class Exercise {
 public:
  Exercise(Rig& rig, const copyplan::Mover& mover, std::uint64_t seed, unsigned char* host = nullptr)
      : rig_{rig},
        mover_{mover},
        random_{seed},
        own_host_(host == nullptr ? arena_bytes : 0),
        host_{host == nullptr ? own_host_.data() : host},
        on_device_{noise(arena_bytes, seed)},
        memory_{rig.new_memory(on_device_)},
        stream_{rig.new_stream()} {}

  void allow_failures() { may_fail_ = true; }

  // Returns the strategy. Throws if any byte is wrong.
  std::string copy(Form form, bool uploads) {
    Data on_host = noise(arena_bytes, random_());
    std::memcpy(host_, on_host.data(), arena_bytes);
    copyplan::Outcome outcome;
    try {
      outcome = form == Form::rows     ? copy_rows(uploads)
                : form == Form::pieces ? copy_pieces(uploads)
                                       : copy_block(uploads, form == Form::async);
    } catch (const copyplan::Error&) {
      if (!may_fail_) throw;
      check_failed_cleanly(on_host, uploads);
      return "failed";
    }
    for (const copyplan::Piece& piece : moved_) {
      unsigned char* const here = on_host.data() + (static_cast<unsigned char*>(piece.host) - host_);
      unsigned char* const there = on_device_.data() + piece.device_offset;
      std::memcpy(uploads ? there : here, uploads ? here : there, piece.bytes);
    }
    const bool host_is_right = std::memcmp(host_, on_host.data(), arena_bytes) == 0;
    std::memset(host_, 0, arena_bytes);  // The host's memory is the caller's again.
    if (!host_is_right || rig_.read(memory_, arena_bytes, stream_) != on_device_) {
      throw std::runtime_error{std::string{outcome.strategy} + (uploads ? " up" : " down") + " miscopied " +
                               std::to_string(moved_.size()) + " runs, the first of " +
                               std::to_string(moved_[0].bytes)};
    }
    return outcome.strategy;
  }

 private:
  // A failed copy may have written any of its destination, but nothing else, and nothing after it returned.
  void check_failed_cleanly(Data& on_host, bool uploads) {
    const Data at_return(host_, host_ + arena_bytes);
    const Data found = rig_.read(memory_, arena_bytes, stream_);
    for (const copyplan::Piece& piece : moved_) {
      const std::size_t at = uploads ? piece.device_offset : static_cast<unsigned char*>(piece.host) - host_;
      std::memcpy((uploads ? on_device_ : on_host).data() + at, (uploads ? found : at_return).data() + at,
                  piece.bytes);
    }
    if (found != on_device_ || std::memcmp(host_, on_host.data(), arena_bytes) != 0)
      throw std::runtime_error{"a failed copy wrote outside its destination, or after it returned"};
  }

  // From 1 up. Half are spread over all magnitudes, and half are mostly large.
  std::size_t up_to(std::size_t most) {
    const double share = std::uniform_real_distribution{}(random_);
    const auto limit = static_cast<double>(most);
    return std::max<std::size_t>(
        1, static_cast<std::size_t>(random_() % 2 ? std::pow(limit, share) : limit * share));
  }

  std::size_t start_for(std::size_t extent) {
    return guard_bytes + random_() % (arena_bytes - 2 * guard_bytes - extent);
  }

  copyplan::Outcome copy_block(bool uploads, bool async) {
    const std::size_t size = up_to(arena_bytes - 4096);
    moved_ = {{host_ + start_for(size), start_for(size), size}};
    void* const host = moved_[0].host;
    const copyplan::DeviceAddress device{memory_, moved_[0].device_offset};
    if (!async)
      return uploads ? mover_.upload(device, host, size, stream_)
                     : mover_.download(host, device, size, stream_);
    auto ticket = uploads ? mover_.upload_async(device, host, size, stream_)
                          : mover_.download_async(host, device, size, stream_);
    if (random_() % 2 && !eventually([&] { return ticket.done(); })) throw std::runtime_error{"never done"};
    return ticket.wait();
  }

  copyplan::Outcome copy_rows(bool uploads) {
    const std::size_t width = up_to(5000);
    const std::size_t host_pitch = width + up_to(300);
    const std::size_t device_pitch = random_() % 2 ? width : width + up_to(300);
    const std::size_t count = 1 + up_to(std::min<std::size_t>(2000, arena_bytes / 2 / (width + 300)));
    unsigned char* const host = host_ + start_for(count * host_pitch);
    const copyplan::DeviceAddress device{memory_, start_for(count * device_pitch)};
    moved_.clear();
    for (std::size_t row = 0; row < count; ++row) {
      moved_.push_back({host + row * host_pitch, device.offset + row * device_pitch, width});
    }
    const copyplan::Rows rows{width, count, host_pitch, device_pitch};
    return uploads ? mover_.upload_rows(device, host, rows, stream_)
                   : mover_.download_rows(host, device, rows, stream_);
  }

  // Each piece has a cell to itself on either side, in another order on the device. The last is empty.
  copyplan::Outcome copy_pieces(bool uploads) {
    const std::size_t count = 1 + up_to(200);
    const std::size_t cell = arena_bytes / count;
    const std::size_t largest = up_to(cell / 2);
    moved_.clear();
    for (std::size_t i = 0; i < count; ++i) {
      moved_.push_back(
          {host_ + i * cell + up_to(cell / 2), (count - 1 - i) * cell + up_to(cell / 2), up_to(largest)});
    }
    std::shuffle(moved_.begin(), moved_.end(), random_);
    moved_.push_back({host_, 0, 0});
    return uploads ? mover_.upload_pieces(memory_, moved_, stream_)
                   : mover_.download_pieces(memory_, moved_, stream_);
  }

  Rig& rig_;
  const copyplan::Mover& mover_;
  std::mt19937_64 random_;
  Data own_host_;
  unsigned char* host_;
  Data on_device_;
  void* memory_;
  void* stream_;
  std::vector<copyplan::Piece> moved_;
  bool may_fail_ = false;
};

}  // namespace client_test
