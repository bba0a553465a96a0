#include <doctest/doctest.h>

#include <array>
#include <future>
#include <optional>
#include <set>

#include "../simulated_cuda/control.hpp"
#include "cuda_calls.hpp"
#include "exercise.hpp"
#include "steered.hpp"

// The library as a guest in a program that has its own contexts, captures and kernels.
namespace client_test {
namespace {

using copyplan::Mover;
using simulated_cuda::Control;

bool is_simulated() { return has_cuda_device() && Control{}.is_simulated(); }

// Of the program's own making, and current on no thread.
class OwnContext {
 public:
  OwnContext() {
    driver("cuCtxCreate_v2", &handle_, 0U, 0);
    driver("cuCtxPopCurrent_v2", &handle_);
  }
  OwnContext(const OwnContext&) = delete;
  OwnContext& operator=(const OwnContext&) = delete;
  ~OwnContext() { try_driver("cuCtxDestroy_v2", handle_); }

  void* get() const { return handle_; }

 private:
  void* handle_ = nullptr;
};

// Another thread, in the middle of a capture in global mode, as PyTorch makes them.
class Capture {
 public:
  Capture(void* stream, void* memory) {
    result_ = std::async(std::launch::async, [this, stream, memory, released = release_.get_future()] {
      const CurrentContext scope{primary_context()};
      const int begun = try_driver("cuStreamBeginCapture_v2", stream, 0);
      try_driver("cuMemsetD8Async", memory, static_cast<unsigned char>(1), std::size_t{1}, stream);
      begun_.set_value();
      released.wait();
      void* graph = nullptr;
      const int ended = try_driver("cuStreamEndCapture", stream, &graph);
      if (graph != nullptr) try_driver("cuGraphDestroy", graph);
      return begun == 0 && ended == 0;
    });
    has_begun_.wait();
  }

  bool ends_well() {
    release_.set_value();
    return result_.get();
  }

 private:
  std::future<bool> result_;  // First, so that it waits only after `release_` has gone.
  std::promise<void> begun_;
  std::future<void> has_begun_ = begun_.get_future();
  std::promise<void> release_;
};

// It runs for 10 ns an iteration, as the simulated driver's kernel of this name does.
constexpr const char* waiting_kernel = R"(
.version 6.0
.target sm_60
.address_size 64
.visible .entry occupy(.param .u32 iterations, .param .u64 unused) {
  .reg .u32 %count;
  .reg .u64 %now, %end;
  .reg .pred %early;
  ld.param.u32 %count, [iterations];
  mov.u64 %now, %globaltimer;
  mad.wide.u32 %end, %count, 10, %now;
again:
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %early, %now, %end;
  @%early bra again;
  ret;
})";

class LongKernel {
 public:
  explicit LongKernel(void* stream) : stream_{stream} {
    const CurrentContext scope{context_};
    void* function = nullptr;
    driver("cuModuleLoadData", &module_, waiting_kernel);
    driver("cuModuleGetFunction", &function, module_, "occupy");
    unsigned iterations = 150'000'000;
    void* unused = nullptr;
    std::array<void*, 2> arguments{&iterations, &unused};
    driver("cuLaunchKernel", function, 1U, 1U, 1U, 1U, 1U, 1U, 0U, stream, arguments.data(), unused);
  }
  LongKernel(const LongKernel&) = delete;
  LongKernel& operator=(const LongKernel&) = delete;
  ~LongKernel() {
    // Not a CurrentContext, which may throw.
    if (try_driver("cuCtxPushCurrent_v2", context_) != 0) return;
    try_driver("cuStreamSynchronize", stream_);
    try_driver("cuModuleUnload", module_);
    try_driver("cuCtxPopCurrent_v2", &context_);
  }

  bool runs() const {
    constexpr int not_ready = 600;
    const CurrentContext scope{context_};
    return try_driver("cuStreamQuery", stream_) == not_ready;
  }

 private:
  void* context_ = primary_context();
  void* stream_;
  void* module_ = nullptr;
};

// Few enough that one copy does not repay the kernels.
struct FewPieces {
  explicit FewPieces(Rig& on) : rig{on} {}

