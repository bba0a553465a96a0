#include "config/admin_group.hpp"

#include <grp.h>

#include <cerrno>
#include <charconv>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"

namespace copyplan {

gid_t admin_group_id(const std::string& name) {
  gid_t number = 0;
  const char* end = name.data() + name.size();
  if (const auto read = std::from_chars(name.data(), end, number);
      read.ptr == end && read.ec == std::errc{}) {
    return number;
  }
  group entry{};
  group* found = nullptr;
  std::vector<char> members(4 * KiB);
  while (getgrnam_r(name.c_str(), &entry, members.data(), members.size(), &found) == ERANGE) {
    members.resize(2 * members.size());
  }
  if (found == nullptr)
    throw Exception{Failure::bad_input, "admin_group: there is no group " + in_quotes(name)};
  return entry.gr_gid;
}

}  // namespace copyplan
