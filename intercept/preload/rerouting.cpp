
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

#include "intercept/preload/process.hpp"
#include "intercept/record/job.hpp"

namespace copyplan::intercept {
namespace {

// Whether all of it is mapped, and both of its ends may be read or, if `written`, written. A helper must not
// be the one to fault: the driver may have an error for it, or the program a handler. It changes no byte.
bool is_usable(Word start, std::size_t size, bool written) {
  // With MS_ASYNC it writes nothing, and only looks for holes.
  const Word into_page = start % static_cast<Word>(getpagesize());
  if (size == 0 ||
      (msync(from_word<void*>(start - into_page), size + into_page, MS_ASYNC) != 0 && errno == ENOMEM))
    return false;

  // The kernel copies the two bytes, onto themselves for a target, and reports a fault as an error.
  const std::array<iovec, 2> ends{{{from_word<void*>(start), 1}, {from_word<void*>(start + size - 1), 1}}};
  std::array<std::byte, 2> scratch{};
  const iovec elsewhere{scratch.data(), scratch.size()};
  const ssize_t copied = written ? process_vm_writev(getpid(), ends.data(), 2, ends.data(), 2, 0)
                                 : process_vm_readv(getpid(), &elsewhere, 1, ends.data(), 2, 0);
  // A sandbox may forbid the call, which says nothing of the memory.
  return copied == 2 || (copied < 0 && errno != EFAULT);
}

[[gnu::tls_model("initial-exec")]] constinit thread_local UploadGaps upload_gaps;
[[gnu::tls_model("initial-exec")]] constinit thread_local int calls_unwatched = 0;

Seconds clock_now() { return std::chrono::nanoseconds{record::now()}; }

}  // namespace

BurstWatch::BurstWatch(std::size_t bytes) : bytes_{bytes} {
  if (bytes < least_to_queue || !reroutes()) return;
  if (calls_unwatched == 0) {
    gap_ = upload_gaps.begin(clock_now());
  } else if (--calls_unwatched == 0) {
    upload_gaps = {};
  }
}

BurstWatch::~BurstWatch() {
  if (gap_ != Seconds::max()) upload_gaps.end(clock_now());
}

void BurstWatch::note_left_alone(Reason reason) const {
  if (!goes_on() || reason == Reason::not_yet_repaid || reason == Reason::comparing) return;
  calls_unwatched = 64;
}

bool is_too_small(std::size_t bytes, std::size_t pieces) {
  return bytes / pieces < (settings().forced ? 1 : least_to_reroute);
}

bool passed_as_too_small(Call& call, std::size_t bytes, std::size_t pieces) {
  call.use->describe();
  if (!is_too_small(bytes, pieces) || record::is_on()) return false;
  settings().count_left(Reason::too_small, bytes);
  call.make();
  return true;
}

std::optional<Reason> bypass_reason_of_host(const Copy& copy) {
  for (std::size_t piece = 0; piece < copy.pieces.count; ++piece) {
    if (!is_usable(copy.pieces.hosts[piece], copy.pieces.sizes[piece], !copy.is_upload()))
      return Reason::invalid;
  }
  if (copy.shape == Shape::batch) return {};
  if (!is_usable(copy.host.start, copy.host.span(copy.extent), !copy.is_upload())) return Reason::invalid;
  const bool even = copy.host.even_pitch(copy.extent) != 0 && copy.device.even_pitch(copy.extent) != 0;
  return even ? std::nullopt : std::optional{Reason::unknown_form};
}

void prepare_rerouting(const Copy& copy) {
  if (const Rerouter* const loaded = reroutes() ? rerouter(true) : nullptr) loaded->prepare(copy);
}

std::optional<Reason> reroute(const Copy& copy, FunctionRef<bool()> take_turn, FunctionRef<void()> own_call) {
  if (const Rerouter* const loaded = reroutes() && !copy.bypass ? rerouter(true) : nullptr)
    return loaded->reroute(copy, take_turn, own_call);
  const Reason reason = copy.bypass.value_or(Reason::our_failure);
  settings().count_left(reason, copy.bytes());
  own_call();
  return reason;
}

}  // namespace copyplan::intercept
