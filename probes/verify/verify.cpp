#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "planner/advisor.hpp"
#include "planner/cost/ranking.hpp"
#include "planner/verify/verification.hpp"
#include "probes/discovery/discovery.hpp"
#include "probes/timing/harness.hpp"

namespace copyplan {
namespace {

using namespace std::chrono_literals;

constexpr StoppingRule verify_rule{
    .tolerance = 0.015, .least_samples = 9, .most_samples = 41, .allowance = Seconds::max()};
// For all runs of one candidate, which still gets three unless one alone takes several times as long.
constexpr Seconds run_allowance = 30ms;
// A candidate this many times slower than the best cannot be the best after all, so it is sampled no further.
constexpr double hopeless = 2;

// Runs one candidate as an application would, from getting the buffer to giving it up.
class CandidateRunner {
 public:
  CandidateRunner(Harness& harness, const Profile& profile, const PlanRequest& request, const Choice& choice,
                  ConcurrentWork compute)
      : harness_{harness},
        compute_{std::move(compute)},
        profile_{profile},
        request_{request},
        choice_{choice} {}

  // Per transfer. Of the transfers after the first, one is run and stands for all.
  Sample run(bool check) {
    if (request_.direction == Direction::duplex) return run_duplex(check);
    const bool in_place = traits(choice_.strategy).role == Role::in_place;
    // A buffer that is lent to kernels is mapped for one direction, so a round trip uses one each way.
    const bool two_buffers = in_place && request_.direction == Direction::roundtrip;
    BufferMemory memory = harness_.source(request_.memory, request_.direction, shape_.host_span());
    Sample setup = timed([&] { prepare(memory, legs().front()); });
    BufferMemory back;
    if (two_buffers) prepare(back, Direction::d2h);

    // The first transfer's data is out of cache too, as that of every curve is.
    static const Bytes cached_up_to = Topology{}.cache_bytes();
    if (request_.memory == Memory::any && !in_place && shape_.host_span() <= cached_up_to) {
      evict({memory.data, shape_.host_span()});
    }
    const auto use_each_way = [&](bool first) {
      Sample sum;
      for (const Direction leg : legs())
        sum = sum + use(two_buffers && leg == Direction::d2h ? back : memory, leg, first, first && check);
      return sum;
    };
    const Sample first = use_each_way(true);
    const Sample later = request_.reuse > 1 ? use_each_way(false) : Sample{};
    const bool nothing_to_set_up = !memory.allocation && !memory.registration && !memory.shared;
    setup = setup + timed([&] { memory.release(); });
    // The caller's pinned memory stands ready, though a kernel's view of it had to be made here.
    if (nothing_to_set_up || request_.memory == Memory::pinned) setup = {};
    const auto reuse = static_cast<double>(request_.reuse);
    return (setup + first + later * (reuse - 1)) * (1 / reuse);
  }

 private:
  std::span<const Direction> legs() const { return legs_of(request_.direction); }

  Sample run_duplex(bool check) {
    std::array buffers{harness_.source(request_.memory, Direction::h2d, shape_.bytes),
                       harness_.source(request_.memory, Direction::d2h, shape_.bytes)};
    Sample setup = timed([&] {
      prepare(buffers[0], Direction::h2d);
      prepare(buffers[1], Direction::d2h);
    });
    if (request_.memory == Memory::any) {
      for (const BufferMemory& buffer : buffers) evict({buffer.data, shape_.bytes});
    }
    const auto use_both = [&](bool first) {
      if (!traits(choice_.strategy).goes_both_ways_at_once()) {
        const Sample up = use(buffers[0], Direction::h2d, first, first && check);
        return up + use(buffers[1], Direction::d2h, first, first && check);
      }
      const auto host = [&](const BufferMemory& own) {
        return first ? own.data : harness_.pooled(choice_.strategy.allocation, shape_.bytes);
      };
      return harness_.both_ways(choice_, shape_.bytes, host(buffers[0]), host(buffers[1]), first && check);
    };
    const Sample first = use_both(true);
    const Sample later = request_.reuse > 1 ? use_both(false) : Sample{};
    const bool set_up = buffers[0].allocation || buffers[0].registration;
    setup = setup + timed([&] { std::ranges::for_each(buffers, &BufferMemory::release); });
    const auto reuse = static_cast<double>(request_.reuse);
    return ((set_up ? setup : Sample{}) + first + later * (reuse - 1)) * (1 / reuse);
  }

  void prepare(BufferMemory& memory, Direction direction) {
    harness_.prepare(memory, choice_, direction, shape_.host_span());
  }

