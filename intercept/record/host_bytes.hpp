#pragma once

#include "intercept/record/entry.hpp"

namespace copyplan::intercept::record {

// The host's side of a copy. Without `data`, it has none or one of another form.
struct HostBytes {
  const void* data = nullptr;
  std::size_t width = 0;
  std::size_t rows = 1;
  std::size_t row_pitch = 0;
  std::size_t slices = 1;
  std::size_t slice_pitch = 0;
};

// By the page in the middle, as the mover judges it.
bool looks_untouched(const HostBytes& host);

// Reads them all, and marks a copy of bytes that have moved before. The hashes stay in this process.
void mark_repeats(const HostBytes& host, Entry& copy);

}  // namespace copyplan::intercept::record
