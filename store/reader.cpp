#include "store/reader.hpp"

#include <sys/stat.h>

#include "base/text.hpp"
#include "store/digest.hpp"
#include "store/store.hpp"

namespace copyplan {

std::vector<ServedProfile> read_served_profiles(const std::string& database_path) {
  if (database_stamp(database_path) == 0) {
    throw Exception{Failure::not_ready,
                    "there is no database at " + printable(database_path) + " yet: run `copyplan probe`"};
  }
  Store store{database_path, Store::Access::read, Seconds{2}};
  std::vector<ServedProfile> profiles;
  for (const StoredDevice& device : store.host().devices) {
    if (const auto record = store.newest_profile(device.device.id))
      profiles.push_back(serve(device, *record));
  }
  return profiles;
}

std::uint64_t database_stamp(const std::string& database_path) {
  struct stat facts {};
  if (stat(database_path.c_str(), &facts) != 0) return 0;
  Digest digest;
  digest.add(facts.st_ino);
  digest.add(facts.st_size);
  digest.add(facts.st_ctim.tv_sec);
  digest.add(facts.st_ctim.tv_nsec);
  return digest.value() | 1;
}

}  // namespace copyplan