  const Curve* tuned_curve(Direction leg) const {
    const SeriesKey cold{.strategy = choice_.strategy, .direction = leg, .threads = choice_.threads};
    SeriesKey cached = cold;
    if (request_.cpu_passes > 0 && leg == Direction::d2h) {
      cached.term = Term::copy_and_read;
    } else if (request_.memory == Memory::warm) {
      cached.memory = Memory::warm;
    }
    const Curve* curve = profile_.find(cached);
    return curve && curve->covers(shape_.bytes) ? curve : profile_.find(cold);
  }

  // A plan states the setting of its first transfer. The library looks up that of each, and so does this.
  Choice choice_for(Direction leg, bool first) const {
    Choice choice = choice_;
    choice.strategy = strategy_for_leg(choice.strategy, leg);
    const Curve* curve = tuned_curve(leg);
    if (choice.strategy == pageable_staged && curve && (!first || leg != legs().front())) {
      choice.chunk_bytes = curve->nearest(shape_.bytes).chunk_bytes;
      choice.routine = curve->nearest(shape_.bytes).routine;
    }
    return choice;
  }

  Sample use(BufferMemory& memory, Direction leg, bool first, bool check) {
    TimedTransfer copy{choice_for(leg, first), leg, shape_, request_.gpu_passes.value_or(0)};
    if (request_.gpu_passes && leg != legs().front()) copy.gpu_passes = 1;
    if (leg == legs().back()) copy.cpu_passes = request_.cpu_passes.value_or(0);
    copy.warm = request_.memory == Memory::warm;
    // Later transfers rotate through memory of the same kind, which keeps them out of cache.
    std::byte* host = first || memory.shared
                          ? memory.data
                          : harness_.pooled(choice_.strategy.allocation, shape_.host_span());
    if (!memory.shared) return harness_.transfer(copy, host, check, harness_.stream(), compute_);
    const Sample sample = harness_.work_in_place(copy, *memory.shared, check);
    if (copy.cpu_passes == 0) return sample;
    return sample + read_on_cpu({memory.shared->data(), shape_.bytes}, copy.cpu_passes);
  }

  Harness& harness_;
  ConcurrentWork compute_;
  const Profile& profile_;
  PlanRequest request_;
  Choice choice_;
  Shape shape_ = Shape::of(request_);
};

struct CandidateSampler {
  CostedChoice candidate;
  CandidateRunner runner;
  std::vector<Sample> samples;
  Seconds spent{};
  Seconds shortest_run = Seconds::max();
  bool failed = false;

  // A short run is warmed up, as the probe warms a point of its length. A cold one may take fifty times as
  // long, while a driver gets the block that it allocates from, so any sign of shortness is enough.
  void take_sample() {
    const Seconds start = now();
    const bool first = samples.empty();
    const bool expected_short = candidate.setup + candidate.timing.seconds < warm_up_below;
    Sample sample = run_once(first);
    if (expected_short || shortest_run < (first ? 10ms : 2ms)) sample = run_once(false);
    // Not by the sample in hand: drawing again only after a quick one would bias the median.
    for (int i = expected_short ? further_warm_ups(candidate.timing.seconds) : 0; i > 0; --i)
      sample = run_once(false);
    samples.push_back(sample);
    spent += now() - start;
  }

  Sample run_once(bool check) {
    const Seconds start = now();
    const Sample sample = runner.run(check);
    shortest_run = std::min(shortest_run, now() - start);
    return sample;
  }

