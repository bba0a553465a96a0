#include "intercept/opencl/copies.hpp"

#include "intercept/lock_free.hpp"
#include "intercept/preload/hook.hpp"
#include "intercept/preload/process.hpp"
#include "intercept/record/job.hpp"
#include "intercept/record/opencl/recorder.hpp"

namespace copyplan::intercept::opencl {
namespace {

// Three for each of the latest 65,536 copies.
constinit std::array<std::atomic<cl_ulong>, 3 << 16> true_times{};
constinit std::atomic<std::uint32_t> times_kept{};
constinit LockFreeCache<1 << 20> time_indices;

// The event is not held, so its address may go to another. Its own time tells the two apart.
std::uint64_t key_of(cl_event event, cl_profiling_info name, cl_ulong time) {
  return mix(mix(mix(0, to_word(event)), name), time);
}

// `marker` came just before the copy. Both have ended.
void remember_times(cl_event marker, cl_event last) {
  for (const cl_profiling_info name :
       {CL_PROFILING_COMMAND_QUEUED, CL_PROFILING_COMMAND_SUBMIT, CL_PROFILING_COMMAND_START}) {
    const auto time = info<cl_ulong>(driver.profiling_info, marker,
                                     name == CL_PROFILING_COMMAND_START ? CL_PROFILING_COMMAND_END : name);
    if (time == 0) continue;
    const auto index = static_cast<std::uint32_t>(times_kept++ % true_times.size());
    true_times[index] = time;
    time_indices.put(key_of(last, name, info<cl_ulong>(driver.profiling_info, last, name)), index);
  }
}

constexpr std::size_t blocking_at = 2;

// Finding a queue busy takes far longer than a non-blocking write does. So once one has been left alone, a
// thread's next ones are too, until it pauses.
class NonBlockingWrites {
 public:
  std::optional<Reason> bypass_reason(std::size_t bytes) {
    constexpr std::size_t repays_a_ring = 64 * MiB;
    const record::Nanoseconds now = record::now();
    if (bytes_seen_ >= repays_a_ring && now >= next_question_) return {};
    next_question_ = std::max(next_question_, now + least_pause);
    return (bytes_seen_ += bytes) < repays_a_ring ? Reason::not_yet_repaid : Reason::busy_stream;
  }

  void note(std::optional<Reason> left_alone) {
    pause_ = left_alone ? std::clamp(2 * pause_, least_pause, 64 * least_pause) : 0;
    next_question_ = record::now() + pause_;
  }

 private:
  static constexpr record::Nanoseconds least_pause = 1'000'000;

  std::size_t bytes_seen_ = 0;
  record::Nanoseconds next_question_ = 0;
  record::Nanoseconds pause_ = 0;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local NonBlockingWrites non_blocking_writes;

// A copy's place in its queue, which a marker stands in for.
class Turn {
 public:
  Turn(const Copy& copy, const Command& command) : copy_{copy}, command_{command} {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    if (marker_) driver.release_event(marker_);
  }

  // The driver lets other threads enqueue while a copy waits, so this gives way to them before long.
  bool operator()() const {
    StreamUse& use = *command_.call.use;
    return use.take_turn(copy_, [&] {
      if (may_follow_own_uploads() && use.follows_own_uploads()) return true;
      return enqueue_marker() && driver.flush(command_.queue()) == CL_SUCCESS &&
             use.poll_until([&] { return has_ended(marker_); }) &&
             driver.wait_for_events(1U, &marker_) == CL_SUCCESS;
    });
  }

  cl_event marker() const { return marker_; }

 private:
  // An event's profiling times come from the marker.
  bool may_follow_own_uploads() const {
    return !copy_.blocks() && copy_.is_upload() && copy_.in_order && command_.waits() == 0 &&
           !(command_.event() && has_property(command_.queue(), CL_QUEUE_PROFILING_ENABLE));
  }

  bool enqueue_marker() const {
    if (copy_.in_order || command_.waits() > 0)
      return driver.enqueue_marker(command_.queue(), command_.waits(), command_.list(), &marker_) ==
             CL_SUCCESS;
    // Without a list it would wait for every earlier command, and the copy waits for barriers alone.
    cl_event done = driver.create_user_event(
        info<cl_context>(driver.queue_info, command_.queue(), CL_QUEUE_CONTEXT), nullptr);
    if (!done) return false;
    const bool enqueued = driver.set_user_event(done, CL_COMPLETE) == CL_SUCCESS &&
                          driver.enqueue_marker(command_.queue(), 1U, &done, &marker_) == CL_SUCCESS;
    driver.release_event(done);
    return enqueued;
  }

  const Copy& copy_;
  const Command& command_;
  mutable cl_event marker_ = nullptr;
};

// The copy's first element is moved once more, so that the program's event is the driver's own, with the
// right queue, command type and callbacks.
void hand_out_event(const Command& command, const Turn& turn, FunctionRef<void(Arguments&)> shrink) {
  Call closing = command.call;
  shrink(closing.arguments);
  closing.arguments[blocking_at] =
      CL_FALSE;  // PoCL's blocking calls wait for the whole queue, even out of order.
  if (closing.make() != CL_SUCCESS) return static_cast<void>(command.make());
  const bool is_profiled = has_property(command.queue(), CL_QUEUE_PROFILING_ENABLE);
  if (is_profiled || from_word<cl_bool>(command.call.arguments[blocking_at]) != CL_FALSE)
    driver.wait_for_events(1U, command.event());
  if (is_profiled) remember_times(turn.marker(), *command.event());
}

}  // namespace

cl_ulong corrected_time(cl_event event, cl_profiling_info name, cl_ulong time) {
  const auto index = times_kept == 0 ? std::nullopt : time_indices.find(key_of(event, name, time));
  // A later time is that of a copy which has taken this one's place.
  return index ? std::min(true_times[*index].load(), time) : time;
}

void carry_out(const Copy& given, const Command& command, FunctionRef<void(Arguments&)> shrink) {
  if (passed_as_too_small(command.call, given.bytes())) return;
  const bool blocking = from_word<cl_bool>(command.call.arguments[blocking_at]) != CL_FALSE;
  Copy copy = decode(given, command, blocking);
  if (!blocking && !copy.bypass && !settings().forced)
    copy.bypass = non_blocking_writes.bypass_reason(copy.bytes());
  if (record::is_on() && !copy.bypass) prepare_rerouting(copy);
  const Turn turn{copy, command};
  const auto make = [&] {
    const auto own_call = [&] { command.call.use->end_staging(copy), command.make(); };
    const auto left_alone = reroute(copy, turn, own_call);
    if (!blocking && !copy.bypass) non_blocking_writes.note(left_alone);
    if (!left_alone) {
      if (command.event()) hand_out_event(command, turn, shrink);
      if (copy.is_upload() && copy.in_order) command.call.use->note_own_upload();
    }
    return command.succeeded();
  };
  record::is_on() ? record_copy(copy, command, turn, make) : static_cast<void>(make());
}

void record_only(Copy given, const Command& command, bool blocking) {
  given.bypass = Reason::unknown_form;
  const Copy copy = decode(given, command, blocking);
  record_copy(copy, command, Turn{copy, command}, [&] { return command.make(); });
}

}  // namespace copyplan::intercept::opencl
