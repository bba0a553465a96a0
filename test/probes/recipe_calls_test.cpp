// A printed recipe must make the calls that the probe timed. Right bytes do not prove that: PoCL forgives a
// copy from a buffer whose host memory has changed, and NVIDIA's driver does not.
#include <doctest/doctest.h>

#include <regex>
#include <utility>

#include "planner/explain/calls.hpp"
#include "probes/timing/harness.hpp"
#include "test/simulated_cuda/control.hpp"
#include "test/transfer/backends.hpp"
#include "transfer/opencl/loader.hpp"

namespace copyplan::test {
namespace {

using Words = std::vector<std::string>;

Words& recorded_words() {
  static Words words;
  return words;
}

// Adds the name of one of the loader's functions to recorded_words at each call, while it lives.
template <auto member>
class Recorded {
 public:
  explicit Recorded(const char* name) {
    name_ = name;
    real_ = std::exchange(entry(), [](auto... arguments) {
      recorded_words().emplace_back(name_);
      record_flags(std::tuple{arguments...});
      return real_(arguments...);
    });
  }
  Recorded(const Recorded&) = delete;
  Recorded& operator=(const Recorded&) = delete;
  ~Recorded() { entry() = real_; }

 private:
  using Function = std::remove_cvref_t<decltype(opencl::cl().*member)>;
  static auto& entry() { return const_cast<opencl::Loader&>(opencl::cl()).*member; }

  static void record_flags(const auto& arguments) {
    const auto record_access = [](cl_map_flags flags) {
      recorded_words().emplace_back(flags == CL_MAP_READ ? "CL_MAP_READ"
                                    : flags == CL_MAP_WRITE_INVALIDATE_REGION
                                        ? "CL_MAP_WRITE_INVALIDATE_REGION"
                                        : "other access");
    };
    if constexpr (std::is_same_v<Function, decltype(&clEnqueueMapBuffer)>)
      record_access(std::get<3>(arguments));
    if constexpr (std::is_same_v<Function, decltype(&clEnqueueSVMMap)>) record_access(std::get<2>(arguments));
    if constexpr (std::is_same_v<Function, decltype(&clCreateBuffer)>) {
      recorded_words().emplace_back(std::get<1>(arguments) == CL_MEM_USE_HOST_PTR ? "CL_MEM_USE_HOST_PTR"
                                                                                  : "CL_MEM_ALLOC_HOST_PTR");
    }
  }

