#include "probes/sweep/readings.hpp"
#include "probes/sweep/tuning.hpp"
#include "probes/timing/busy_kernel.hpp"

namespace copyplan {
namespace {

// Long enough that launching is a few per cent of it on the fastest links.
constexpr Bytes overlap_bytes = 16 * MiB;
constexpr int overlap_samples = 3;

class OverlapBench {
 public:
  OverlapBench(Harness& harness, bool profiling)
      : harness_{harness},
        backend_{harness.backend()},
        profiling_{profiling},
        own_{backend_.make_stream(profiling)},
        kernel_{harness, profiling},
        size_{std::min(overlap_bytes, harness.largest(Allocation::pinned) / 2)},
        partners_memory_{backend_.allocate_device(size_)},
        flushed_{backend_.make_fence()} {}

  Overlap measure(Strategy strategy, Direction direction, Partner partner) {
    const Layout layout = traits(strategy).shaped() ? Layout::rows : Layout::contiguous;
    TimedTransfer transfer{{strategy}, direction, Shape::of(layout, 4 * KiB, size_)};
    if (uses_staging(strategy)) {
      transfer.choice.threads = std::min(harness_.threads(), 8);
      transfer.choice.chunk_bytes = first_guess_at_chunk(size_, transfer.choice.threads);
    }
    const auto copy = [&](const ConcurrentWork& beside = {}) {
      return harness_.transfer(transfer, harness_.pooled(strategy.allocation, transfer.shape.host_span()),
                               false, {own_.get()}, beside);
    };
    const Seconds length = std::min(copy().wall, copy().wall);
    const auto start_partner = [&] {
      partner == Partner::kernel ? kernel_.start(length) : start_opposite(strategy.allocation, direction);
    };

    std::vector<Sample> copy_alone;
    std::vector<Sample> partner_alone;
    std::vector<Sample> together;
    for (int i = 0; i < overlap_samples; ++i) {
      copy_alone.push_back(copy());
      partner_alone.push_back(timed([&] {
        start_partner();
        kernel_.finish();
      }));
      together.push_back(copy({start_partner, [&] { kernel_.finish(); }}));
    }
    return {strategy,
            direction,
            partner,
            profiling_,
            size_,
            summarise(copy_alone).seconds,
            summarise(partner_alone).seconds,
            summarise(together).seconds};
  }

 private:
  void start_opposite(Allocation allocation, Direction direction) {
    backend_.copy(kernel_.stream(), direction == Direction::h2d ? Direction::d2h : Direction::h2d,
                  {harness_.pooled(allocation, size_), {partners_memory_.get()}, size_}, flushed_.get());
  }

  Harness& harness_;
  ProbeBackend& backend_;
  bool profiling_;
  StreamOwner own_;
  BusyKernel kernel_;  // Its stream carries the opposite copy too.
  Bytes size_;
  DeviceMemory partners_memory_;
  std::unique_ptr<Fence> flushed_;
};

void add_overlaps(std::vector<Overlap>& overlaps, OverlapBench& bench, Strategy strategy) {
  try {
    for (const Direction direction : both_directions) {
      overlaps.push_back(bench.measure(strategy, direction, Partner::kernel));
    }
    if (strategy.transfer == Transfer::copy) {
      overlaps.push_back(bench.measure(strategy, Direction::h2d, Partner::opposite_copy));
    }
  } catch (const Exception&) {
    // The sweep meets the same failure, and records it.
  }
}

}  // namespace

std::vector<Overlap> measure_overlaps(Harness& harness, const ProbePlan& probe_plan) {
  std::vector<Overlap> overlaps;
  if (harness.largest(Allocation::pinned) < MiB) return overlaps;
  try {
    for (const bool profiling : {false, true}) {
      if (profiling && !traits(harness.backend().device().api).has_profiling_queues) break;
      OverlapBench bench{harness, profiling};
      for (const Strategy strategy :
           {pageable_copy, pinned_copy, registered_copy, pageable_staged,
            Strategy{Allocation::pageable, Transfer::rect}, Strategy{Allocation::pinned, Transfer::rect}}) {
        if (probe_plan.runs(strategy)) add_overlaps(overlaps, bench, strategy);
      }
    }
  } catch (const Exception&) {
    // The device cannot run our kernels, so overlap stays unknown.
  }
  return overlaps;
}

}  // namespace copyplan
