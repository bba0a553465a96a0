#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "planner/advisor.hpp"
#include "planner/cost/ranking.hpp"
#include "planner/verify/random_requests.hpp"
#include "planner/verify/verification_summary.hpp"
#include "probes/discovery/discovery.hpp"
#include "probes/sweep/experiment.hpp"
#include "probes/timing/busy_kernel.hpp"
#include "probes/timing/harness.hpp"

namespace copyplan {
namespace {

using namespace std::chrono_literals;

constexpr StoppingRule verify_rule{
    .tolerance = 0.015, .least_samples = 9, .most_samples = 41, .allowance = Seconds::max()};
// For all lives of one candidate, which still gets three unless one alone takes several times as long.
constexpr Seconds life_allowance = 30ms;
// A candidate this many times slower than the best cannot be the best after all, so it is sampled no further.
constexpr double hopeless = 2;

// Runs one candidate as an application would, from getting the buffer to giving it up.
class Life {
 public:
  Life(Rig& rig, const Profile& profile, const Request& request, const Choice& choice, Beside compute)
      : rig_{rig},
        compute_{std::move(compute)},
        profile_{profile},
        request_{request},
        choice_{choice},
        shape_{Shape::of(request)} {}

  // Per transfer. Of the transfers after the first, one is run and stands for all.
  Sample run(bool check) {
    const bool in_place = find_entry(choice_.strategy)->role == Role::in_place;
    // A buffer that is lent to kernels is mapped for one direction, so a round trip uses one each way.
    const bool two_buffers = in_place && request_.direction == Direction::roundtrip;
    Holding holding = rig_.source(request_.memory, request_.direction, shape_.host_span());
    Sample setup = timed([&] { prepare(holding, legs().front()); });
    Holding back;
    if (two_buffers) prepare(back, Direction::d2h);

    // The first transfer's data is out of cache too, as that of every curve is.
    static const Bytes cached_up_to = Topology{}.cache_bytes();
    if (request_.memory == Memory::any && !in_place && shape_.host_span() <= cached_up_to) {
      evict({holding.data, shape_.host_span()});
    }
    Sample first;
    Sample later;
    for (const Direction leg : legs()) {
      first = first + use(two_buffers && leg == Direction::d2h ? back : holding, leg, true, check);
    }
    for (const Direction leg : request_.reuse > 1 ? legs() : std::vector<Direction>{}) {
      later = later + use(two_buffers && leg == Direction::d2h ? back : holding, leg, false, false);
    }
    const bool nothing_to_set_up = !holding.allocation && !holding.registration && !holding.shared;
    setup = setup + timed([&] { holding.release(); });
    // The caller's pinned memory stands ready, though a kernel's view of it had to be made here.
    if (nothing_to_set_up || request_.memory == Memory::pinned) setup = {};
    const auto reuse = static_cast<double>(request_.reuse);
    return (setup + first + later * (reuse - 1)) * (1 / reuse);
  }

 private:
  std::vector<Direction> legs() const {
    if (request_.direction != Direction::roundtrip) return {request_.direction};
    return {Direction::h2d, Direction::d2h};
  }

  void prepare(Holding& holding, Direction direction) {
    rig_.prepare(holding, choice_, direction, shape_.host_span());
  }

  // A plan states the setting of its first transfer. The library looks up that of each, and so does this.
  Choice choice_for(Direction leg, bool first) const {
    Choice choice = choice_;
    const Curve* curve =
        profile_.find({.strategy = choice.strategy, .direction = leg, .threads = choice.threads});
    if (choice.strategy == pageable_staged && curve && (!first || leg != legs().front())) {
      choice.chunk_bytes = curve->nearest(shape_.bytes).chunk_bytes;
      choice.routine = curve->nearest(shape_.bytes).routine;
    }
    return choice;
  }

  Sample use(Holding& holding, Direction leg, bool first, bool check) {
    Trip trip{choice_for(leg, first), leg, shape_, request_.gpu_passes.value_or(0)};
    if (request_.gpu_passes && leg != legs().front()) trip.gpu_passes = 1;
    // Later transfers rotate through memory of the same kind, which keeps them out of cache.
    std::byte* host =
        first || holding.shared ? holding.data : rig_.pooled(choice_.strategy.allocation, shape_.host_span());
    Sample sample = holding.shared ? rig_.work_in_place(trip, *holding.shared, check)
                                   : rig_.transfer(trip, host, check, rig_.stream(), compute_);
    if (holding.shared) host = holding.shared->data();
    if (request_.cpu_passes && leg == legs().back())
      sample = sample + read_on_cpu({host, shape_.bytes}, *request_.cpu_passes);
    return sample;
  }

  Rig& rig_;
  Beside compute_;
  const Profile& profile_;
  Request request_;
  Choice choice_;
  Shape shape_;
};

struct Entrant {
  Candidate candidate;
  Life life;
  std::vector<Sample> samples;
  Seconds spent{};
  Seconds shortest_life = Seconds::max();
  bool failed = false;

  // A short life is warmed up, as the probe warms a point of its length. A cold one may take fifty times as
  // long, while a driver gets the block that it allocates from, so any sign of shortness is enough.
  void take_sample() {
    const Seconds start = now();
    const bool first = samples.empty();
    const bool expected_short = candidate.setup + candidate.timing.seconds < needs_warming;
    Sample sample = live(first);
    if (expected_short || shortest_life < (first ? 10ms : 2ms)) sample = live(false);
    // Not by the sample in hand: drawing again only after a quick one would bias the median.
    for (int i = expected_short ? further_warm_ups(candidate.timing.seconds) : 0; i > 0; --i)
      sample = live(false);
    samples.push_back(sample);
    spent += now() - start;
  }