  copyplan::Outcome upload(const Mover& mover) {
    for (unsigned char& byte : data) ++byte;
    const std::vector<copyplan::Piece> list{{&data[0], 0, 64}, {&data[128], 128, 128}, {&data[64], 64, 64}};
    const copyplan::Outcome outcome = mover.upload_pieces(memory, list, stream);
    CHECK((rig.read(memory, data.size(), stream) == data));
    return outcome;
  }

  Rig& rig;
  Data data = noise(256, 1);
  void* memory = rig.new_memory(data);
  void* stream = rig.new_stream();
};

// Brings the ring, its events and the kernels into use.
void copy_in_every_way(const Steered& steered, Exercise& exercise) {
  for (const auto& [strategy, forms] : {std::pair{"pageable/staged", std::array{Form::block, Form::async}},
                                        std::pair{"pageable/packed", std::array{Form::rows, Form::pieces}}}) {
    steered.favour(strategy);
    std::set<std::string> used;
    for (int i = 0; i < 8; ++i) used.insert(exercise.copy(forms[i % 2], i / 2 % 2 == 0));
    CHECK(used.contains(strategy));
  }
}

// Through the default stream of whichever context the mover picks.
void round_trip(Rig& rig, const Mover& mover, void* current) {
  const Data sent = noise(arena_bytes, 2);
  Data received(arena_bytes);
  void* const memory = rig.new_memory(received);
  std::optional<CurrentContext> scope;
  if (current != nullptr) scope.emplace(current);
  mover.upload(memory, sent.data(), sent.size());
  mover.download_async(received.data(), memory, sent.size()).wait();
  CHECK((received == sent));
}

// What a program may still hold when a context dies.
struct Leftovers {
  Leftovers(Rig& rig, const Steered& steered, void* context) {
    void* const memory = rig.new_memory(host);
    void* const stream = rig.new_stream();
    const CurrentContext scope{context};
    steered.favour("pageable/staged");
    buffers.push_back(steered.mover.allocate_pinned(4096));
    buffers.push_back(steered.mover.allocate_pinned(16 << 20));
    static_cast<void>(steered.mover.allocate_pinned(4096));
    buffers.push_back(steered.mover.register_memory(registered.data(), registered.size()));
    for (int i = 0; i < 2; ++i)
      tickets.push_back(steered.mover.upload_async(memory, host.data(), host.size(), stream));
    tickets.front().wait();
  }

  void check_and_free() {
    CHECK_NOTHROW(tickets.front().wait());
    CHECK_THROWS_WITH(tickets.back().wait(), doctest::Contains("destroyed or reset"));
    tickets.clear();
    buffers.clear();
  }

