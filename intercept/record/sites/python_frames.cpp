#include "intercept/record/sites/python_frames.hpp"

#include <sys/uio.h>
#include <unistd.h>

// Bound when the program starts, and null unless it is Python or is linked to it.
// NOLINTBEGIN(readability-identifier-naming): the names are Python's.
#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] int Py_IsInitialized();
[[gnu::weak]] const char* Py_GetVersion();
[[gnu::weak]] void* PyGILState_GetThisThreadState();
[[gnu::weak]] void* PyInterpreterState_Main();
[[gnu::weak]] void* PyInterpreterState_ThreadHead(void* interpreter);
[[gnu::weak]] extern const char PyCode_Type;
[[gnu::weak]] extern const char PyBaseObject_Type;
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

namespace copyplan::intercept::record {
namespace {

// Offsets in bytes, on 64-bit Linux. A version keeps them through all of its releases.
struct Layout {
  std::string_view version;
  int thread_frame;
  int through_c_frame;  // Where the thread points to a _PyCFrame, the frame's offset in that; or -1.
  int frame_previous;
  int frame_code;
  int frame_instruction;
  int code_instructions;  // Zero where the frame has an index and not an address.
  int code_first_line;
  int code_file;  // The name follows it.
  int code_lines;
  int ascii_text;
  int other_text;
};

constexpr auto layouts = std::to_array<Layout>({
    {"3.10.", 24, -1, 24, 32, 96, 0, 40, 104, 120, 48, 72},
    {"3.11.", 56, 8, 48, 32, 56, 184, 72, 112, 136, 48, 72},
    {"3.12.", 56, 0, 8, 0, 56, 192, 68, 112, 136, 40, 56},
    {"3.13.", 72, -1, 8, 0, 56, 200, 68, 112, 136, 40, 56},
    {"3.14.", 72, -1, 8, 0, 56, 208, 68, 112, 136, 40, 56},
});

// The same in all of them.
constexpr int object_type = 8;
constexpr int object_length = 16;
constexpr int object_bytes = 16;
constexpr int type_object_bytes = 32;
constexpr int bytes_data = 32;
constexpr int string_state = 32;
constexpr int thread_next = 8;

constinit std::atomic<const Layout*> known_layout{};
constinit std::atomic<bool> layout_was_sought{};
constinit std::atomic<Address> main_thread{};

const Layout& layout() { return *known_layout.load(std::memory_order_relaxed); }

void seek_layout() {
  // A free-threaded build has larger objects.
  const auto object_size =
      PythonMemory{false}.at(reinterpret_cast<Address>(&PyBaseObject_Type) + type_object_bytes);
  const std::string_view version = Py_GetVersion();
  for (const Layout& candidate : layouts) {
    if (object_size == object_bytes && begins_with(version, candidate.version)) known_layout = &candidate;
  }
  if (!layout_was_sought.exchange(true) && !known_layout) ++tables().unknown_python;
}

// New threads go to the front of the list.
Address find_main_thread(PythonMemory& memory) {
  constexpr int most_threads = 4096;
  void* const interpreter = main_thread ? nullptr : PyInterpreterState_Main();
  if (!interpreter) return main_thread;
  auto thread = reinterpret_cast<Address>(PyInterpreterState_ThreadHead(interpreter));
  for (int count = 0; count < most_threads && memory.at(thread + thread_next) != 0; ++count)
    thread = memory.at(thread + thread_next);
  return main_thread = thread;
}

// A code object's table of lines.
class LineTable {
 public:
  LineTable(PythonMemory& memory, Address bytes) : memory_{memory}, next_{bytes + bytes_data} {
    constexpr Address longest = 1 << 24;
    end_ = next_ + std::min(memory.at(bytes + object_length), longest);
  }

  // Objects/lnotab_notes.txt in CPython 3.10: pairs of a length in bytes and a step in lines.
  std::int64_t in_pairs(std::int64_t line, Address instruction) {
    constexpr std::int8_t no_line = -128;
    for (Address reached = 0; next_ < end_ && reached <= 2 * instruction;) {
      reached += byte();
      const auto step = static_cast<std::int8_t>(byte());
      if (step != no_line) line += step;
    }
    return line;
  }

  // Objects/locations.md from 3.11 on: an entry's first byte has the top bit, its form and its length.
  std::int64_t in_locations(std::int64_t line, Address instruction) {
    for (Address reached = 0; next_ < end_ && reached <= instruction;) {
      const unsigned first = byte();
      if ((first & 0x80) == 0) continue;
      reached += (first & 7) + 1;
      const unsigned form = (first >> 3) & 15;
      if (form >= 10 && form <= 12) line += form - 10;
      if (form == 13 || form == 14) line += signed_number();
    }
    return line;
  }

 private:
  std::uint8_t byte() { return next_ < end_ ? memory_.at<std::uint8_t>(next_++) : 0; }

  std::int64_t signed_number() {
    std::int64_t value = 0;
    for (unsigned shift = 0, part = 64; (part & 64) != 0 && shift < 36; shift += 6)
      value |= std::int64_t{(part = byte()) & 63} << shift;
    return (value & 1) != 0 ? -(value >> 1) : value >> 1;
  }