  Sample live(bool check) {
    const Seconds start = now();
    const Sample sample = life.run(check);
    shortest_life = std::min(shortest_life, now() - start);
    return sample;
  }

  bool settled() const {
    const std::size_t least = spent > 10 * life_allowance ? 2 : 3;
    return verify_rule.settled(samples) || (spent > life_allowance && samples.size() >= least);
  }
};

// A first life may pay for what is set up once, so it counts alone only if it is dear and was expected to
// lose.
bool is_beaten(const Entrant& entrant, Seconds best, Goal goal) {
  const bool one_is_enough =
      entrant.spent > 10ms && Seconds{stake_of(entrant.candidate.timing, goal)} > best * hopeless;
  return entrant.samples.size() >= (one_is_enough ? 1U : 2U) &&
         std::all_of(entrant.samples.begin(), entrant.samples.end(), [&](const Sample& sample) {
           return (goal == Goal::cpu ? sample.cpu : sample.wall) > best * hopeless;
         });
}

// One life of each entrant that needs another; false if none did.
bool run_lap(Rig& rig, std::vector<Entrant>& field, const Request& request,
             std::vector<std::string>& failures) {
  Seconds best = Seconds::max();
  for (const Entrant& entrant : field) {
    if (!entrant.samples.empty())
      best = std::min(best, Seconds{stake_of(summarise(entrant.samples), request.goal)});
  }
  bool ran = false;
  for (Entrant& entrant : field) {
    const bool advised = &entrant == &field.front();
    if (entrant.failed || entrant.settled() || (!advised && is_beaten(entrant, best, request.goal))) continue;
    try {
      entrant.take_sample();
      ran = true;
    } catch (const Error& error) {
      rig.require_alive_after(entrant.candidate.choice.strategy, error.what());
      entrant.failed = true;
      failures.push_back(fmt::format("{} at {}: {}", name_of(entrant.candidate.choice.strategy),
                                     format_size(request.bytes), error.what()));
    }
  }
  return ran;
}

// One request, and its candidates with the advised one first.
struct Race {
  Request request;
  std::vector<Entrant> field;
};

Race race_of(Rig& rig, const Profile& profile, const Plan& plan, std::optional<BusyKernel>& kernel) {
  const Request& request = plan.request;
  Beside compute;
  if (request.compute) {
    if (!kernel) kernel.emplace(rig, false);
    compute = {[&kernel, length = *request.compute] { kernel->start(length); },
               [&kernel] { kernel->finish(); }};
  }
  Race race{request, {{plan.best, {rig, profile, request, plan.best.choice, compute}}}};
  for (const Candidate& candidate : plan.alternatives)
    race.field.push_back({candidate, {rig, profile, request, candidate.choice, compute}});
  return race;
}

VerifiedCase result_of(const Race& race) {
  VerifiedCase verified{race.request};
  for (const Entrant& entrant : race.field) {
    if (entrant.failed) continue;
    verified.trials.push_back({entrant.candidate.choice, predicted_for(entrant.candidate, race.request),
                               summarise(entrant.samples)});
  }
  return verified;
}

// Every lap goes through all races. A race that ran alone would take milliseconds, and tell only how busy the
// host was just then.
void run_races(Rig& rig, std::vector<Race>& races, std::vector<std::string>& failures,
               const ProgressSink& progress) {
  // Each lap has fewer and quicker entrants than the last.
  constexpr double left_after_lap = 0.75;
  const auto count = static_cast<double>(races.size());
  for (int lap = 0;; ++lap) {
    bool ran = false;
    for (std::size_t i = 0; i < races.size(); ++i) {
      if (!run_lap(rig, races[i].field, races[i].request, failures)) continue;
      ran = true;
      progress({1 - std::pow(left_after_lap, lap + static_cast<double>(i + 1) / count),
                fmt::format("lap {}, case {} of {}", lap + 1, i + 1, races.size())});
    }
    if (!ran) return;
  }
}

}  // namespace

Verification verify_advice(const ServedProfile& served, const VerifySettings& settings,
                           const ProgressSink& progress) {
  const Device device = find_again(served.profile.device);
  // No larger than the probe went: beyond that the advice is labelled extrapolated.
  const Curve* plain = served.profile.find({.strategy = pageable_copy});
  const Bytes probed = plain ? std::max(plain->points().back().bytes, MiB) : GiB;
  Rig rig{open_backend(device), {.policy = served.policy}, probed};

  Verification verification{device, settings.seed};
  const auto shared = std::make_shared<const ServedProfile>(served);
  const auto requests =
      random_requests(served, settings.seed, settings.cases, rig.largest(Allocation::pageable) / 2);
  std::optional<BusyKernel> kernel;
  std::vector<Race> races;
  races.reserve(requests.size());
  for (const Request& request : requests)
    races.push_back(race_of(rig, served.profile, Advisor{shared, request}.plan(request.bytes), kernel));
  run_races(rig, races, verification.failures, progress);
  for (const Race& race : races) {
    if (!race.field.front().failed) verification.cases.push_back(result_of(race));
  }
  return verification;
}

}  // namespace copyplan
