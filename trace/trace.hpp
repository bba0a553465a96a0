#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/names.hpp"
#include "base/units.hpp"
#include "planner/model/api.hpp"

// What a job did with its devices, from a recording or from another profiler's file. Like calls are merged
// into groups, so the size of a trace follows the program's text and not its running time. A member is kept
// in a recording only if json.cpp lists it.
namespace copyplan::trace {

enum class Origin { recording, pytorch, nsight };
constexpr auto names_of(Origin /*tag*/) { return spelled("recording", "pytorch", "nsight"); }

enum class Operation {
  upload,
  download,
  device_copy,  // Within a device, or between two.
  pin,          // Allocating or registering pinned memory.
  unpin,
  wait,    // A call whose only job is to wait for the device.
  launch,  // Of a kernel.
};
constexpr auto names_of(Operation /*tag*/) {
  return spelled("upload", "download", "device_copy", "pin", "unpin", "wait", "launch");
}

enum class HostMemory { unknown, pageable, pinned, managed };
constexpr auto names_of(HostMemory /*tag*/) { return spelled("unknown", "pageable", "pinned", "managed"); }

enum class Shape {
  block,
  rows,
  batch,
  image,
  map,
  implicit,  // The driver moves a host-backed buffer that no call asked it to move.
};
constexpr auto names_of(Shape /*tag*/) {
  return spelled("block", "rows", "batch", "image", "map", "implicit");
}

// Whose words a fix should use.
enum class Framework { none, pytorch, cupy, jax, numba, pyopencl };
constexpr auto names_of(Framework /*tag*/) {
  return spelled("none", "pytorch", "cupy", "jax", "numba", "pyopencl");
}

// Each part may be empty or 0. Native code without symbols has its module as `file`, and an offset as
// `function`.
struct Site {
  std::string file;
  std::uint32_t line = 0;
  std::string function;
  Framework framework = Framework::none;
  std::string via;     // The Python library's function that made the call, as "torch.serialization._save".
  std::string callee;  // The one that the user's line called, as "transformers.trainer.train".
};

struct TracedDevice {
  std::optional<Api> api;  // Absent for one that copyplan has no back end for.
  std::string name;
  std::string uuid;  // Empty where it is not known.
};

// The calls of a group that have some property.
struct Share {
  std::uint64_t calls = 0;
  Bytes bytes = 0;
  Seconds time{};  // Their part of Group::time.

  void add(const Share& part) {
    calls += part.calls;
    bytes += part.bytes;
    time += part.time;
  }
};

// The calls of one operation at one site, with the same kind of memory and shape, and sizes of the same bit
// width.
struct Group {
  std::uint32_t site = 0;    // An index into Trace::sites.
  std::uint32_t device = 0;  // An index into Trace::devices.
  Operation operation = Operation::upload;
  HostMemory memory = HostMemory::unknown;
  Shape shape = Shape::block;

  std::uint64_t calls = 0;
  Bytes bytes = 0;
  std::uint64_t parts = 0;  // The rows or pieces of all calls; 0 for blocks.
  Seconds time{};           // The operation's own, without `waited`. For an asynchronous copy, the device's.
  Seconds waited{};         // Spent in the call, waiting for work that was queued before it.
  Seconds fastest{};        // The least `time` of one call; 0 if none was timed.
  Seconds slowest{};        // The most; 0 also in a recording that does not say.

  Share untimed;       // Asynchronous calls whose own time is not known.
  Share blocking;      // The caller's thread stood still for the copy.
  Share reroutable;    // `copyplan run` would find nothing in the way, their size aside.
  Share untouched;     // Downloads into pages that had never been written.
  Share back_to_back;  // They followed a copy of the same direction on their thread, with no launch or wait
                       // between.
  Share overlappable;  // They ran in turn with kernels, while the device could have done both.
  Share duplicate;     // The same bytes had gone the same way before. Only with Trace::hashed.
  Share round_trip;    // The same bytes had come the other way before. Only with Trace::hashed.
  Share repinned;      // Pins that took the place of an earlier unpin in their process, one for one.
  Share uncached;      // Uploads that read their source from storage.
  Share same_source;   // Uploads of pageable memory that had gone up before, and seemed unchanged.
  Share in_burst;      // Uploads that followed each other closely enough for `copyplan run` to queue them.
  Seconds overlappable_kernels{};  // The kernels' time that `overlappable` ran in turn with.
  Seconds host_work{};  // On the host, in the Python calls that made these copies. It is no part of `time`.
  Seconds run_ahead{};  // The part of an upload's `waited` that the host could have used: see RunAhead.

  void add(const Group& part);  // Counts its calls here too.
};

// A stretch of one process's time in which it mostly did one thing. Neighbours are merged as a trace grows.
struct Span {
  std::uint32_t process = 0;  // An index into Trace::processes.
  std::uint32_t group = 0;    // An index into Trace::groups.
  Seconds start{};            // Since the start of the trace.
  Seconds length{};
  Seconds busy{};    // The part of `length` spent in the operations themselves,
  Seconds waited{};  // and the part spent waiting for earlier work.
  std::uint64_t calls = 0;
  Bytes bytes = 0;
};

struct Process {
  std::string name;
  std::int64_t id = 0;
};

struct Trace {
  Origin origin = Origin::recording;
  std::string title;  // The command, or the file's name.
  Seconds wall{};
  bool hashed = false;
  bool incomplete = false;  // Copies are known to be missing, and a note says why.
  std::vector<Process> processes;
  std::vector<TracedDevice> devices;
  std::vector<Site> sites;
  std::vector<Group> groups;
  std::vector<Span> timeline;      // Ordered by start.
  std::vector<std::string> notes;  // What a reader must know, such as that the program was killed.
};

inline constexpr Bytes max_recording_size = 64 * MiB;

// Whether a file that starts so claims to be a recording. Its first 256 bytes are enough.
bool starts_like_recording(std::string_view start);

// A trace as it is kept, which docs/formats.md describes.
std::string recording_text(const Trace& trace);

// Throws bad_input, naming the place, for text that is cut short, damaged, too large, or of a later version.
Trace parse_recording(std::string_view text);

}  // namespace copyplan::trace
