#include "trace/importers/builder.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include <fmt/core.h>

namespace copyplan::trace {
namespace {

auto site_key(const Site& site) {
  return std::tie(site.file, site.line, site.function, site.framework, site.via, site.callee);
}

template <class Item>
std::uint32_t append(std::vector<Item>& items, Item item) {
  items.push_back(std::move(item));
  return static_cast<std::uint32_t>(items.size() - 1);
}

}  // namespace

void Timeline::put(Slots& slots, const Slot& slot, const Merged& part) {
  const auto [found, is_new] = slots.try_emplace(slot, part);
  if (is_new) return;
  Span& span = found->second.span;
  const Seconds end = std::max(span.start + span.length, part.span.start + part.span.length);
  span.start = std::min(span.start, part.span.start);
  span.length = end - span.start;
  span.busy += part.span.busy;
  span.waited += part.span.waited;
  span.calls += part.span.calls;
  span.bytes += part.span.bytes;
  if (part.heaviest > found->second.heaviest) {
    found->second.heaviest = part.heaviest;
    span.group = part.span.group;
  }
}

void Timeline::add(const Span& span, Operation operation) {
  const auto microseconds = static_cast<std::uint64_t>(std::clamp(span.start.count() * 1e6, 0.0, 1e18));
  put(slots_, {span.process, operation, microseconds >> doublings_}, {span, span.busy + span.waited});
  // After 63 doublings each process has one span an operation, which cannot be merged further.
  while (slots_.size() > most_spans && doublings_ < 63) {
    Slots wider;
    for (const auto& [slot, merged] : slots_) {
      const auto& [process, its_operation, number] = slot;
      put(wider, {process, its_operation, number / 2}, merged);
    }
    slots_ = std::move(wider);
    ++doublings_;
  }
}

std::vector<Span> Timeline::spans() const {
  std::vector<Span> all;
  all.reserve(slots_.size());
  for (const auto& [slot, merged] : slots_) all.push_back(merged.span);
  std::ranges::stable_sort(all, {}, &Span::start);
  return all;
}

std::uint32_t TraceBuilder::add_process(Process process) {
  return append(trace_.processes, std::move(process));
}

std::uint32_t TraceBuilder::index_of(const TracedDevice& device) {
  const auto found = std::ranges::find_if(trace_.devices, [&](const TracedDevice& each) {
    return each.api == device.api && each.name == device.name && each.uuid == device.uuid;
  });
  if (found == trace_.devices.end()) return append(trace_.devices, device);
  return static_cast<std::uint32_t>(found - trace_.devices.begin());
}

std::uint32_t TraceBuilder::index_of(const Site& site) {
  if (const auto found = sites_.find(site_key(site)); found != sites_.end()) return found->second;
  return sites_.size() < most_sites ? add_site(site) : other_sites();
}

std::uint32_t TraceBuilder::add_site(const Site& site) {
  return sites_[site_key(site)] = append(trace_.sites, site);
}

std::uint32_t TraceBuilder::other_sites() {
  const Site site{.function = "other sites"};
  const auto found = sites_.find(site_key(site));
  return found != sites_.end() ? found->second : add_site(site);
}

std::uint32_t TraceBuilder::add(const Event& event) {
  const auto share_if = [&](bool holds) { return holds ? Share{1, event.bytes, event.time} : Share{}; };
  const std::uint32_t group = add(Group{.site = event.site,
                                        .device = event.device,
                                        .operation = event.operation,
                                        .memory = event.memory,
                                        .shape = event.shape,
                                        .calls = 1,
                                        .bytes = event.bytes,
                                        .parts = event.parts,
                                        .time = event.time,
                                        .waited = event.waited,
                                        .fastest = event.time,
                                        .slowest = event.time,
                                        .untimed = share_if(event.untimed),
                                        .blocking = share_if(event.blocking),
                                        .reroutable = share_if(event.reroutable),
                                        .back_to_back = share_if(event.back_to_back),
                                        .overlappable = share_if(event.overlappable_kernels > Seconds{}),
                                        .repinned = share_if(event.repinned),
                                        .in_burst = share_if(event.in_burst),
                                        .overlappable_kernels = event.overlappable_kernels,
                                        .host_work = event.host_work});
  if (event.operation == Operation::launch) return group;
  add(Span{.process = event.process,
           .group = group,
           .start = event.start,
           .length = event.waited + event.time,
           .busy = event.time,
           .waited = event.waited,
           .calls = 1,
           .bytes = event.bytes});
  return group;
}

std::uint32_t TraceBuilder::add(Group group) {
  const auto width = static_cast<int>(std::bit_width(group.bytes / std::max<std::uint64_t>(group.calls, 1)));
  const auto key = [&] {
    return GroupKey{group.site, group.device, group.operation, group.memory, group.shape, width};
  };
  if (groups_.size() >= most_groups && !groups_.contains(key())) group.site = other_sites();
  const auto [found, is_new] = groups_.try_emplace(key());
  if (is_new) {
    found->second = append(trace_.groups, group);
  } else {
    trace_.groups[found->second].add(group);
  }
  return found->second;
}

void TraceBuilder::add(const Span& span) { timeline_.add(span, trace_.groups[span.group].operation); }

void TraceBuilder::note(const std::string& sentence) {
  if (std::ranges::count(trace_.notes, sentence) == 0) trace_.notes.push_back(sentence);
}

Trace TraceBuilder::finish() && {
  trace_.timeline = timeline_.spans();
  return std::move(trace_);
}

Trace merge(std::span<const Trace> traces) {
  if (traces.size() == 1) return traces.front();
  TraceBuilder builder;
  std::uint32_t first_process = 0;
  for (const Trace& trace : traces) {
    for (const Process& process : trace.processes) builder.add_process(process);
    std::vector<std::uint32_t> groups;
    for (Group group : trace.groups) {
      group.site = builder.index_of(trace.sites[group.site]);
      group.device = builder.index_of(trace.devices[group.device]);
      groups.push_back(builder.add(group));
    }
    for (Span span : trace.timeline) {
      span.process += first_process;
      span.group = groups[span.group];
      builder.add(span);
    }
    for (const std::string& note : trace.notes) builder.note(note);
    first_process += static_cast<std::uint32_t>(trace.processes.size());
  }
  Trace merged = std::move(builder).finish();
  merged.origin = traces.front().origin;
  merged.title = fmt::format("{} and {} more", traces.front().title, traces.size() - 1);
  merged.wall = std::ranges::max_element(traces, {}, &Trace::wall)->wall;
  merged.hashed = std::ranges::all_of(traces, &Trace::hashed);
  merged.incomplete = std::ranges::any_of(traces, &Trace::incomplete);
  return merged;
}

}  // namespace copyplan::trace