  bool settled() const {
    const std::size_t least = spent > 10 * run_allowance ? 2 : 3;
    return verify_rule.settled(samples) || (spent > run_allowance && samples.size() >= least);
  }
};

// A first run may pay for what is set up once, so it counts alone only if it is dear and was expected to
// lose.
bool is_beaten(const CandidateSampler& sampler, Seconds best, Goal goal) {
  const bool one_is_enough =
      sampler.spent > 10ms && Seconds{goal_time(sampler.candidate.timing, goal)} > best * hopeless;
  return sampler.samples.size() >= (one_is_enough ? 1U : 2U) &&
         std::all_of(sampler.samples.begin(), sampler.samples.end(), [&](const Sample& sample) {
           return (goal == Goal::cpu ? sample.cpu : sample.wall) > best * hopeless;
         });
}

// One run of each sampler that needs another; false if none did.
bool run_round(Harness& harness, std::vector<CandidateSampler>& samplers, const PlanRequest& request,
               std::vector<std::string>& failures) {
  Seconds best = Seconds::max();
  for (const CandidateSampler& sampler : samplers) {
    if (!sampler.samples.empty())
      best = std::min(best, Seconds{goal_time(summarise(sampler.samples), request.goal)});
  }
  bool ran = false;
  for (CandidateSampler& sampler : samplers) {
    const bool advised = &sampler == &samplers.front();
    if (sampler.failed || sampler.settled() || (!advised && is_beaten(sampler, best, request.goal))) continue;
    try {
      sampler.take_sample();
      ran = true;
    } catch (const Exception& error) {
      harness.require_alive_after(sampler.candidate.choice.strategy, error.what());
      sampler.failed = true;
      failures.push_back(fmt::format("{} at {}: {}", name_of(sampler.candidate.choice.strategy),
                                     format_size(request.bytes), error.what()));
    }
  }
  return ran;
}

// One request, and its candidates with the advised one first.
struct PendingCase {
  PlanRequest request;
  std::vector<CandidateSampler> samplers;
};

PendingCase case_of(Harness& harness, const Profile& profile, const TransferPlan& plan,
                    std::optional<BusyKernel>& kernel) {
  const PlanRequest& request = plan.request;
  ConcurrentWork compute;
  if (request.compute) {
    if (!kernel) kernel.emplace(harness, false);
    compute = {[&kernel, length = *request.compute] { kernel->start(length); },
               [&kernel] { kernel->finish(); }};
  }
  PendingCase trial{request, {{plan.best, {harness, profile, request, plan.best.choice, compute}}}};
  for (const CostedChoice& candidate : plan.alternatives)
    trial.samplers.push_back({candidate, {harness, profile, request, candidate.choice, compute}});
  return trial;
}

std::vector<VerifiedCase> results_of(const std::vector<PendingCase>& cases, const Profile& profile) {
  std::vector<VerifiedCase> results;
  for (const auto& [request, samplers] : cases) {
    if (samplers.front().failed) continue;
    VerifiedCase& verified = results.emplace_back(VerifiedCase{request});
    for (const CandidateSampler& sampler : samplers) {
      if (sampler.failed) continue;
      verified.trials.push_back({sampler.candidate.choice, predicted_for(profile, sampler.candidate, request),
                                 summarise(sampler.samples)});
    }
  }
  return results;
}

// Every round goes through all cases. A case that ran alone would take milliseconds, and tell only how busy
// the host was just then.
void run_cases(Harness& harness, std::vector<PendingCase>& cases, std::vector<std::string>& failures,
               const ProgressSink& progress) {
  // Each round has fewer and quicker candidates than the last.
  constexpr double left_after_round = 0.75;
  const auto count = static_cast<double>(cases.size());
  for (int round = 0;; ++round) {
    bool ran = false;
    for (std::size_t i = 0; i < cases.size(); ++i) {
      if (!run_round(harness, cases[i].samplers, cases[i].request, failures)) continue;
      ran = true;
      progress({1 - std::pow(left_after_round, round + static_cast<double>(i + 1) / count),
                fmt::format("lap {}, case {} of {}", round + 1, i + 1, cases.size())});
    }
    if (!ran) return;
  }
}

// What a program pays whose only pinned buffer this is. So it must come before all else that pins.
std::vector<VerifiedCase> verify_allocations(Harness& harness, const ServedProfile& served,
                                             std::vector<std::string>& failures) {
  std::vector<PendingCase> cases;
  for (const Bytes size : {Bytes{5'000}, Bytes{200'000}, Bytes{12'000'000}}) {
    const PlanRequest request{.bytes = size, .memory = Memory::any};
    if (size > harness.largest(Allocation::pinned)) continue;
    for (const CostedChoice& candidate : cost_candidates(served, request)) {
      if (candidate.choice.strategy == pinned_copy)
        cases.push_back({request, {{candidate, {harness, served.profile, request, candidate.choice, {}}}}});
    }
  }
  run_cases(harness, cases, failures, [](const Progress& /*unshown*/) {});
  return results_of(cases, served.profile);
}

}  // namespace

Verification verify_advice(const ServedProfile& served, const VerifySettings& settings,
                           const ProgressSink& progress) {
  const Device device = find_again(served.profile.device);
  // No larger than the probe went: beyond that the advice is labelled extrapolated.
  const Curve* plain = served.profile.find({.strategy = pageable_copy});
  const Bytes probed = plain ? std::max(plain->points().back().bytes, MiB) : GiB;
  Harness harness{open_backend(device), {.policy = served.policy}, probed};

  Verification verification{device, settings.seed};
  verification.allocations = verify_allocations(harness, served, verification.failures);
  const auto shared = std::make_shared<const ServedProfile>(served);
  const auto requests =
      random_requests(served, settings.seed, settings.cases, harness.largest(Allocation::pageable) / 2);
  std::optional<BusyKernel> kernel;
  std::vector<PendingCase> cases;
  cases.reserve(requests.size());
  for (const PlanRequest& request : requests)
    cases.push_back(case_of(harness, served.profile, Advisor{shared, request}.plan(request.bytes), kernel));
  run_cases(harness, cases, verification.failures, progress);
  verification.cases = results_of(cases, served.profile);
  return verification;
}

}  // namespace copyplan
