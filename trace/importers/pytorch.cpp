#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "trace/importers/activity.hpp"
#include "trace/importers/chrome_json.hpp"

namespace copyplan::trace {
namespace {

enum class Category { call, copy, kernel, python, annotation, framework_operator, other };

// The capitalised names are those of PyTorch 1.
Category category_of(const ChromeEvent& event) {
  static const std::map<std::string_view, Category> categories{{"cuda_runtime", Category::call},
                                                               {"cuda_driver", Category::call},
                                                               {"Runtime", Category::call},
                                                               {"gpu_memcpy", Category::copy},
                                                               {"Memcpy", Category::copy},
                                                               {"kernel", Category::kernel},
                                                               {"Kernel", Category::kernel},
                                                               {"python_function", Category::python},
                                                               {"user_annotation", Category::annotation},
                                                               {"cpu_op", Category::framework_operator},
                                                               {"Operator", Category::framework_operator}};
  const auto found = categories.find(event.category);
  return found == categories.end() ? Category::other : found->second;
}

// From a name such as "Memcpy HtoD (Pageable -> Device)". A stands for an array and P for a peer.
std::optional<Operation> direction_in(std::string_view name) {
  const std::size_t to = name.find("to");
  if (to == std::string_view::npos || to == 0 || to + 2 >= name.size()) return std::nullopt;
  const bool from_host = name[to - 1] == 'H';
  const bool to_host = name[to + 2] == 'H';
  if (from_host && to_host) return std::nullopt;
  return from_host ? Operation::upload : to_host ? Operation::download : Operation::device_copy;
}

HostMemory memory_in(std::string_view name) {
  if (name.find("Pageable") != std::string_view::npos) return HostMemory::pageable;
  if (name.find("Pinned") != std::string_view::npos) return HostMemory::pinned;
  return name.find("Managed") != std::string_view::npos ? HostMemory::managed : HostMemory::unknown;
}

// From the call's hipMemcpyKind, or else its name.
std::optional<Operation> hip_direction(const ChromeEvent& call) {
  const std::int64_t kind = call.copy_kind.value_or(0);
  if (kind == 1 || call.name.starts_with("hipMemcpyHtoD")) return Operation::upload;
  if (kind == 2 || call.name.starts_with("hipMemcpyDtoH")) return Operation::download;
  return kind == 3 ? std::optional{Operation::device_copy} : std::nullopt;
}

// Names break events, and so do figures such as "inf" that follow all that is needed of a copy or a kernel.
bool can_spare_rest(const ChromeEvent& event) {
  const Category category = category_of(event);
  if (category == Category::call) return event.length && event.correlation;
  if (category == Category::copy) return event.length && event.correlation && event.bytes;
  if (category == Category::kernel) return event.length && event.device;
  return category != Category::other || event.phase == "M";
}

class PyTorchReader {
 public:
  Trace read(InputFile& input) {
    const ChromeFile file =
        read_chrome_json(input, {[this](const ChromeEvent& event) { take(event); }, can_spare_rest});
    refuse_other_json(file);
    Trace trace = activity_.to_trace(
        {.process = [&](std::int64_t id) { return process_with(id == any_process ? first_process_ : id); },
         .device =
             [&](std::int64_t /*process*/, std::int64_t device) {
               const auto found = file.device_names.find(device);
               return TracedDevice{.api = rocm_ ? std::nullopt : std::optional{Api::cuda},
                                   .name = found == file.device_names.end() ? "" : found->second};
             },
         .framework = Framework::pytorch});
    trace.origin = Origin::pytorch;
    add_notes(trace, file);
    return trace;
  }

 private:
  // A device's events do not say whose they are. A file nearly always holds one process.
  static constexpr std::int64_t any_process = -1;

