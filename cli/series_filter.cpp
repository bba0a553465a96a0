#include "cli/series_filter.hpp"

#include <algorithm>
#include <tuple>

namespace copyplan::cli {
namespace {

template <class Value>
bool admits(const std::optional<Value>& wanted, Value value) {
  return !wanted || *wanted == value;
}

bool matches(const SeriesFilter& filter, const SeriesKey& key) {
  const auto& named = filter.strategies;
  if (!named.empty() && std::find(named.begin(), named.end(), key.strategy) == named.end()) return false;
  // Only transfers have a direction; in other keys it is a mere default.
  if (filter.direction && !moves_data(key.term)) return false;
  return admits(filter.term, key.term) &&
         (filter.direction == Direction::roundtrip ? key.direction != Direction::duplex
                                                   : admits(filter.direction, key.direction)) &&
         admits(filter.memory, key.memory) && admits(filter.layout, key.layout) &&
         admits(filter.piece_bytes, key.piece_bytes) && admits(filter.threads, key.threads);
}

// A strategy that was asked for by name is judged on its own, so that none is dropped for another's sake.
template <class Value>
void prefer_default(std::vector<const Series*>& selected, Value SeriesKey::*member, bool per_strategy) {
  const auto is_plain = [member](const Series* series) { return series->key.*member == SeriesKey{}.*member; };
  std::vector<Strategy> with_plain;
  for (const Series* series : selected) {
    if (is_plain(series)) with_plain.push_back(series->key.strategy);
  }
  std::erase_if(selected, [&](const Series* series) {
    if (is_plain(series) || with_plain.empty()) return false;
    return !per_strategy || std::count(with_plain.begin(), with_plain.end(), series->key.strategy) > 0;
  });
}

// A value that is not listed comes last.
template <class Value>
std::ptrdiff_t place_in(std::initializer_list<Value> order, Value value) {
  return std::ranges::find(order, value) - order.begin();
}

auto display_order(const SeriesKey& key) {
  return std::tuple{
      place_in({Term::transfer, Term::copy_and_read, Term::burst, Term::allocate, Term::release, Term::warmup,
                Term::cpu_read},
               key.term),
      key.direction,
      place_in({Layout::contiguous, Layout::rows, Layout::wide_rows, Layout::odd_rows, Layout::pitched_rows,
                Layout::pieces},
               key.layout),
      place_in({Memory::pageable, Memory::warm, Memory::fresh, Memory::file, Memory::any}, key.memory),
      key.passes,
      std::ranges::find(allocations, key.strategy.allocation, &AllocationTraits::allocation) -
          allocations.begin(),
      std::ranges::find(catalogue_rows, key.strategy, &CatalogueEntry::strategy) - catalogue_rows.begin(),
      key.threads,
      key.piece_bytes,
      key.allocator != Allocator::driver,
      key.wait != Wait::spin};
}

}  // namespace

std::vector<const Series*> select_series(const Profile& profile, const SeriesFilter& filter) {
  std::vector<const Series*> selected;
  for (const Series& series : profile.series) {
    if (matches(filter, series.key)) selected.push_back(&series);
  }
  if (!filter.variants) {
    const bool per_strategy = !filter.strategies.empty();
    // A burst, or a download with a read, is a variant of the transfer, unlike the other terms.
    if (!filter.term)
      std::erase_if(selected, [](const Series* series) {
        return moves_data(series->key.term) && series->key.term != Term::transfer &&
               !traits(series->key.strategy).bursts_only;
      });
    prefer_default(selected, &SeriesKey::layout, per_strategy);
    prefer_default(selected, &SeriesKey::memory, per_strategy);
    prefer_default(selected, &SeriesKey::passes, per_strategy);
    prefer_default(selected, &SeriesKey::wait, per_strategy);
  }
  std::sort(selected.begin(), selected.end(),
            [](const Series* a, const Series* b) { return display_order(a->key) < display_order(b->key); });
  return selected;
}

}  // namespace copyplan::cli
