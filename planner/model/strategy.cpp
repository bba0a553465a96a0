#include "planner/model/strategy.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/words.hpp"

namespace copyplan {
namespace {

constexpr std::size_t transfer_count = names_of(Transfer{}).size();

constexpr std::size_t slot_of(Strategy strategy) {
  return static_cast<std::size_t>(strategy.allocation) * transfer_count +
         static_cast<std::size_t>(strategy.transfer);
}

constexpr auto entry_in_slot = [] {
  std::array<const CatalogueEntry*, allocations.size() * transfer_count> slots{};
  for (const CatalogueEntry& entry : catalogue()) slots[slot_of(entry.strategy)] = &entry;
  return slots;
}();

constexpr CatalogueEntry no_strategy{.name = "unknown", .strategy = {}, .apis = 0};

// Without the marks between words, so that "host-to-device" and "HostToDevice" are one spelling.
constexpr auto directions = std::to_array<Synonyms<Direction>>({
    {Direction::h2d, "h2d htod upload write hosttodevice cudamemcpyhosttodevice"},
    {Direction::d2h, "d2h dtoh download read devicetohost cudamemcpydevicetohost"},
    {Direction::roundtrip, "roundtrip"},
    {Direction::duplex, "duplex"},
});

std::string without_marks(std::string_view text) {
  std::string word = normalise_word(text);
  std::erase(word, '_');
  return word;
}

}  // namespace

const CatalogueEntry* find_entry(Strategy strategy) { return entry_in_slot[slot_of(strategy)]; }

const CatalogueEntry& traits(Strategy strategy) {
  const CatalogueEntry* entry = find_entry(strategy);
  return entry != nullptr ? *entry : no_strategy;
}

std::optional<Strategy> strategy_named(std::string_view name) {
  for (const CatalogueEntry& entry : catalogue()) {
    if (entry.name == name) return entry.strategy;
  }
  return std::nullopt;
}

Direction parse_direction(std::string_view text) {
  if (const auto exact = from_name<Direction>(text)) return *exact;
  const std::string word = without_marks(text);
  std::vector<std::string_view> all;
  if (const auto direction = look_up<Direction>(directions, word, all)) return *direction;
  if (word == "both" || word == "bidirectional") {
    throw Exception{
        Failure::bad_input,
        fmt::format(
            "{} has two readings; write roundtrip for up and then down, or duplex for both ways at once",
            in_quotes(text))};
  }
  // One letter from "h2d", which must not be offered as what was meant.
  for (const std::string_view other :
       {"d2d", "dtod", "p2p", "ptop", "h2h", "htoh", "devicetodevice", "hosttohost"}) {
    if (word != other) continue;
    throw Exception{
        Failure::bad_input,
        fmt::format(
            "{} is not measured, only copies between host and device; use h2d, d2h, roundtrip or duplex",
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
