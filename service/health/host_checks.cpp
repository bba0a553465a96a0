// Settings of the host and of this process. They cost speed and break nothing, so at worst they warn.
#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "service/health/checks.hpp"

namespace copyplan {
namespace {

Finding unread(Check check, const HostFacts& host, std::string_view source) {
  return {check, Grade::unknown,
          host.why_unread.empty() ? fmt::format("{} could not be read", source) : host.why_unread};
}

// "libpocl" of "/usr/lib/libpocl.so.2".
std::string_view library_stem(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name.substr(0, name.find(".so"));
}

// Whether a GPU's driver has just pinned more than the limit, as NVIDIA's does.
bool pins_past(const CheckedDevice& subject, Bytes limit) {
  return subject.fresh() && subject.device().kind != DeviceKind::cpu &&
         subject.spot.readings.strategy == pinned_copy && subject.spot.readings.bytes > limit;
}

}  // namespace

Finding check_memlock(const HostFacts& host, std::span<const CheckedDevice> all) {
  if (!host.memlock) return unread(Check::memlock, host, "/proc/self/limits");
  const Bytes limit = *host.memlock;
  if (limit == no_memlock_limit) return {Check::memlock, Grade::pass, "locked memory is unlimited"};

  Bytes needed = 0;
  for (const CheckedDevice& subject : all) {
    if (const Profile* profile = subject.profile()) needed = std::max(needed, profile->ring_bytes);
    if (const Readings* readings = subject.readings()) needed = std::max(needed, readings->bytes);
  }
  const std::string limited = "locked memory is limited to " + format_size(limit);
  if (needed == 0)
    return {Check::memlock, Grade::unknown, limited + ", and no measurement tells what is needed"};
  if (limit >= needed) {
    return {Check::memlock, Grade::pass,
            fmt::format("{}, enough for the {} in use", limited, format_size(needed))};
  }
  const auto unbound = [&](const CheckedDevice& subject) { return pins_past(subject, limit); };
  const auto bound = [&](const CheckedDevice& subject) {
    return subject.fresh() && subject.device().kind != DeviceKind::cpu && !unbound(subject);
  };
  if (std::any_of(all.begin(), all.end(), unbound) && std::none_of(all.begin(), all.end(), bound)) {
    return {Check::memlock, Grade::pass,
            limited + ", but the driver has just pinned more, so it is not bound by that"};
  }
  return {
      Check::memlock, Grade::warn,
      fmt::format("{}; a driver that obeys it cannot pin {}", limited, format_size(needed)),
      "Set memlock to unlimited: in /etc/security/limits.conf, with LimitMEMLOCK=infinity in a unit, or with "
      "--ulimit memlock=-1 for a container."};
}

Finding check_huge_pages(const HostFacts& host) {
  constexpr std::string_view setting = "/sys/kernel/mm/transparent_hugepage/enabled";
  constexpr std::string_view cost = "so pinning and first touches go a small page at a time";
  if (host.huge_pages.empty()) return unread(Check::huge_pages, host, setting);
  if (host.huge_pages == "never") {
    return {Check::huge_pages, Grade::warn, fmt::format("transparent huge pages are off, {}", cost),
            fmt::format("As root: echo madvise > {}", setting)};
  }
  if (host.huge_pages_refused) {
    return {Check::huge_pages, Grade::warn,
            fmt::format("transparent huge pages are off for this process, {}", cost),
            "Find the parent process that set PR_SET_THP_DISABLE, such as a job launcher."};
  }
  return {Check::huge_pages, Grade::pass, "transparent huge pages: " + host.huge_pages};
}

Finding check_opencl_registration(const HostFacts& host) {
  if (!host.icds) return unread(Check::opencl_registration, host, host.icd_source);
  const std::vector<IcdFile>& icds = *host.icds;
  if (icds.empty() && host.opencl_libraries.empty()) {
    return {Check::opencl_registration, Grade::unknown,
            "no OpenCL driver is registered, or in the usual folders"};
  }

  Finding finding{Check::opencl_registration, Grade::pass,
                  "every OpenCL driver that was found is registered"};
  const auto warn = [&](const std::string& problem, const std::string& fix) {
    const bool first = finding.grade == Grade::pass;
    finding.summary = first ? problem : finding.summary + "; " + problem;
    finding.fix += (first ? "" : "; ") + fix;
    finding.grade = Grade::warn;
  };
  for (const IcdFile& icd : icds) {
    finding.evidence.push_back(
        fmt::format("{} names {}", icd.path, icd.library.empty() ? "nothing" : icd.library));
    if (icd.dangling)
      warn(icd.library + " is registered but not installed", "Reinstall the driver, or remove " + icd.path);
  }
  for (const std::string& library : host.opencl_libraries) {
    const std::string_view stem = library_stem(library);
    const auto names_it = [&](const IcdFile& icd) { return library_stem(icd.library) == stem; };
    if (std::ranges::any_of(icds, names_it)) continue;
    const bool overridden = host.icd_source != "/etc/OpenCL/vendors";
    warn(library + " is installed but not registered, so its devices are hidden",
         overridden ? fmt::format("Unset OCL_ICD_VENDORS, or name {} in an .icd file there", library)
                    : fmt::format("As root: mkdir -p {0} && echo {1} > {0}/{2}.icd", host.icd_source, library,
                                  stem.substr(3)));
  }
  return finding;
}

}  // namespace copyplan
