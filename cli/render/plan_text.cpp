#include "cli/render/answer_text.hpp"

#include <algorithm>
#include <functional>

#include <fmt/core.h>

#include "base/text.hpp"
#include "cli/render/output.hpp"
#include "planner/cost/ranking.hpp"
#include "planner/cost/usual_cost.hpp"
#include "planner/explain/calls.hpp"

namespace copyplan::cli {
namespace {

template <class Test>
const CostedChoice* first_of(const std::vector<CostedChoice>& candidates, Test test) {
  const auto found = std::find_if(candidates.begin(), candidates.end(), test);
  return found == candidates.end() ? nullptr : &*found;
}

// Null where the advice is the usual way, or the request rules that out.
const CostedChoice* usual_candidate(const TransferPlan& plan) {
  const Strategy usual = usual_strategy(plan.request);
  return first_of(plan.alternatives,
                  [usual](const CostedChoice& other) { return other.choice.strategy == usual; });
}

bool uses_huge_pages(const CostedChoice& candidate) {
  return candidate.choice.allocator == Allocator::huge_pages;
}

std::string call_of(const TransferPlan& plan, const CostedChoice& candidate) {
  return short_call(plan.device.api, candidate.choice.strategy, plan.request.direction) +
         (uses_huge_pages(candidate) ? " from huge pages" : "");
}

bool needs_library(const CostedChoice& candidate) {
  return traits(candidate.choice.strategy).runs_in_library || uses_huge_pages(candidate);
}

// A rate would mislead where the time holds other work than the copy.
std::string describe_time(const TransferPlan& plan) {
  const PlanRequest& request = plan.request;
  const Seconds seconds = plan.best.timing.seconds;
  const std::string time = (plan.best.extrapolated ? "About " : "") + format_time(seconds);
  if (request.gpu_passes && request.cpu_passes) return time + " with the kernel and the CPU's reading";
  if (request.gpu_passes) return time + " with the kernel";
  if (request.cpu_passes) return time + " with the CPU's reading";
  return fmt::format("{} ({})", time, format_rate(bytes_moved(request), seconds));
}

std::string compare_with_usual(const TransferPlan& plan) {
  const CostedChoice* usual = usual_candidate(plan);
  if (usual == nullptr) return {};
  const Seconds ours = plan.best.timing.seconds;
  const Seconds theirs = usual->timing.seconds;
  std::string call = call_of(plan, *usual);
  // Where the advice makes the same call, the memory is what sets the two apart.
  const Strategy advised = plan.best.choice.strategy;
  if (advised.transfer == usual->choice.strategy.transfer) call += " on pageable memory";
  if (ours >= theirs) return fmt::format(", against {} for {}", format_time(theirs), call);
  const double ratio = theirs / ours;
  // "1.0x faster" says nothing.
  const std::string gain = ratio < 1.2 ? format_percent(ratio - 1) : format_ratio(ratio);
  return fmt::format(", {} faster than {}: it saves {} a transfer", gain, call, format_time(theirs - ours));
}

std::string describe_cpu_time(const TransferPlan& plan) {
  const CostedChoice* usual = usual_candidate(plan);
  const std::string ours = fmt::format("It takes {} of CPU time", format_time(plan.best.timing.cpu));
  return usual ? fmt::format("{}, against {}.", ours, format_time(usual->timing.cpu)) : ours + '.';
}

std::string describe_setup(const TransferPlan& plan) {
  const CostedChoice& best = plan.best;
  std::string_view work = "The first touch of the buffer's pages";
  if (best.choice.strategy.allocation == Allocation::registered)
    work = "Registering and unregistering the buffer";
  if (plan.request.memory == Memory::any) work = "Allocating and freeing the buffer";
  const std::uint64_t reuse = plan.request.reuse;
  if (reuse == 1) return fmt::format("{} is {} of that time.", work, format_time(best.setup));
  return fmt::format("{} costs {} once; its share, {} a transfer, is counted.", work, format_time(best.setup),
                     format_time(best.setup / static_cast<double>(reuse)));
}

std::string describe_warmup(const TransferPlan& plan) {
  const std::string cost = fmt::format("Setting up costs {} once per process", format_time(plan.best.warmup));
  if (!plan.warmup_repaid_after) return cost + '.';
  if (*plan.warmup_repaid_after <= 1) return cost + ", repaid by the first transfer.";
  return fmt::format("{}, repaid after {}.", cost, counted(*plan.warmup_repaid_after, "transfer"));
}

bool loads_a_kernel(const TransferPlan& plan) {
  const CatalogueEntry& best = traits(plan.best.choice.strategy);
  if (best.strategy.transfer != Transfer::packed) return best.needs_kernel && best.runs_in_library;
  const PlanRequest& request = plan.request;
  return request.pieces || request.device_pitch.value_or(0) > request.bytes / request.rows.value_or(1);
}

void print_overlap(const TransferPlan& plan, const OverlapAdvice& overlap) {
  const std::string_view stream = traits(plan.device.api).stream_word;
  std::vector<std::string> sentences;
  if (overlap.hidden > Seconds{}) {
    sentences.push_back(fmt::format("On {}, {} is hidden: copy and compute together take {}.",
                                    counted(overlap.streams, stream), format_time(overlap.hidden),
                                    format_time(overlap.total)));
    if (overlap.chunks > 1) {
      sentences.push_back(fmt::format("If the kernel works on this very data, pipeline it in {}.",
                                      counted(overlap.chunks, "chunk")));
    }
  } else {
    sentences.push_back(fmt::format("Nothing is hidden: copy and compute take turns, {} in all.",
                                    format_time(overlap.total)));
  }
  print_line();
  print_wrapped("  Overlap:  ", joined(sentences, " "));
  if (!overlap.obstacle.empty()) print_wrapped("  Obstacle: ", overlap.obstacle);
}

std::string describe_cost(const TransferPlan& plan, const CostedChoice& candidate) {
  std::string time = format_time(candidate.timing.seconds);
  if (plan.request.goal == Goal::cpu)
    return fmt::format("{}, with {} of CPU time", time, format_time(candidate.timing.cpu));
  if (!plan.request.compute) return time;
  return fmt::format("{}, of which {} is hidden", time,
                     candidate.hidden > Seconds{} ? format_time(candidate.hidden) : "none");
}

std::string describe_reuse(const TransferPlan& plan, const CostedChoice& candidate) {
  const std::string each = format_time(candidate.transfer + candidate.kernel + candidate.cpu_read);
  if (candidate.choice.strategy == registered_copy && traits(plan.device.api).registered_memory_is_pinned) {
    return fmt::format("register it once ({}), then {} each", format_time(candidate.setup), each);
  }
  return fmt::format("{}, {} to set up, then {} each", call_of(plan, candidate), format_time(candidate.setup),
                     each);
}

bool works_in_place(const CostedChoice& candidate) {
  return traits(candidate.choice.strategy).role == Role::in_place;
}

bool is_vendors_pinned(const CostedChoice& candidate) {
  return candidate.choice.strategy.allocation == Allocation::pinned && !uses_huge_pages(candidate);
}

// Where allocating is most of the time, or is the long wait that the vendor's pinning is known for.
std::string remark_on_setup(const TransferPlan& plan, const CostedChoice& candidate) {
  if (plan.request.memory != Memory::any || candidate.setup <= candidate.transfer) return {};
  if (plan.request.reuse == 1) return fmt::format(" ({} to allocate and free)", format_time(candidate.setup));
  return is_vendors_pinned(candidate) ? fmt::format(" ({} to set up)", format_time(candidate.setup)) : "";
}

// Where the advice itself is extrapolated, a note says so of the whole answer.
std::string_view remark_on_basis(const TransferPlan& plan, const CostedChoice& candidate) {
  return candidate.extrapolated && !plan.best.extrapolated ? " (extrapolated)" : "";
}

using Ways = std::vector<std::pair<std::string, std::string>>;

// A plan holds each strategy at its best setting. Readers know pinned memory as the vendor allocates it.
std::vector<CostedChoice> alternatives_with_vendor_allocator(const TransferPlan& plan,
                                                             const Profile& profile) {
  std::vector<CostedChoice> all = plan.alternatives;
  const auto add_beside = [&](const CostedChoice& candidate) {
    if (!uses_huge_pages(candidate)) return;
    const auto vendors = cost_as(profile, plan.request, candidate.choice.strategy);
    if (vendors && !uses_huge_pages(*vendors)) all.push_back(*vendors);
  };
  add_beside(plan.best);
  std::for_each(plan.alternatives.begin(), plan.alternatives.end(), add_beside);
  std::stable_sort(all.begin(), all.end(), [&](const CostedChoice& a, const CostedChoice& b) {
    return score_of(a, plan.request.goal) < score_of(b, plan.request.goal);
  });
  return all;
}

// The few alternatives that a reader would ask about, each once.
Ways notable_alternatives(const TransferPlan& plan, const Profile& profile) {
  const std::vector<CostedChoice> others = alternatives_with_vendor_allocator(plan, profile);
  Ways ways;
  std::vector<const CostedChoice*> shown{nullptr};
  const auto add = [&](const char* label, auto test) {
    const CostedChoice* other = first_of(others, test);
    if (std::find(shown.begin(), shown.end(), other) != shown.end()) return;
    shown.push_back(other);
    ways.emplace_back(label, fmt::format("{}, {}{}{}", call_of(plan, *other), describe_cost(plan, *other),
                                         remark_on_setup(plan, *other), remark_on_basis(plan, *other)));
  };
  if (needs_library(plan.best)) add("Without the copyplan library:", std::not_fn(needs_library));
  // Nobody would take on the library for a tie, so that is named only beside the next best.
  add("As good, within the noise:", [&](const CostedChoice& other) {
    return other.ties_with_best && (!needs_library(other) || needs_library(plan.best));
  });
  if (works_in_place(plan.best)) {
    add("With a copy:", std::not_fn(works_in_place));
  } else {
    add("Without a copy:", works_in_place);
  }
  if (plan.request.memory == Memory::any && plan.best.choice.strategy.allocation != Allocation::pinned) {
    add("With pinned memory:", is_vendors_pinned);
  }
  if (ways.empty()) {
    add("As good, with the library:", std::mem_fn(&CostedChoice::ties_with_best));
    add("Next best:", std::not_fn(std::mem_fn(&CostedChoice::ties_with_best)));
  }
  return ways;
}

void print_other_ways(const TransferPlan& plan, const Profile& profile,
                      const std::optional<Batching>& batching) {
  Ways ways = notable_alternatives(plan, profile);
  if (plan.break_even) {
    const CostedChoice& later = plan.break_even->candidate;
    ways.emplace_back(fmt::format("Reusing the buffer {}+ times:", format_count(plan.break_even->reuse)),
                      describe_reuse(plan, later).append(remark_on_basis(plan, later)));
  }
  if (batching && batching->saved() > Seconds{}) {
    ways.emplace_back("With the pieces side by side:",
                      fmt::format("one plain copy, {}; it saves {} over a call each",
                                  format_time(batching->one_transfer), format_time(batching->saved())));
  }
  std::size_t width = 0;
  for (const auto& way : ways) width = std::max(width, way.first.size());
  if (!ways.empty()) print_line();
  for (const auto& [label, text] : ways) print_wrapped(fmt::format("  {:<{}}  ", label, width), text);
}

}  // namespace

void print_advice(const TransferPlan& plan, const Profile& profile, const std::optional<Batching>& batching) {
  const CostedChoice& best = plan.best;
  print_wrapped("  ", instruction_for(plan.device.api, best.choice, plan.request));
  print_wrapped("  ", describe_time(plan) + compare_with_usual(plan) + '.');
  print_wrapped("  ", fmt::format("{} is best {}. {}", name_of(best.choice.strategy),
                                  describe_range(plan.range, plan.request), describe_cpu_time(plan)));
  if (best.setup > Seconds{}) print_wrapped("  ", describe_setup(plan));
  if (best.warmup > Seconds{}) print_wrapped("  ", describe_warmup(plan));
  if (loads_a_kernel(plan))
    print_wrapped("  ", "Loading the library's kernels, once per process, is not counted.");
  if (plan.overlap) print_overlap(plan, *plan.overlap);
  print_other_ways(plan, profile, batching);
}

}  // namespace copyplan::cli
