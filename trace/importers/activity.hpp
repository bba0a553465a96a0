#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string_view>

#include "formats/input_file.hpp"
#include "store/sqlite.hpp"
#include "trace/importers/builder.hpp"
#include "trace/trace.hpp"

// What a profiler saw, in terms that PyTorch's and Nsight's files share.
namespace copyplan::trace {

// In nanoseconds, from any origin.
struct Interval {
  std::int64_t start = 0;
  std::int64_t end = 0;
};

// The difference of two times up to this fits 64 bits. It is the year 2096 in Unix time.
inline constexpr std::int64_t latest_time = 4'000'000'000'000'000'000;

enum class CallKind { copy, async_copy, stream_wait, other_wait, launch, pin, unpin };

// Of a function of CUDA's runtime or driver, or of HIP. Nothing for one that does not matter here.
std::optional<CallKind> kind_of_call(std::string_view name);
Shape shape_of_call(std::string_view name);

struct Thread {
  std::int64_t process = 0;
  std::int64_t id = 0;
  bool operator==(const Thread&) const = default;
};

struct HostCall {
  Thread thread;
  Interval time;
  CallKind kind = CallKind::copy;
  Shape shape = Shape::block;
  std::optional<std::int64_t> correlation;  // It shares that with the work that it queued.
  std::optional<Operation> direction;       // With `bytes`, where the profiler keeps a call's arguments.
  Bytes bytes = 0;
};

struct DeviceWork {
  std::int64_t process = 0;
  std::int64_t device = 0;
  Interval time;
  Operation operation = Operation::launch;  // That of a kernel, or else a copy's.
  HostMemory memory = HostMemory::unknown;
  std::optional<std::int64_t> correlation;
  Bytes bytes = 0;
};

// What a thread was in the middle of. The first kind that encloses a call names its site.
enum class RangeKind { user_frame, annotation, framework_operator, library_frame };

struct Identities {
  std::function<Process(std::int64_t process)> process;
  std::function<TracedDevice(std::int64_t process, std::int64_t device)> device;
  Framework framework = Framework::none;
};

// A profiler writes a call, the work that it queued and the frames around it far apart, and in no promised
// order. So they go into a temporary database, which sorts in bounded memory and spills to disk.
class Activity {
 public:
  Activity();

  // They throw bad_input for a time or a size that cannot be.
  void add(const HostCall& call);
  void add(const DeviceWork& work);
  void add(Thread thread, Interval time, RangeKind kind, const Site& site);
  void cover(Interval time);  // Anything else, which counts only for the wall time.

  bool used_a_device() const { return used_a_device_; }

  Trace to_trace(const Identities& identities);

 private:
  sql::Database database_;
  sql::Statement add_call_;
  sql::Statement add_work_;
  sql::Statement add_range_;
  Interval extent_{latest_time, -latest_time};
  bool used_a_device_ = false;
};

// The second step of to_trace, once the table of copies is filled.
void replay_threads(sql::Database& database, const Identities& identities, std::int64_t origin,
                    TraceBuilder& builder);

// These make sites from the names in profilers' files, and cut long names short.

// From "train.py(12): main". Nothing for a built-in, or for a frame of a framework or the standard library.
std::optional<Site> user_python_frame(std::string_view name);

// For such a frame of an installed package: a site that has its dotted name as the function.
std::optional<Site> library_python_frame(std::string_view name);

// Nothing for a frame of CUDA, the profiler, a framework, Python or the C and C++ libraries.
std::optional<Site> user_native_frame(std::string_view module, std::string_view symbol);

// An operator or an annotation, without what differs from one call to the next: "step 17" is "step N".
Site range_site(std::string_view name);

// Tells the site of each call from the ranges around it. Calls must come in order of thread and start.
class EnclosingRanges {
 public:
  explicit EnclosingRanges(sql::Database& database);

  Site site_of(Thread thread, Interval call);

  // When the operator around the latest call began, if all that it does is move a tensor.
  std::optional<std::int64_t> start_of_move() const;

 private:
  struct Range {
    std::int64_t start = 0;
    std::int64_t end = 0;
    Site site;
  };

  void open_ranges_until(std::int64_t time);

  sql::Statement next_;
  bool more_ = false;
  Thread thread_;
  // One stack for each RangeKind, since a range need not nest in those of another kind.
  std::array<std::deque<Range>, 4> open_;
};

// The readers throw bad_input without the file's name, and leave the title empty.
Trace read_pytorch_profile(InputFile& input);
Trace read_nsight_export(const std::string& path);

}  // namespace copyplan::trace