  void take(const ChromeEvent& event) {
    if (event.phase == "M" && event.name == "process_name" && process_names_.size() < 4096)
      process_names_[event.process] = event.label.substr(0, 256);
    if (event.phase != "X") return;
    const Category category = category_of(event);
    if (!event.start || !event.length) {
      if (category == Category::copy)
        throw Exception{Failure::bad_input, R"(a copy lacks its "ts" or "dur")"};
      return;
    }
    const Interval time{*event.start, *event.start + *event.length};
    const Thread thread{event.process, event.thread};
    activity_.cover(time);
    has_operators_ = has_operators_ || category == Category::framework_operator;
    has_stacks_ = has_stacks_ || category == Category::python;
    switch (category) {
      case Category::call:
        return take_call(event, time);
      case Category::copy:
        return take_copy(event, time);
      case Category::kernel:
        return activity_.add(DeviceWork{any_process, event.device.value_or(event.process), time});
      case Category::python:
        return take_frame(event, thread, time);
      case Category::annotation:
      case Category::framework_operator:
        if (event.name.starts_with("ProfilerStep#")) return;
        return activity_.add(
            thread, time,
            category == Category::annotation ? RangeKind::annotation : RangeKind::framework_operator,
            range_site(event.name));
      case Category::other:
        return;
    }
  }

  void take_frame(const ChromeEvent& event, Thread thread, Interval time) {
    if (const auto site = user_python_frame(event.name))
      return activity_.add(thread, time, RangeKind::user_frame, *site);
    // Most frames are a library's, and too short to hold a profiled copy.
    constexpr std::int64_t shortest_with_copy = 10'000;
    if (time.end - time.start < shortest_with_copy) return;
    if (const auto site = library_python_frame(event.name))
      activity_.add(thread, time, RangeKind::library_frame, *site);
  }

  void take_call(const ChromeEvent& event, Interval time) {
    const std::optional<CallKind> kind = kind_of_call(event.name);
    if (!kind) return;
    rocm_ = rocm_ || event.name.starts_with("hip");
    first_process_ = first_process_ == 0 ? event.process : std::min(first_process_, event.process);
    activity_.add(HostCall{.thread = {event.process, event.thread},
                           .time = time,
                           .kind = *kind,
                           .shape = shape_of_call(event.name),
                           .correlation = event.correlation,
                           .direction = hip_direction(event),
                           .bytes = static_cast<Bytes>(event.bytes.value_or(0))});
  }

  void take_copy(const ChromeEvent& event, Interval time) {
    const std::optional<Operation> direction = direction_in(event.name);
    if (!direction) return;
    activity_.add(DeviceWork{.process = any_process,
                             .device = event.device.value_or(event.process),
                             .time = time,
                             .operation = *direction,
                             .memory = memory_in(event.name),
                             .correlation = event.correlation,
                             .bytes = static_cast<Bytes>(event.bytes.value_or(0))});
  }

  void refuse_other_json(const ChromeFile& file) const {
    if (activity_.used_a_device()) return;
    const auto refuse = [](const char* cause) { throw Exception{Failure::bad_input, cause}; };
    if (!file.has_events)
      refuse(R"(it is JSON, but neither a recording nor a PyTorch profile: it has no "traceEvents")");
    if (has_operators_) {
      refuse(
          "this PyTorch profile holds nothing that a GPU did. Record it with "
          "activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]");
    }
    refuse("it is a Chrome trace, but has none of the GPU events that torch.profiler writes");
  }

  Process process_with(std::int64_t id) const {
    const auto found = process_names_.find(id);
    return {found == process_names_.end() ? "" : found->second, id};
  }

  void add_notes(Trace& trace, const ChromeFile& file) const {
    if (rocm_) trace.notes.emplace_back("A profile from ROCm does not say which memory is pinned.");
    if (!has_stacks_) {
      trace.notes.emplace_back(
          "To see Python functions in place of operators, profile with `with_stack=True`.");
    } else {
      trace.notes.emplace_back("PyTorch's line numbers are where a function starts, not where it copies.");
    }
    if (file.broken_events > 0) {
      trace.notes.push_back(
          fmt::format("Events that are not valid JSON were read only in part: {}, the first at {}.",
                      format_count(file.broken_events), file.first_broken_at));
    }
  }

  Activity activity_;
  std::map<std::int64_t, std::string> process_names_;
  std::int64_t first_process_ = 0;
  bool rocm_ = false;
  bool has_operators_ = false;
  bool has_stacks_ = false;
};

}  // namespace

Trace read_pytorch_profile(InputFile& input) { return PyTorchReader{}.read(input); }

}  // namespace copyplan::trace
