#pragma once

#include <doctest/doctest.h>

#include "test/trace/made_up_traces.hpp"

namespace copyplan::trace {

inline Finding only_finding(const Trace& trace, const Profiles& profiles = discrete_gpu()) {
  const Analysis analysis = analyze(trace, profiles);
  REQUIRE(analysis.findings.size() == 1);
  return analysis.findings.front();
}

inline bool is_healthy(const Trace& trace, const Profiles& profiles = discrete_gpu()) {
  return analyze(trace, profiles).findings.empty();
}

inline double saving_of(const Finding& finding) { return finding.saving.value_or(Seconds{-1}).count(); }

inline double recoverable(const Trace& trace, const Profiles& profiles = discrete_gpu()) {
  return analyze(trace, profiles).recoverable.value_or(Seconds{-1}).count();
}

inline doctest::Approx about(Seconds time, double tolerance = 0.02) {
  return doctest::Approx{time.count()}.epsilon(tolerance).scale(0);
}

inline bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace copyplan::trace
