#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "trace/trace.hpp"

namespace copyplan::trace {

// Spans in bounded memory, in whatever order they come. Those of one process and operation that start in the
// same slot of time become one, and the slots double in length whenever there are too many.
class Timeline {
 public:
  static constexpr std::size_t most_spans = 4000;

  void add(const Span& span, Operation operation);

  // Ordered by start.
  std::vector<Span> spans() const;

 private:
  using Slot = std::tuple<std::uint32_t, Operation, std::uint64_t>;  // Process, operation, number.
  struct Merged {
    Span span;
    Seconds heaviest{};  // Of the part that gave `span` its group.
  };
  using Slots = std::map<Slot, Merged>;

  static void put(Slots& slots, const Slot& slot, const Merged& part);

  Slots slots_;
  int doublings_ = 0;
};

// One call. The indices come from the builder, and the other members mean what they do in a Group.
struct Event {
  std::uint32_t process = 0;
  std::uint32_t site = 0;
  std::uint32_t device = 0;
  Operation operation = Operation::upload;
  HostMemory memory = HostMemory::unknown;
  Shape shape = Shape::block;

  Seconds start{};
  Seconds time{};
  Seconds waited{};
  Bytes bytes = 0;
  std::uint64_t parts = 0;

  bool untimed = false;
  bool blocking = false;
  bool reroutable = false;
  bool back_to_back = false;
  bool repinned = false;
  bool in_burst = false;
  Seconds host_work{};
  Seconds overlappable_kernels{};  // If there are any, the call is overlappable.
};

// Merges what it is given, in any order, into a trace of bounded size.
class TraceBuilder {
 public:
  // Beyond either, calls at new sites count for one site named "other sites".
  static constexpr std::size_t most_sites = 10'000;
  static constexpr std::size_t most_groups = 30'000;

  std::uint32_t add_process(Process process);
  std::uint32_t index_of(const TracedDevice& device);
  std::uint32_t index_of(const Site& site);

  // Both return the index of the group that it became part of.
  std::uint32_t add(const Event& event);
  std::uint32_t add(Group group);
  void add(const Span& span);
  void add_run_ahead(std::uint32_t group, Seconds time) { trace_.groups[group].run_ahead += time; }

  void note(const std::string& sentence);
  void mark_incomplete() { trace_.incomplete = true; }

  // The caller fills in the origin, the title and the wall time.
  Trace finish() &&;

 private:
  using GroupKey = std::tuple<std::uint32_t, std::uint32_t, Operation, HostMemory, Shape, int>;

  std::uint32_t add_site(const Site& site);
  std::uint32_t other_sites();

  Trace trace_;
  Timeline timeline_;
  std::map<std::tuple<std::string, std::uint32_t, std::string, Framework, std::string, std::string>,
           std::uint32_t, std::less<>>
      sites_;
  std::map<GroupKey, std::uint32_t> groups_;
};

// One or more traces as the processes of one job, which all start at time 0. The origin is the first's.
Trace merge(std::span<const Trace> traces);

// A recording, a PyTorch profile or an Nsight Systems export, told apart by their contents. For anything else
// it throws bad_input, naming the file and the cause.
Trace read_trace_file(const std::string& path);

}  // namespace copyplan::trace
