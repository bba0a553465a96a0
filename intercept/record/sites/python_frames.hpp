#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "intercept/record/job.hpp"

// Reads CPython's frames without the GIL, which a driver call must never wait for. So it calls nothing that
// touches an object, and knows the layout of each version instead.
namespace copyplan::intercept::record {

// False where there is no interpreter, while it starts or ends, and for a version or build that is not known.
bool runs_python();

// A thread's own frames stand still while it is in a hook. Another's may be gone at any moment, so the kernel
// copies those, and what cannot be read is zero.
class PythonMemory {
 public:
  explicit PythonMemory(bool of_another_thread) : checked_{of_another_thread} {}

  template <class Value = Address>
  Value at(Address address) {
    Value value;
    std::memcpy(&value, checked_ ? copy_of(address) : reinterpret_cast<const void*>(address), sizeof value);
    return value;
  }

 private:
  static constexpr std::size_t window_bytes = 512;
  struct Window {
    Address start;
    std::array<unsigned char, window_bytes + sizeof(Address)> bytes;  // A stale pointer may be misaligned.
  };

  const void* copy_of(Address address);

  bool checked_;
  std::size_t filled_ = 0;
  std::array<Window, 4> windows_;
};

struct PythonFrame {
  Address code = 0;         // Zero for a frame that the interpreter keeps for itself.
  Address instruction = 0;  // The one being run, counted from the code's first.
};

// One thread's frames, the innermost first. Only while runs_python().
class PythonFrames {
 public:
  enum class Thread { own, main };
  explicit PythonFrames(Thread thread);

  bool done() const { return frame_ == 0; }
  PythonFrame next();

  // It differs for other code that comes to lie at the same address.
  std::uint64_t key_of(Address code);
  // In UTF-8, cut at the end of `room`, which gets a zero after it.
  std::string_view file_of(Address code, std::span<char> room);
  std::string_view function_of(Address code, std::span<char> room);
  std::uint32_t line_of(const PythonFrame& frame);

 private:
  std::string_view text_of(Address string, std::span<char> room);

  PythonMemory memory_;
  Address frame_ = 0;
};

}  // namespace copyplan::intercept::record