  static inline Function real_ = nullptr;
  static inline const char* name_ = nullptr;
};

// The vendor's own strategies, with each of their settings that has a recipe of its own.
std::vector<TimedTransfer> vendor_transfers(ProbeBackend& backend) {
  constexpr Bytes size = 4096;
  std::vector<TimedTransfer> transfers;
  for (const CatalogueEntry& entry : catalogue()) {
    if (entry.runs_in_library || !entry.exists_on(backend.device().api) || backend.lacks(entry.strategy))
      continue;
    const Layout shaped = entry.pieces_only ? Layout::pieces : Layout::rows;
    const Shape shape = Shape::of(entry.shaped() ? shaped : Layout::contiguous, size / 4, size);
    for (const Direction direction : both_directions) {
      if (!entry.goes(direction)) continue;
      transfers.push_back({{entry.strategy}, direction, shape, entry.role == Role::in_place ? 1.0 : 0.0});
      if (entry.may_block)
        transfers.push_back({{.strategy = entry.strategy, .wait = Wait::block}, direction, shape});
    }
  }
  REQUIRE(transfers.size() >= 20);
  return transfers;
}

void run_whole_life(Harness& harness, const TimedTransfer& copy) {
  BufferMemory memory;
  harness.prepare(memory, copy.choice, copy.direction, copy.shape.host_span());
  if (memory.shared) {
    harness.work_in_place(copy, *memory.shared, false);
  } else {
    harness.transfer(copy, memory.data, false);
  }
  memory.release();
}

// In their order.
Words printed_words(Api api, const TimedTransfer& copy, const std::regex& word) {
  PlanRequest request{.direction = copy.direction, .memory = Memory::any};
  if (copy.shape.count > 1) (copy.shape.scattered ? request.pieces : request.rows) = copy.shape.count;
  if (copy.gpu_passes > 0) request.gpu_passes = copy.gpu_passes;
  const Calls calls = calls_for(api, copy.choice, request);
  Words words;
  for (const Words* stage : {&calls.once, &calls.each, &calls.finally}) {
    for (const std::string& line : *stage)
      words.insert(words.end(), std::sregex_token_iterator{line.begin(), line.end(), word}, {});
  }
  return words;
}

// A loop's call counts once.
std::string as_one_line(Words words) {
  words.erase(std::unique(words.begin(), words.end()), words.end());
  std::string line;
  for (const std::string& word : words) line += word + ' ';
  return line;
}

void compare_opencl_calls(Harness& harness) {
#define RECORD(name) const Recorded<&opencl::Loader::name> recorded_##name{#name}
  RECORD(clCreateBuffer);
  RECORD(clSVMAlloc);
  RECORD(clEnqueueWriteBuffer);
  RECORD(clEnqueueReadBuffer);
  RECORD(clEnqueueWriteBufferRect);
  RECORD(clEnqueueReadBufferRect);
  RECORD(clEnqueueMapBuffer);
  RECORD(clEnqueueUnmapMemObject);
  RECORD(clEnqueueSVMMap);
  RECORD(clEnqueueSVMUnmap);
  RECORD(clEnqueueNDRangeKernel);
  RECORD(clEnqueueMarkerWithWaitList);
  RECORD(clWaitForEvents);
  RECORD(clFinish);
#undef RECORD
  const std::regex word{
      R"(clCreateBuffer|clSVMAlloc|clEnqueue\w+|clWaitForEvents|clFinish|CL_MAP_\w+|CL_MEM_\w+_PTR)"};
  for (const TimedTransfer& copy : vendor_transfers(harness.backend())) {
    INFO(name_of(copy.choice.strategy), " ", name_of(copy.direction), " ", name_of(copy.choice.wait));
    recorded_words().clear();
    run_whole_life(harness, copy);
    CHECK(as_one_line(printed_words(Api::opencl, copy, word)) == as_one_line(recorded_words()));
  }
}

void compare_cuda_calls(Harness& harness, const simulated_cuda::Control& control) {
  const std::regex word{R"(cuda[A-Z]\w+(?=\()|<<<)"};
  for (const TimedTransfer& copy : vendor_transfers(harness.backend())) {
    INFO(name_of(copy.choice.strategy), " ", name_of(copy.direction), " ", name_of(copy.choice.wait));
    control.reset_controls();
    run_whole_life(harness, copy);
    const Words printed = printed_words(Api::cuda, copy, word);
    const auto compare = [&](const std::string& runtime_call, const char* driver_call, Bytes times = 1) {
      CHECK_MESSAGE(std::ranges::count(printed, runtime_call) * times == control.calls(driver_call),
                    runtime_call);
    };
    compare("cudaMemcpyAsync", copy.direction == Direction::h2d ? "cuMemcpyHtoDAsync" : "cuMemcpyDtoHAsync",
            copy.shape.count);
    compare("cudaMemcpy2DAsync", "cuMemcpy2DAsync");
    compare("cudaMemcpyBatchAsync", "cuMemcpyBatchAsync");
    compare("cudaHostAlloc", "cuMemHostAlloc");
    compare("cudaHostRegister", "cuMemHostRegister");
    compare("cudaHostGetDevicePointer", "cuMemHostGetDevicePointer");
    compare("cudaMallocManaged", "cuMemAllocManaged");
    compare("cudaMemPrefetchAsync", "cuMemPrefetchAsync");
    compare("cudaStreamSynchronize", "cuStreamSynchronize");
    compare("cudaEventSynchronize", "cuEventSynchronize");
    compare("<<<", "cuLaunchKernel");
  }
}

}  // namespace

TEST_CASE("a recipe makes the calls that are measured" * doctest::test_suite("device")) {
  Harness harness{backends_under_test().front(), {.policy = {.max_threads = 1}}, MiB};
  if (harness.backend().device().api == Api::opencl) return compare_opencl_calls(harness);
  // Only the simulated driver counts its calls.
  if (const simulated_cuda::Control control; control.is_simulated()) compare_cuda_calls(harness, control);
}

}  // namespace copyplan::test
