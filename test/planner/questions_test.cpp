// Questions that people have asked on forums and trackers, each with the answer that is right for a discrete
// GPU.

#include "base/parse.hpp"
#include "formats/profile_json.hpp"
#include "made_up/checks.hpp"
#include "planner/cost/usual_cost.hpp"
#include "planner/explain/diagnosis.hpp"
#include "planner/model/profile.hpp"

namespace copyplan {
namespace {

using namespace std::chrono_literals;

// Runs the check on every discrete GPU that there is a profile of, or on those of one API.
template <class Check>
void on_each_gpu(const Check& check, std::optional<Api> api = {}) {
  static const std::vector<Served> gpus = [] {
    std::vector<Served> all{made_up_device("discrete"), made_up_device("opencl")};
    for (Profile& recorded : load_export("profiles/nvidia.json"))
      all.push_back(made_up::serve(std::move(recorded)));
    REQUIRE(all.size() >= 4);
    return all;
  }();
  for (const Served& gpu : gpus) {
    const Device& device = gpu->profile.device;
    if (api && device.api != api) continue;
    INFO(label_of(device), " (", device.name, ")");
    check(gpu);
  }
}

bool has_cause(const Diagnosis& diagnosis, std::string_view id) {
  return std::any_of(diagnosis.causes.begin(), diagnosis.causes.end(),
                     [&](const Cause& cause) { return cause.id == id; });
}

}  // namespace

TEST_CASE("a small read that takes 4 s waited for the kernels") {
  on_each_gpu([](const Served& gpu) {
    PlanRequest request{.bytes = parse_size("1.7MB"), .direction = Direction::d2h};
    const Diagnosis diagnosis = diagnose(gpu, request, 4s);
    CHECK(diagnosis.verdict == Verdict::not_the_copy);
    CHECK(diagnosis.expected.timing.seconds.count() < 1e-3);
    CHECK(diagnosis.causes.at(0).id == "queued_work");
    CHECK(has_cause(diagnosis, "first_use"));
    CHECK(says(diagnosis.next_step,
               gpu->profile.device.api == Api::cuda ? "cudaStreamSynchronize" : "clFinish"));
    request.pieces = 100;
    CHECK(batching_of(*gpu, request).value_or(Batching{}).saved().count() > 0);
    CHECK(any_says(diagnose(gpu, request, 4s).notes, "One transfer of all 100 pieces"));
  });
}

TEST_CASE("a read beside a kernel, when the CPU has other work") {
  const PlanRequest request{
      .bytes = 64'000'000, .direction = Direction::d2h, .compute = 5ms, .goal = Goal::cpu};
  on_each_gpu([&](const Served& gpu) {
    const TransferPlan plan = plan_for(gpu, request);
    CHECK_FALSE(uses_staging(plan.best.choice.strategy));
    const bool ordinary = plan.best.choice.strategy.allocation == Allocation::pageable;
    CHECK(any_says(plan.notes, "launch the kernel first") == ordinary);
    CHECK(any_says(plan.notes, "--memory any --reuse N") == ordinary);
    // Registering takes CPU time too, so a driver may need some reuse before DMA spares the CPU.
    PlanRequest reused = request;
    reused.reuse = 100;
    const TransferPlan dma = plan_for(gpu, reused);
    CHECK(dma.best.choice == Choice{.strategy = registered_copy, .wait = Wait::block});
    CHECK(candidate_in(dma, pageable_staged).timing.cpu / dma.best.timing.cpu > 2);
    CHECK(plan.overlap.value_or(OverlapAdvice{}).hidden.count() > 0.5 * plan.best.transfer.count());
    CHECK(any_says(plan.notes, "rectangle"));
    CHECK(any_says(plan.notes, "An upload and a download"));
    CHECK(any_says(plan.notes, "CL_QUEUE_PROFILING_ENABLE") == (gpu->profile.device.api == Api::opencl));

    const Strategy few = plan_for(gpu, {.bytes = 16, .direction = Direction::d2h}).best.choice.strategy;
    CHECK_MESSAGE(
        (few == pageable_copy || few == pair_named("pageable/map") || few == pair_named("pageable/bounce")),
        few);
    const Strategy part =
        plan_for(gpu, {.bytes = 4 * MiB, .rows = 1024, .pitch = 16 * KiB}).best.choice.strategy;
    CHECK_MESSAGE((part.transfer == Transfer::rect || part.transfer == Transfer::packed), part);
  });
  CHECK(
      any_says(plan_for(made_up_device("opencl"), request).notes, "CL_QUEUE_PROFILING_ENABLE loses overlap"));
}

TEST_CASE("a tensor that takes 70 ms to download, where pinning changed nothing") {
  const PlanRequest request{.bytes = parse_size("1x17x80x64", "float32"), .direction = Direction::d2h};
  const auto check = [&](const Served& gpu) {
    const Diagnosis diagnosis = diagnose(gpu, request, 70ms);
    CHECK(diagnosis.verdict == Verdict::not_the_copy);
    CHECK(diagnosis.most_saved.count() < 0.5e-3);
    CHECK(any_says(diagnosis.notes, "Neither pinning nor reducing"));
    const bool integrated = gpu->profile.device.kind == DeviceKind::integrated;
    CHECK(has_cause(diagnosis, "power_mode") == integrated);
    CHECK(any_says(diagnosis.notes, "mapped or managed memory") == integrated);
  };
  on_each_gpu(check);
  check(made_up_device("integrated"));
  CHECK(plan_for(made_up_device("integrated"), {.bytes = request.bytes, .gpu_passes = 4})
            .best.choice.strategy.transfer == Transfer::zero_copy);
}

TEST_CASE("passes decide between mapped memory and a copy") {
  on_each_gpu(
      [](const Served& gpu) {
        const auto best_for = [&](Bytes size, double passes) {
          return plan_for(gpu, {.bytes = size, .memory = Memory::any, .reuse = 15'000, .gpu_passes = passes})
              .best.choice.strategy;
        };
        CHECK(best_for(parse_size("256x256x3", "uint8"), 1).transfer == Transfer::zero_copy);
        CHECK(best_for(6'200'000, 4).transfer == Transfer::copy);
        CHECK(best_for(100'000'000, 0.1).transfer == Transfer::zero_copy);
        CHECK(plan_for(gpu, {.bytes = 256 * 256 * 3, .gpu_passes = 4}).best.choice.strategy.allocation ==
              Allocation::pageable);
        const double overhead =
            summarise(*gpu->profile.find({.strategy = pinned_copy})).fixed_overhead.count();
        CHECK((overhead > 1e-6 && overhead < 30e-6));
      },
      Api::cuda);
}

TEST_CASE("pinning is not for a 64-byte upload") {
  on_each_gpu([](const Served& gpu) {
    const TransferPlan plan = plan_for(gpu, {.bytes = 64, .memory = Memory::any});
    CHECK(plan.best.choice.strategy.allocation == Allocation::pageable);
    CHECK(candidate_in(plan, pinned_copy).setup / plan.best.transfer > 1);
  });
  on_each_gpu(
      [](const Served& gpu) {
        const TransferPlan plan = plan_for(gpu, {.bytes = 64, .memory = Memory::any});
        CHECK(plan.best.choice.strategy == pageable_copy);
        CHECK(candidate_in(plan, pinned_copy).setup / plan.best.transfer > 10);
      },
      Api::cuda);
}

TEST_CASE("a spill into a new array is slowed by page faults") {
  on_each_gpu([](const Served& gpu) {
    const Diagnosis diagnosis = diagnose(gpu, {.bytes = GiB, .direction = Direction::d2h}, 650ms);
    CHECK(diagnosis.verdict == Verdict::slow_transfer);
    CHECK(diagnosis.causes.at(0).id == "page_faults");
    CHECK((says(diagnosis.next_step, "Reuse") && says(diagnosis.next_step, "stage")));
    CHECK(diagnosis.most_saved.count() > 0.55);
  });
}

TEST_CASE("weights in a mapped file are staged, and never registered") {
  on_each_gpu([](const Served& gpu) {
    for (const std::uint64_t reuse : {1, 1000}) {
      const TransferPlan plan =
          plan_for(gpu, {.bytes = 8'000'000'000, .memory = Memory::file, .reuse = reuse});
      CHECK(plan.best.choice.strategy == pageable_staged);
      CHECK(says(reason_against(plan, registered_copy), "read-only"));
    }
  });
}

TEST_CASE("a huge pool is pinned, with its set-up shown as extrapolated") {
  on_each_gpu([](const Served& gpu) {
    const TransferPlan plan = plan_for(gpu, {.bytes = 16 * GiB, .memory = Memory::any, .reuse = 1000});
    CHECK(plan.best.choice.strategy == pinned_copy);
    CHECK(plan.best.setup.count() > 0.1);
    CHECK(plan.basis == Basis::extrapolated);
  });
}

TEST_CASE("nothing pins more than the budget") {
  on_each_gpu([](const Served& gpu) {
    const TransferPlan plan = plan_for(gpu, {.bytes = 8 * GiB, .reuse = 50, .pin_budget = GiB});
    CHECK(plan.best.choice.strategy == pageable_staged);
    CHECK(plan.best.pinned_bytes <= GiB);
    for (const CostedChoice& other : plan.alternatives) CHECK(other.pinned_bytes <= GiB);
    CHECK(says(reason_against(plan, registered_copy), "budget"));
    CHECK_FALSE(plan.break_even.has_value());
  });
}

TEST_CASE("a cache of 4096 blocks has this device's own thresholds") {
  on_each_gpu([](const Served& gpu) {
    const Advisor advisor{gpu, {.memory = Memory::pinned, .pieces = 4096}};
    CHECK(advisor.ranges().size() >= 2);
    const Transfer small = advisor.choose(4096 * 256).choice.strategy.transfer;
    CHECK((small == Transfer::kernel || small == Transfer::packed));
    CHECK_FALSE(uses_staging(advisor.choose(4096 * MiB).choice.strategy));
  });
}

TEST_CASE("narrow rows avoid the pageable 2D copy") {
  on_each_gpu([](const Served& gpu) {
    for (const Bytes pitch : {32, 33}) {
      const TransferPlan plan =
          plan_for(gpu, {.bytes = 8 * MiB, .direction = Direction::d2h, .rows = 524'288, .pitch = pitch});
      CHECK(candidate_in(plan, {Allocation::pageable, Transfer::rect}).timing.seconds /
                plan.best.timing.seconds >
            2);
    }
  });
}

TEST_CASE("registering 50 MB saves much in ratio and little in time") {
  on_each_gpu([](const Served& gpu) {
    const TransferPlan plan = plan_for(gpu, {.bytes = 50'000'000, .reuse = 1000});
    CHECK(plan.best.choice.strategy == registered_copy);
    const Seconds usual = candidate_in(plan, pageable_copy).timing.seconds;
    CHECK(usual / plan.best.timing.seconds > 2);
    CHECK((usual - plan.best.timing.seconds).count() < 0.01);
  });
}

TEST_CASE("a pinned download at the pageable rate was not pinned") {
  on_each_gpu([](const Served& gpu) {
    const Diagnosis diagnosis =
        diagnose(gpu, {.bytes = 64'000'000, .direction = Direction::d2h, .memory = Memory::pinned}, 4.4ms);
    CHECK(diagnosis.verdict == Verdict::slow_transfer);
    CHECK(diagnosis.causes.at(0).id == "not_pinned");
    CHECK_FALSE(has_cause(diagnosis, "page_faults"));
  });
}

TEST_CASE("a gigabyte in 10 µs was only enqueued") {
  on_each_gpu([](const Served& gpu) {
    const PlanRequest request{.bytes = 1'000'000'000};
    const Diagnosis diagnosis = diagnose(gpu, request, 10us);
    CHECK(diagnosis.verdict == Verdict::too_fast);
    CHECK(diagnosis.causes.at(0).id == "only_enqueued");

    const Diagnosis ordinary = diagnose(gpu, request, diagnosis.expected.timing.seconds * 1.1);
    CHECK(ordinary.verdict == Verdict::as_expected);
    CHECK(says(ordinary.next_step, "stage it"));
    CHECK(diagnose(gpu, request, diagnosis.plan.best.timing.seconds).verdict == Verdict::as_expected);
    CHECK(says(refusal_of([&] { diagnose(gpu, request, 0s); }), "--took"));
  });
}

TEST_CASE("the far NUMA node is named, with its penalty") {
  const Served gpu = made_up_device("two_nodes");
  const PlanRequest request{.bytes = GiB, .memory = Memory::pinned};
  const TransferPlan plan = plan_for(gpu, request);
  CHECK(any_says(plan.notes, "NUMA node 0"));
  CHECK(any_says(plan.notes, "node 1 took 3x as long"));
  CHECK(diagnose(gpu, request, plan.best.timing.seconds * 3).causes.at(0).id == "far_numa_node");
}

TEST_CASE("a host that refuses registration is never advised to register") {
  const Served gpu = made_up_device("confidential");
  const TransferPlan plan = plan_for(gpu, {.bytes = 1'000'000'000, .reuse = 100});
  CHECK(plan.best.choice.strategy == pageable_staged);
  CHECK(says(reason_against(plan, registered_copy), "refuses to register"));
  CHECK_FALSE(any_says(plan.notes, "re-probe"));
  const TransferPlan rows = plan_for(gpu, {.bytes = MiB, .reuse = 100, .rows = 64, .pitch = MiB});
  CHECK(says(reason_against(rows, {Allocation::registered, Transfer::rect}), "refuses to register"));
}

}  // namespace copyplan
