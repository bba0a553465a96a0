#pragma once

#include <optional>
#include <string_view>

#include "planner/model/profile.hpp"

// What a profile holds beside its curves. Each starts with an empty line, and prints nothing where the
// profile has nothing to show.
namespace copyplan::cli {

// Of one direction, or of both.
void print_overlaps(const Profile& profile, std::optional<Direction> direction = {});

void print_buffer_lives(const Profile& profile);
void print_unavailable(const Profile& profile);

}  // namespace copyplan::cli