  PythonMemory& memory_;
  Address next_;
  Address end_;
};

struct Letters {
  Address first;
  Address count;  // Zero if they do not follow the string's header.
  unsigned bytes_each;
};

Letters letters_of(PythonMemory& memory, Address string) {
  const unsigned state = memory.at<std::uint8_t>(string + string_state);
  const bool is_compact = (state & 32) != 0;
  return {string + ((state & 64) != 0 ? layout().ascii_text : layout().other_text),
          is_compact ? memory.at(string + object_length) : 0, (state >> 2) & 7};
}

// Python keeps a byte of a path that is no UTF-8 as a lone surrogate.
std::size_t put_utf8(std::uint32_t letter, char* to) {
  if (letter < 0x80 || (letter >= 0xdc80 && letter <= 0xdcff)) {
    *to = static_cast<char>(letter);
    return 1;
  }
  const unsigned more = letter < 0x800 ? 1 : letter < 0x10000 ? 2 : 3;
  to[0] = static_cast<char>((0xff80U >> more) | (letter >> (6 * more)));
  for (unsigned index = 1; index <= more; ++index)
    to[index] = static_cast<char>(0x80 | ((letter >> (6 * (more - index))) & 63));
  return more + 1;
}

}  // namespace

bool runs_python() {
  if (!Py_IsInitialized || Py_IsInitialized() == 0) return false;
  if (!layout_was_sought) seek_layout();
  return known_layout != nullptr;
}

const void* PythonMemory::copy_of(Address address) {
  const Address start = address - address % window_bytes;
  const Address offset = address - start;
  for (const Window& window : std::span{windows_.data(), std::min(filled_, windows_.size())}) {
    if (window.start == start) return &window.bytes[offset];
  }
  Window& window = windows_[filled_++ % windows_.size()];
  window = {start, {}};
  const iovec to{window.bytes.data(), window_bytes};
  const iovec from{reinterpret_cast<void*>(start), window_bytes};
  process_vm_readv(getpid(), &to, 1, &from, 1, 0);
  return &window.bytes[offset];
}

PythonFrames::PythonFrames(Thread thread) : memory_{thread == Thread::main} {
  const Address state = thread == Thread::main ? find_main_thread(memory_)
                                               : reinterpret_cast<Address>(PyGILState_GetThisThreadState());
  if (state != 0) frame_ = memory_.at(state + layout().thread_frame);
  if (frame_ != 0 && layout().through_c_frame >= 0) frame_ = memory_.at(frame_ + layout().through_c_frame);
}

PythonFrame PythonFrames::next() {
  const Layout& known = layout();
  constexpr Address tag_bits = 7;
  const Address frame = frame_;
  frame_ = memory_.at(frame + known.frame_previous);
  const Address code = memory_.at(frame + known.frame_code) & ~tag_bits;
  if (code == 0 || memory_.at(code + object_type) != reinterpret_cast<Address>(&PyCode_Type)) return {};
  if (known.code_instructions == 0)
    return {code, static_cast<Address>(std::max(memory_.at<int>(frame + known.frame_instruction), 0))};
  const Address first = code + known.code_instructions;
  return {code, (std::max(memory_.at(frame + known.frame_instruction), first) - first) / 2};
}

std::uint64_t PythonFrames::key_of(Address code) {
  const Address file = memory_.at(code + layout().code_file);
  const Address lines = memory_.at(code + layout().code_lines);
  const std::uint64_t key =
      mix(mix(mix(code, file), lines), memory_.at<std::uint32_t>(code + layout().code_first_line));
  // One cell of a notebook may get all the addresses of the last, but its name ends differently.
  const Letters name = letters_of(memory_, file);
  const Address end = name.first + name.count * name.bytes_each;
  return mix(mix(key, memory_.at(end - 2 * sizeof(Address))), memory_.at(end - sizeof(Address)));
}

std::string_view PythonFrames::file_of(Address code, std::span<char> room) {
  return text_of(memory_.at(code + layout().code_file), room);
}

std::string_view PythonFrames::function_of(Address code, std::span<char> room) {
  return text_of(memory_.at(code + layout().code_file + sizeof(Address)), room);
}

std::uint32_t PythonFrames::line_of(const PythonFrame& frame) {
  const int first = memory_.at<int>(frame.code + layout().code_first_line);
  LineTable table{memory_, memory_.at(frame.code + layout().code_lines)};
  const std::int64_t line = layout().code_instructions == 0 ? table.in_pairs(first, frame.instruction)
                                                            : table.in_locations(first, frame.instruction);
  return static_cast<std::uint32_t>(std::max<std::int64_t>(line, 0));
}

std::string_view PythonFrames::text_of(Address string, std::span<char> room) {
  const auto [letters, length, letter_bytes] = letters_of(memory_, string);
  std::size_t size = 0;
  for (Address index = 0; index < length && size + 4 < room.size(); ++index) {
    const Address at = letters + index * letter_bytes;
    size += put_utf8(letter_bytes == 1   ? memory_.at<std::uint8_t>(at)
                     : letter_bytes == 2 ? memory_.at<std::uint16_t>(at)
                                         : memory_.at<std::uint32_t>(at),
                     &room[size]);
  }
  room[size] = 0;
  return {room.data(), size};
}

}  // namespace copyplan::intercept::record
