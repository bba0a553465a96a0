#pragma once

#include "intercept/copy.hpp"
#include "intercept/record/entry.hpp"

namespace copyplan::intercept::record {

struct HostBytes {
  Place place;
  Extent extent;
};

// By the page in the middle, as the mover judges it.
bool looks_untouched(const HostBytes& host);

// Reads them all, and marks a copy of bytes that have moved before. The hashes stay in this process.
void mark_repeats(const HostBytes& host, Entry& copy);

}  // namespace copyplan::intercept::record
