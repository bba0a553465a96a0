#include <doctest/doctest.h>

#include "test/trace/checks.hpp"

// What a report may not call healthy, and whom it tells to do what.
namespace copyplan::trace {
namespace {

Verdict verdict_of(const Trace& trace, const Profiles& profiles = discrete_gpu()) {
  return analyze(trace, profiles).verdict;
}

Group pins(std::uint64_t calls, Bytes size) {
  Group group = copies(Operation::pin, HostMemory::pinned, calls, size, at_rate(size, 3e9));
  group.reroutable = all_of(group);
  return group;
}

TEST_CASE("healthy needs copies that were seen, timed and compared") {
  Trace trace = trace_of({pinned_uploads()});
  CHECK(verdict_of(trace) == Verdict::healthy);
  CHECK(verdict_of(trace, {}) == Verdict::incomplete);
  CHECK(verdict_of(trace_of({})) == Verdict::incomplete);
  CHECK(verdict_of(trace_of({pageable_uploads()})) == Verdict::findings);
  trace.incomplete = true;
  CHECK(verdict_of(trace) == Verdict::incomplete);
  trace.incomplete = false;
  trace.groups[0].untimed = all_of(trace.groups[0]);
  CHECK(verdict_of(trace) == Verdict::incomplete);
}

TEST_CASE("no time stands beside bytes that it does not cover") {
  Group group = pinned_uploads();
  group.time = Seconds{0.021};
  group.untimed = {84, 84 * 64 * MiB, Seconds{0.001}};
  CHECK(time_text(analyze(trace_of({group}), discrete_gpu()).uploads) == "1 GiB of it timed at 20 ms");
  group.untimed = all_of(group);
  CHECK(time_text(analyze(trace_of({group}), discrete_gpu()).uploads) == "not timed");
}

TEST_CASE("slow pinning is priced against huge pages, which is what run does") {
  const Trace trace = trace_of({pins(2, 8 * GiB), pinned_uploads()}, Seconds{11});
  const Finding finding = only_finding(trace);
  CHECK(finding.cause == Cause::pinning);
  CHECK(finding.fixed_by_run);
  CHECK(saving_of(finding) == about(finding.time - at_rate(16 * GiB, 22e9)));
  CHECK(recoverable(trace) == doctest::Approx{saving_of(finding)});
  CHECK(mentions(finding.fix, "copyplan.pinned_empty"));
  CHECK(verdict_of(trace_of({pins(1, 64 * MiB), pinned_uploads()}, Seconds{0.2})) == Verdict::healthy);

  const Trace small = trace_of({pins(2000, 2 * MiB), pinned_uploads()});
  CHECK_FALSE(only_finding(small).fixed_by_run);
  CHECK(recoverable(small) == 0);
}

TEST_CASE("run gains on short uploads only in a burst") {
  Profile profile = made_up::profile_of();
  const auto add_burst = [&](Strategy strategy, int threads, double rate) {
    Series series{.key = {.term = Term::burst, .strategy = strategy, .threads = threads}};
    for (const Bytes size : {4 * KiB, 16 * MiB})
      series.curve.insert({size, {at_rate(size, rate), at_rate(size, rate), at_rate(size, rate)}, 9});
    profile.series.push_back(series);
  };
  add_burst(pageable_copy, 0, 8e9);
  add_burst(pageable_queued, 4, 24e9);
  const Profiles profiles{made_up::serve(profile)};
  Group group = pageable_uploads(100'000, 256 * KiB);
  CHECK(recoverable(trace_of({group}), profiles) == 0);
  group.in_burst = all_of(group);
  CHECK(recoverable(trace_of({group}), profiles) ==
        about(group.time - at_rate(256 * KiB, 24e9) * 100'000, 0.03));
}

TEST_CASE("run is not said to gain on a CPU, however long threads waited for their queue") {
  Profile profile = made_up::profile_of();
  profile.device.kind = DeviceKind::cpu;
  Group group = pageable_uploads(800, 4 * MiB);
  group.time *= 3;
  group.reroutable = all_of(group);
  CHECK(recoverable(trace_of({group}), {made_up::serve(profile)}) == 0);
}

TEST_CASE("no cause absorbs a slowness that it cannot explain") {
  Group group = copies(Operation::upload, HostMemory::pageable, 16, 16 * MiB, at_rate(16 * MiB, 0.1e9));
  const Analysis analysis = analyze(trace_of({group}), discrete_gpu());
  CHECK(saving_of(analysis.findings.at(0)) < group.time.count() / 10);
  CHECK(recoverable(trace_of({group})) < group.time.count() / 10);
  CHECK(mentions(analysis.notes.at(0), "unexplained, most of it at job.py:1"));
  const Profiles cpu = discrete_gpu(made_up::traits_named("cpu"));
  CHECK(verdict_of(trace_of({group}), cpu) == Verdict::incomplete);
  Group managed = group;
  managed.memory = HostMemory::managed;
  CHECK(verdict_of(trace_of({managed})) == Verdict::incomplete);

  group.uncached = all_of(group);
  const Finding finding = only_finding(trace_of({group}));
  CHECK(finding.cause == Cause::file_not_cached);
  CHECK(saving_of(finding) == about(group.time));
  CHECK(recoverable(trace_of({group})) == 0);
}

TEST_CASE("one stall is not the rate") {
  const Group steady = pageable_uploads(60);
  Group stalled = steady;
  stalled.slowest = steady.fastest + Seconds{0.5};
  stalled.time += Seconds{0.5};
  stalled.reroutable = all_of(stalled);
  CHECK(only_finding(trace_of({stalled})).what == only_finding(trace_of({steady})).what);
  CHECK(recoverable(trace_of({stalled})) == doctest::Approx{recoverable(trace_of({steady}))});
  CHECK(mentions(analyze(trace_of({stalled}), discrete_gpu()).notes.at(0), "stalled for 500 ms"));
}

TEST_CASE("host work takes over what pinning its temporary would save") {
  Group group = pageable_uploads();
  group.host_work = Seconds{0.7};
  const Finding finding = only_finding(trace_of({group}));
  CHECK(finding.cause == Cause::host_work);
  CHECK(saving_of(finding) == about(group.host_work + group.time - pinned_uploads().time));
  CHECK(mentions(finding.fix, ".to(device).to(dtype)"));
}

TEST_CASE("a library's pinned copy is not healthy if the library copies on the host too") {
  Trace trace = trace_of({pinned_uploads()});
  trace.groups[0].host_work = Seconds{2};
  trace.sites[0].framework = Framework::cupy;
  CHECK(mentions(only_finding(trace).fix, "in place of `cupy.asarray`"));

  trace.groups[0].host_work = {};
  trace.groups[0].operation = Operation::download;
  trace.sites[0].framework = Framework::jax;
  CHECK(is_healthy(trace));
  trace.sites[0].via = "jax._src.array._value";
  CHECK(mentions(only_finding(trace).what, "estimated"));
  CHECK(mentions(only_finding(trace).fix, "in place of `jax.device_get`"));
}

TEST_CASE("the fix for a library's copy can be typed at the user's line") {
  struct Row {
    const char* callee;
    const char* via;
    Operation operation;
    const char* words;
  };
  for (const Row& row : std::vector<Row>{
           {"transformers.generation.utils.generate", "accelerate.utils.modeling.set_module_tensor_to_device",
            Operation::upload, "max_memory"},
           {"torch.nn.modules.module._wrapped_call_impl", "torch.autograd.graph.pack_to_cpu",
            Operation::download, "save_on_cpu"},
           {"transformers.trainer.train", "torch.serialization._save", Operation::download,
            "save_only_model"},
           {"transformers.trainer.train", "safetensors.torch._tobytes", Operation::download, "copyplan run"},
           {"torch.nn.modules.module.to", "torch.nn.modules.module.convert", Operation::download,
            "assign=True"},
           {"torch.serialization.save", "torch.serialization._save", Operation::download, "copyplan.save"},
           {"safetensors.torch.load_file", "safetensors.torch.load_file", Operation::upload, "copyplan.load"},
           {"other.main", "other.io.send", Operation::upload, "copyplan run"}}) {
    Trace trace =
        trace_of({copies(row.operation, HostMemory::pageable, 100, 64 * MiB, at_rate(64 * MiB, 8e9))});
    trace.sites[0].callee = row.callee;
    trace.sites[0].via = row.via;
    const Finding finding = only_finding(trace);
    CAPTURE(finding.fix);
    CHECK(mentions(finding.fix, row.words));
    CHECK_FALSE(mentions(finding.fix, "DataLoader"));
    CHECK((finding.via == row.via || finding.via == row.callee));
  }
}

TEST_CASE("advice to pin says what that costs") {
  Group group = pageable_uploads(100, 40 * MiB);
  CHECK(mentions(
      only_finding(trace_of({group})).fix,
      "holds 64 MiB of RAM, as PyTorch rounds each buffer up to a power of two, and takes 22.9 ms once"));
  group.same_source = {90, 90 * 40 * MiB, group.time * 0.9};
  const Analysis analysis = analyze(trace_of({group}), discrete_gpu());
  REQUIRE(analysis.findings.size() == 2);
  CHECK(mentions(analysis.findings[0].fix, "holds 640 MiB"));
  CHECK(analysis.findings[1].cause == Cause::repeated_upload);
  REQUIRE(analysis.entries.size() == 1);
  CHECK(analysis.entries[0].lost <= group.time);
}

}  // namespace
}  // namespace copyplan::trace
