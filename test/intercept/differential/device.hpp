#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

// What a random program needs of an API. It knows nothing of copyplan.
namespace differential {

using Byte = unsigned char;

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = kib * kib;
inline constexpr std::size_t buffer_bytes = 48 * mib;
inline constexpr int buffer_count = 4;

enum class Shape { block, inferred, rows, slices, batch, image };
enum class Mistake { none, past_the_end, null_host, short_pitch };

struct Copy {
  bool up = true;
  bool blocking = true;
  bool pinned = false;
  Shape shape = Shape::block;
  Mistake mistake = Mistake::none;
  int variant = 0;  // Such as a batch's order of access.
  int stream = 0;
  int buffer = 0;
  Byte* host = nullptr;
  std::size_t offset = 0;
  std::size_t width = 0;
  std::size_t rows = 1;  // An even number, unless it is a block.
  std::size_t host_pitch = 0;
  std::size_t device_pitch = 0;

  std::size_t bytes() const { return width * rows; }
  std::size_t host_span() const { return host_pitch * rows; }
  std::size_t device_end() const { return offset + device_pitch * rows; }
};

// What the API's manual says of a valid copy, or else what its real driver was seen to do.
struct Behaviour {
  bool waits_for_stream = false;
  bool is_done_with_host = false;  // On return.
  bool reads_in_order = false;     // Earlier work in the stream may write its source.
};

class Device {
 public:
  virtual ~Device() = default;

  virtual std::vector<Shape> shapes() const = 0;
  // Threads can share all but the last stream. The first `holdable` run their work in order.
  virtual int streams() const = 0;
  virtual int holdable() const = 0;
  virtual bool are_ordered(int one, int other) const = 0;
  // Makes the copy one that the API has a call for.
  virtual void fit(Copy& copy) const = 0;
  virtual Behaviour behaviour_of(const Copy& copy, int held) const = 0;
  // Whether another thread's call in that stream returns while the copy waits.
  virtual bool lets_in(const Copy& copy, int stream) const = 0;

  virtual void enter_thread() = 0;
  virtual Byte* pinned_memory(int buffer) = 0;

  virtual int copy(const Copy& copy) = 0;
  // Each of these is one operation of the stream. `way` chooses among the API's kinds of command.
  virtual void fill(int stream, int buffer, std::size_t size, Byte value, int way) = 0;
  // Copies `count` bytes that lie `pitch` apart to the start of the last buffer.
  virtual void sample(int stream, int buffer, std::size_t pitch, std::size_t count) = 0;
  virtual void call_back(int stream, std::function<void()> function) = 0;
  // Later work in the stream waits until the result has been called.
  virtual std::function<void()> hold(int stream) = 0;
  // By an event.
  virtual void order(int earlier, int later) = 0;
  virtual void finish(int stream) = 0;
  // After the stream's work, and by way of pinned memory.
  virtual std::string_view read(int stream, int buffer, std::size_t size) = 0;

  // Captures the stream while `work` runs, and launches the graph if there is one. False if the API cannot.
  virtual bool capture(int /*stream*/, int /*mode*/, const std::function<void()>& /*work*/, int& /*status*/) {
    return false;
  }
};

// Null if there is no such device.
std::unique_ptr<Device> open_device();

// For a call that must not fail.
void must(int status);

}  // namespace differential
