#include "planner/model/strategy.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/words.hpp"

namespace copyplan {
namespace {

using A = Allocation;
using T = Transfer;

constexpr auto entries = std::to_array<CatalogueEntry>({
    {{A::pageable, T::copy}, "pageable/copy", Role::contiguous, true, true},
    {{A::pageable, T::map}, "pageable/map", Role::contiguous, false, true},
    {{A::pinned, T::copy}, "pinned/copy", Role::contiguous, true, true},
    {{A::registered, T::copy}, "registered/copy", Role::contiguous, true, true},
    {{A::pageable, T::staged}, "pageable/staged", Role::contiguous, true, true},
    {{A::write_combined, T::copy}, "write_combined/copy", Role::contiguous, true, false},
    {{A::pageable, T::zero_copy}, "pageable/zero_copy", Role::in_place, true, true},
    {{A::pinned, T::zero_copy}, "pinned/zero_copy", Role::in_place, true, true},
    {{A::registered, T::zero_copy}, "registered/zero_copy", Role::in_place, true, true},
    {{A::managed, T::on_demand}, "managed/on_demand", Role::in_place, true, false},
    {{A::managed, T::prefetch}, "managed/prefetch", Role::in_place, true, false},
    {{A::svm, T::map}, "svm/map", Role::in_place, false, true},
    {{A::pageable, T::rect}, "pageable/rect", Role::rows, true, true},
    {{A::pageable, T::loop}, "pageable/loop", Role::scattered, true, true},
    {{A::pageable, T::batch}, "pageable/batch", Role::scattered, true, false},
    {{A::pinned, T::rect}, "pinned/rect", Role::rows, true, true},
    {{A::pinned, T::loop}, "pinned/loop", Role::scattered, true, true},
    {{A::pinned, T::batch}, "pinned/batch", Role::scattered, true, false},
    {{A::registered, T::rect}, "registered/rect", Role::rows, true, false},
    {{A::pageable, T::packed}, "pageable/packed", Role::scattered, true, true},
    {{A::pinned, T::packed}, "pinned/packed", Role::scattered, true, true},
    {{A::pinned, T::kernel}, "pinned/kernel", Role::scattered, true, false},
    {{A::registered, T::kernel}, "registered/kernel", Role::rows, true, false},
});

// Without the marks between words, so that "host-to-device" and "HostToDevice" are one spelling.
constexpr auto directions = std::to_array<Synonyms<Direction>>({
    {Direction::h2d,
     "h2d htod upload up write todevice togpu hosttodevice host2device hosttogpu cputogpu cpu2gpu "
     "hostdevice cpugpu cudamemcpyhosttodevice"},
    {Direction::d2h,
     "d2h dtoh download down read readback tohost tocpu fromdevice fromgpu devicetohost "
     "device2host gputohost gputocpu gpu2cpu devicehost gpucpu cudamemcpydevicetohost"},
    {Direction::roundtrip, "roundtrip both bothways rt bidirectional bidir updown h2d2h h2dd2h"},
});

}  // namespace

std::span<const CatalogueEntry> catalogue() { return entries; }

const CatalogueEntry* find_entry(Strategy strategy) {
  const auto* found = std::find_if(entries.begin(), entries.end(),
                                   [&](const CatalogueEntry& entry) { return entry.strategy == strategy; });
  return found == entries.end() ? nullptr : found;
}

std::string_view name_of(Strategy strategy) {
  const CatalogueEntry* entry = find_entry(strategy);
  return entry ? entry->name : "unknown";
}

std::optional<Strategy> strategy_named(std::string_view name) {
  for (const CatalogueEntry& entry : entries) {
    if (entry.name == name) return entry.strategy;
  }
  return std::nullopt;
}

Direction parse_direction(std::string_view text) {
  if (const auto exact = from_name<Direction>(text)) return *exact;
  std::string word = normalise_word(text);
  std::erase_if(word, [](char mark) { return mark == '_' || mark == '>' || mark == '+'; });
  std::vector<std::string_view> all;
  if (const auto direction = look_up<Direction>(directions, word, all)) return *direction;
  // One letter from "h2d", which must not be offered as what was meant.
  for (const std::string_view other :
       {"d2d", "dtod", "p2p", "ptop", "h2h", "htoh", "devicetodevice", "hosttohost"}) {
    if (word != other) continue;
    throw Exception{
        Failure::bad_input,
        fmt::format("{} is not measured, only copies between host and device; use h2d, d2h or roundtrip",
                    in_quotes(text))};
  }
  refuse_word("direction", text, all, names_of(Direction{}));
}

Strategy parse_strategy(std::string_view text) {
  std::vector<std::string_view> names;
  for (const CatalogueEntry& entry : catalogue()) names.push_back(entry.name);
  return catalogue()[parse_word("strategy", text, names)].strategy;
}

}  // namespace copyplan
