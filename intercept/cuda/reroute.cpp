#include <map>
#include <mutex>
#include <vector>

#include "intercept/cuda/objections.hpp"
#include "intercept/reroute/guest_mover.hpp"
#include "transfer/cuda/api.hpp"
#include "transfer/cuda/driver.hpp"

namespace copyplan::intercept::cuda {
namespace {

// Sets the thread's capture mode for a while.
class CaptureMode {
 public:
  explicit CaptureMode(CUstreamCaptureMode mode) : before_{mode} { exchange(); }
  CaptureMode(const CaptureMode&) = delete;
  CaptureMode& operator=(const CaptureMode&) = delete;
  ~CaptureMode() { exchange(); }

  CUstreamCaptureMode before() const { return before_; }

 private:
  void exchange() { api_.cuThreadExchangeStreamCaptureMode(&before_); }

  const copyplan::cuda::Driver& api_ = copyplan::cuda::driver();
  CUstreamCaptureMode before_;
};

// A mover for each context. None is freed while its context lives, since that would wait for every stream.
class Movers {
 public:
  // For the current context. Null if it could not be made, and while another thread is making it.
  std::shared_ptr<GuestMover> current(ContextId context, CUdevice device) {
    std::unique_lock lock{mutex_};
    if (const auto [known, added] = entries_.try_emplace(context); !added) return known->second.mover;
    std::vector<Entry> dead = take_dead();
    lock.unlock();
    dead.clear();  // Their rings go back to the budget.
    Entry entry{copyplan::cuda::open(device)};
    entry.mover = std::make_shared<GuestMover>(entry.backend);
    lock.lock();
    return (entries_[context] = entry).mover;
  }

 private:
  struct Entry {
    std::shared_ptr<Backend> backend;
    std::shared_ptr<GuestMover> mover;
  };

  std::vector<Entry> take_dead() {
    std::vector<Entry> dead;
    std::erase_if(entries_, [&](const auto& known) {
      const Entry& entry = known.second;
      if (!entry.backend || entry.backend->context_lives()) return false;
      dead.push_back(entry);
      return true;
    });
    return dead;
  }

  std::mutex mutex_;
  std::map<ContextId, Entry> entries_;
};

CopyBlock piece_of(const Call& call, std::size_t piece) {
  return {reinterpret_cast<std::byte*>(call.hosts[piece]),
          {reinterpret_cast<void*>(call.devices[piece])},
          call.widths[piece]};
}

void carry_out(GuestMover& mover, const Call& call, const std::function<void()>& own_call) {
  const Direction direction = call.upload ? Direction::h2d : Direction::d2h;
  const CopyBlock first = piece_of(call, 0);
  if (call.pieces > 1) {
    std::vector<CopyBlock> blocks(call.pieces);
    for (std::size_t piece = 0; piece < call.pieces; ++piece) blocks[piece] = piece_of(call, piece);
    mover.move_each(direction, blocks, call.bytes, call.stream, own_call);
  } else if (call.rows > 1) {
    const CopyRows rows{first.host, call.host_pitch, first.device, call.device_pitch, first.size, call.rows};
    mover.move(direction, rows, call.bytes, call.stream, own_call);
  } else {
    mover.move(direction, first, call.bytes, call.stream, own_call);
  }
}

// Sets `status` if it makes the program's call. If it gives a reason or throws, that call is still to be
// made.
std::optional<Reason> try_rerouting(const Call& call, OwnCall own_call, CUresult& status) {
  static Movers movers;
  const auto& api = copyplan::cuda::driver();
  CUcontext context = nullptr;
  CUdevice device = 0;
  unsigned long long id = 0;
  if (api.cuCtxGetCurrent(&context) != CUDA_SUCCESS || !context) return Reason::other_context;
  if (api.cuCtxGetId(nullptr, &id) != CUDA_SUCCESS || api.cuCtxGetDevice(&device) != CUDA_SUCCESS)
    return Reason::invalid;

  const CaptureMode relaxed{CU_STREAM_CAPTURE_MODE_RELAXED};
  if (const auto reason = objection_to(call, context, device)) return reason;
  const auto mover = movers.current(id, device);
  if (!mover) return Reason::our_failure;
  carry_out(*mover, call, [&] {
    const CaptureMode programs{relaxed.before()};
    status = own_call();
  });
  return {};
}

}  // namespace
}  // namespace copyplan::intercept::cuda

CUresult copyplan_reroute_cuda(const copyplan::intercept::cuda::Call& call,
                               copyplan::intercept::cuda::OwnCall own_call) noexcept {
  using namespace copyplan::intercept;
  const GuestScope scope;
  CUresult status = CUDA_SUCCESS;
  std::optional<Reason> left;
  try {
    left = copyplan::intercept::cuda::try_rerouting(call, own_call, status);
  } catch (const std::exception&) {
    left = Reason::our_failure;
  }
  if (!left) return status;
  settings().count_left(*left, call.bytes);
  return own_call();
}