  Data host = Data(arena_bytes);
  Data registered = Data(1 << 20);
  std::vector<copyplan::Buffer> buffers;
  std::vector<copyplan::Ticket> tickets;
};

void work_in(Rig& rig, const Steered& steered, void* context) {
  {
    const CurrentContext scope{context};
    steered.favour("pageable/staged");
    std::memset(steered.mover.allocate_pinned(4096).data(), 1, 4096);
  }
  round_trip(rig, steered.mover, context);
  round_trip(rig, steered.mover, nullptr);
  Exercise exercise{rig, steered.mover, 3};
  copy_in_every_way(steered, exercise);
}

TEST_SUITE("cuda" * doctest::skip(!has_cuda_device())) {
  TEST_CASE("another thread's capture survives all that a mover does") {
    const auto rig = cuda_rig();
    std::optional<Steered> steered{*rig};
    Exercise exercise{*rig, steered->mover, 1};
    Data host(arena_bytes);
    void* const memory = rig->new_memory(host);
    void* const stream = rig->new_stream();
    Capture capture{rig->new_stream(), rig->new_memory(host)};

    copy_in_every_way(*steered, exercise);
    steered->mover.upload(memory, host.data(), 1, stream);
    static_cast<void>(steered->mover.upload_async(memory, host.data(), host.size(), stream));
    static_cast<void>(steered->mover.register_memory(host.data(), host.size()));
    std::optional buffer{steered->mover.allocate_pinned(4096)};
    steered.reset();
    buffer.reset();
    CHECK_NOTHROW(rig->read(memory, 1, stream));
    CHECK(capture.ends_well());
  }

  TEST_CASE("a mover outlives a reset of the primary context") {
    const Control control;
    auto rig = cuda_rig();
    std::optional<Steered> steered{*rig};
    work_in(*rig, *steered, primary_context());
    Leftovers leftovers{*rig, *steered, primary_context()};
    rig.reset();
    {
      // As cudaDeviceReset does, it leaves the context current.
      const CurrentContext scope{primary_context()};
      reset_primary_context();
      std::memset(steered->mover.allocate_pinned(4096).data(), 1, 4096);
    }
    rig = cuda_rig();
    work_in(*rig, *steered, primary_context());
    leftovers.check_and_free();
    steered.reset();
    if (control.is_simulated()) CHECK(control.live("pinned_bytes") + control.live("modules") == 0);
  }

  TEST_CASE("a mover outlives the context that it was made in, and the next at that address") {
    const auto primary = cuda_rig();
    std::optional<Steered> steered;
    std::optional<Leftovers> leftovers;
    for (int i = 0; i < 2; ++i) {
      const OwnContext context;
      const auto rig = cuda_rig(context.get());
      if (!steered) {
        const CurrentContext scope{context.get()};
        steered.emplace(*rig);
      }
      work_in(*rig, *steered, context.get());
      if (leftovers) leftovers->check_and_free();
      leftovers.emplace(*rig, *steered, context.get());
    }
    leftovers->check_and_free();
    work_in(*primary, *steered, primary_context());
  }

  TEST_CASE("a stream at a destroyed one's address does not disturb its copy" *
            doctest::skip(!is_simulated())) {
    const auto rig = cuda_rig();
    const Steered steered{*rig};
    steered.favour("pageable/staged");
    const std::array sent{noise(8 << 20, 1), noise(3 << 20, 2)};
    const std::array memories{rig->new_memory(Data(sent[0].size())), rig->new_memory(Data(sent[1].size()))};
    // A slow link keeps the first copy's bytes in the ring while the second copy is staged.
    const Control control;
    control.set_rates(0, 4e7);
    std::array<void*, 2> streams{};
    std::vector<copyplan::Ticket> tickets;
    for (std::size_t i = 0; i < 2; ++i) {
      const CurrentContext scope{primary_context()};
      driver("cuStreamCreate", &streams[i], 1U);
      tickets.push_back(steered.mover.upload_async(memories[i], sent[i].data(), sent[i].size(), streams[i]));
      driver("cuStreamDestroy_v2", streams[i]);
    }
    tickets[1].wait();
    // Copies in one handle share a ring, so the shorter one must have come after the longer.
    if (streams[0] == streams[1]) CHECK(tickets[0].done());
    tickets[0].wait();
    for (std::size_t i = 0; i < 2; ++i) CHECK((rig->read(memories[i], sent[i].size(), nullptr) == sent[i]));
  }

  TEST_CASE("no kernel is sent to another context's memory" * doctest::skip(!is_simulated())) {
    const OwnContext context;
    const auto own = cuda_rig(context.get());
    const auto primary = cuda_rig();
    const Steered steered{*primary};
    steered.favour("pageable/packed");
    Data data = noise(256, 1);
    const std::vector<copyplan::Piece> list{{&data[128], 128, 128}, {&data[0], 0, 128}};
    void* const in_own = own->new_memory(Data(data.size()));
    CHECK(steered.mover.upload_pieces(in_own, list).name() != "pageable/packed");
    CHECK((own->read(in_own, data.size(), nullptr) == data));

    // The mover's own context still serves its own memory, whichever is current.
    void* const in_primary = primary->new_memory(data);
    const CurrentContext scope{context.get()};
    CHECK(steered.mover.upload_pieces(in_primary, list).name() == "pageable/packed");
  }

  TEST_CASE("small blocks are asked about by the allocation" * doctest::skip(!is_simulated())) {
    constexpr std::size_t count = 32;
    constexpr std::size_t each = 8;
    const OwnContext context;
    const auto own = cuda_rig(context.get());
    const auto primary = cuda_rig();
    const Steered steered{*primary};
    steered.favour("pageable/packed");
    Data data = noise(count * each, 1);
    void* const memory = primary->new_memory(Data(data.size()));
    std::vector<copyplan::Block> blocks(count);
    for (std::size_t i = 0; i < count; ++i) blocks[i] = {&data[i * each], memory, i * each, each};
    const Control control;
    const auto launches = [&] { return control.calls("cuLaunchKernel") + control.calls("cuGraphLaunch"); };

    steered.mover.upload_blocks(blocks);
    CHECK(launches() == 1);
    CHECK(control.calls("cuPointerGetAttributes") < count / 4);
    CHECK(control.calls("cuStreamSynchronize") == 2);
    CHECK((primary->read(memory, data.size(), nullptr) == data));

    // One in another context's memory keeps the kernel from all.
    void* const foreign = own->new_memory(Data(each));
    blocks.back() = {data.data(), foreign, 0, each};
    steered.mover.upload_blocks(blocks);
    CHECK(launches() == 1);
    CHECK((own->read(foreign, each, nullptr) == Data(data.begin(), data.begin() + each)));
  }

  TEST_CASE("a mover serves any number of contexts, and keeps few" * doctest::skip(!is_simulated())) {
    const Control control;
    const Steered steered{*cuda_rig()};
    const std::array<OwnContext, 20> contexts;
    for (const OwnContext& context : contexts) {
      const CurrentContext scope{context.get()};
      static_cast<void>(steered.mover.allocate_pinned(4096));
    }
    CHECK(control.live("pinned_bytes") == 16 * 4096);
  }

  TEST_CASE("first copies and pinned buffers do not wait for another stream's kernel") {
    const auto rig = cuda_rig();
    const Steered steered{*rig};
    steered.favour_unprepared("pageable/packed");
    FewPieces pieces{*rig};
    {
      const LongKernel kernel{rig->new_stream()};
      CHECK(pieces.upload(steered.mover).fallback == COPYPLAN_FALLBACK_NOT_YET_REPAID);
      CHECK(kernel.runs());
      for (const std::size_t size : {4096, 8 << 20}) {
        void* const first = steered.mover.allocate_pinned(size).data();
        CHECK(steered.mover.allocate_pinned(size).data() != first);
      }
      CHECK(kernel.runs());
    }
    int copies = 0;
    while (copies < 1000 && pieces.upload(steered.mover).name() != "pageable/packed") ++copies;
    CHECK(copies < 1000);
  }

  TEST_CASE("kernels that cannot load are tried once, and named" * doctest::skip(!is_simulated())) {
    const Control control;
    const auto rig = cuda_rig();
    const Steered steered{*rig};
    FewPieces pieces{*rig};
    constexpr int no_compiler = 221;
    control.fail("cuModuleLoadData", 0, no_compiler);
    SUBCASE("by prepare") { steered.favour("pageable/packed"); }
    SUBCASE("by a copy") {
      steered.favour_unprepared("pageable/packed");
      for (int i = 0; i < 1000 && control.calls("cuModuleLoadData") == 0; ++i) pieces.upload(steered.mover);
    }
    for (int i = 0; i < 30; ++i)
      CHECK(pieces.upload(steered.mover).fallback == COPYPLAN_FALLBACK_STRATEGY_FAILED);
    CHECK(steered.mover.explain(COPYPLAN_FALLBACK_STRATEGY_FAILED).starts_with("cannot load the kernels"));
    CHECK(control.calls("cuModuleLoadData") == 1);
  }

  TEST_CASE("a mover that creates the context loads the kernels then" * doctest::skip(!is_simulated())) {
    const Control control;
    reset_primary_context();
    const ProfileFile file;
    const Mover mover = Mover::for_cuda(0, client_for(file));
    CHECK(control.live("modules") == 1);
  }
}

}  // namespace
}  // namespace client_test
