#include "profile_file.hpp"

#include <filesystem>
#include <fstream>

#include "formats/profile_json.hpp"
#include "made_up/devices.hpp"

// The only file here that sees the library's inner types.
namespace client_test {

ProfileFile::ProfileFile(std::string device_id)
    : device_id_{std::move(device_id)}, folder_{std::filesystem::temp_directory_path() / "copyplan-XXXXXX"} {
  if (mkdtemp(folder_.data()) == nullptr) throw std::runtime_error{"cannot create " + folder_};
  path_ = folder_ + "/profile.json";
}

ProfileFile::~ProfileFile() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

void ProfileFile::favour(const std::string& strategy) const {
  constexpr double handicap = 1000;
  const auto api = device_id_.starts_with("cuda") ? copyplan::Api::cuda : copyplan::Api::opencl;
  copyplan::Profile profile = copyplan::made_up::profile_of({.api = api});
  profile.device.id = device_id_;
  profile.device.uuid = device_id_.substr(device_id_.find('-') + 1);
  for (copyplan::Series& series : profile.series) {
    if (strategy.empty() || series.key.term != copyplan::Term::transfer ||
        name_of(series.key.strategy) == strategy)
      continue;
    const copyplan::Curve fair = series.curve;
    for (copyplan::Point point : fair.points()) {
      point.timing = point.timing * handicap;
      series.curve.insert(point);
    }
  }
  std::ofstream{path_ + ".new"} << copyplan::write_export({&profile, 1});
  std::filesystem::rename(path_ + ".new", path_);
}

}  // namespace client_test
