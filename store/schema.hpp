#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "store/digest.hpp"
#include "store/sqlite.hpp"

namespace copyplan {

inline constexpr int database_application_id = 0x43504c4e;  // "CPLN"

// Step N takes a database from version N to N + 1. Steps are added, never edited.
std::span<const char* const> schema_steps();

// Throws unless the file is empty, or is ours and no newer than this program. Changes nothing.
void check_identity(sql::Database& database);

// Applies the missing steps, all in one transaction.
void migrate(sql::Database& database, std::span<const char* const> steps = schema_steps());

// A profile's curves are rows of the tables `series` and `points`.
void insert_series(sql::Database& database, std::int64_t profile_id, std::span<const Series> all);

// Adds every value to the digest. Passes over a series that uses a name which this version does not know.
std::vector<Series> select_series(sql::Database& database, std::int64_t profile_id, Digest& digest);

}  // namespace copyplan
