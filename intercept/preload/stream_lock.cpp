#include "intercept/preload/stream_lock.hpp"

#include <pthread.h>
#include <sched.h>

#include "intercept/lock_free.hpp"
#include "intercept/preload/hook.hpp"
#include "intercept/preload/process.hpp"
#include "intercept/preload/symbols.hpp"
#include "intercept/record/tables.hpp"

namespace copyplan::intercept {

namespace {

using record::Nanoseconds;

// How long a copy that has not begun keeps another thread waiting, or waits for a call that may be unrelated.
constexpr Nanoseconds patience = 20'000'000;
// How long it waits for a call that comes before it in its stream. Its own call would most likely wait too.
constexpr Nanoseconds long_patience = 2'000'000'000;
// For a copy whose own call would not wait: long enough for a launch to return, and for an idle stream to
// show that it is idle. Forced rerouting is for tests, which need the same outcome on a loaded host.
constexpr Nanoseconds moment = 100'000;
constexpr Nanoseconds forced_moment = 200'000'000;

constinit std::array<StreamSlot, 512> stream_slots{};
constinit std::atomic<std::size_t> slots_used{};
// Threads begin at different slots, of so few that a copy reads them all quickly.
constexpr std::size_t first_slots = 32;
constinit std::atomic<std::size_t> threads_seen{};

// Who has a stream to itself or waits for one, in order of arrival. The mutex guards all but the atomics.
struct Queue {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
  StreamUse* first = nullptr;
  int moving = 0;
  std::atomic<int> suspensions{};
};
constinit Queue queue;

class QueueGuard {
 public:
  QueueGuard() {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
    pthread_mutex_lock(&queue.mutex);
  }
  QueueGuard(const QueueGuard&) = delete;
  QueueGuard& operator=(const QueueGuard&) = delete;
  ~QueueGuard() {
    pthread_mutex_unlock(&queue.mutex);
    pthread_setcancelstate(cancel_state_, nullptr);
  }

  static void wait() { pthread_cond_wait(&queue.changed, &queue.mutex); }

 private:
  ErrnoGuard kept_;
  int cancel_state_ = 0;
};

// A child has none of the threads that held these.
[[gnu::constructor]] void forget_locks_at_fork() {
  pthread_atfork(nullptr, nullptr, [] {
    const int suspensions = queue.suspensions;
    new (&queue) Queue{.suspensions = suspensions};
    exclusive_uses = 0;
    for (std::size_t index = 0; index < slots_used; ++index) stream_slots[index].stream = 0;
  });
}

// The calls that enqueue without a slot, or in any stream.
constinit std::atomic<Word> calls_without_slot{};

// Every call that enqueues counts at least once, at the latest when it ends or gets its turn.
Word calls_counted() {
  Word calls = calls_without_slot;
  for (std::size_t index = 0; index < slots_used; ++index) calls += stream_slots[index].uses;
  return calls;
}

struct OwnUpload {
  Word stream = 0;
  Word group = 0;
  Word calls = 0;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local OwnUpload last_own_upload;

void nap(Nanoseconds length) {
  const timespec time{0, length};
  nanosleep(&time, nullptr);
}

}  // namespace

void StreamUse::enter_slowly() {
  if (!slot_) take_slot();
  if (exclusive_uses == 0) return;
  const ErrnoGuard keep_errno;
  queue_up(false);
  // The copy that gave way came first, so its own call should too.
  if (yields_) nap(1'000'000);
}

void StreamUse::leave_slowly() {
  if (!exclusive_) return resume_staging();
  const QueueGuard guard;
  stop_moving();
  leave_queue();
}

void StreamUse::stop_moving() {
  queue.moving -= std::exchange(moving_, false) ? 1 : 0;
  pthread_cond_broadcast(&queue.changed);
}

void StreamUse::end_staging(const Copy& copy) {
  if (!exclusive_) return;
  const QueueGuard guard;
  stop_moving();
  if (copy.waits_for_stream()) return;
  take_slot();
  leave_queue();
}

void StreamUse::note_own_upload() const {
  if (exclusive_) last_own_upload = {stream_, group_, calls_counted()};
}

// The one call more is this one.
bool StreamUse::follows_own_uploads() const {
  return last_own_upload.stream == stream_ && last_own_upload.group == group_ &&
         last_own_upload.calls + 1 == calls_counted();
}

void StreamUse::describe() {
  if (group_ == unknown_group) group_ = group_of_ ? group_of_(stream_) : 0;
  if (slot_) slot_->group.store(~group_, std::memory_order_relaxed);
}

void StreamUse::take_slot() {
  if (usual_slot && try_slot(*usual_slot)) return;
  const std::size_t first = threads_seen++ % first_slots;
  for (std::size_t tried = 0; tried < stream_slots.size(); ++tried) {
    const std::size_t index = (first + tried) % stream_slots.size();
    raise_to(slots_used, index + 1);
    usual_slot = &stream_slots[index];
    if (try_slot(*usual_slot)) return;
  }
  ++queue.suspensions;
}

StreamUse::Conflict StreamUse::conflict_with(Word stream, Word group) const {
  if (stream != legacy_stream && stream_ != legacy_stream)
    return stream == stream_ && stream != per_thread_stream ? Conflict::certain : Conflict::none;
  if (group_ == 0) return Conflict::none;
  return group == group_ ? Conflict::certain : group == unknown_group ? Conflict::possible : Conflict::none;
}

StreamUse::Conflict StreamUse::conflict_with_calls() const {
  Conflict worst = Conflict::none;
  for (std::size_t index = 0; index < slots_used; ++index) {
    const StreamSlot& slot = stream_slots[index];
    if (const Word taken = slot.stream) worst = std::max(worst, conflict_with(~taken, ~slot.group));
  }
  return worst;
}

bool StreamUse::conflicts_with(const StreamUse& other) const {
  return (exclusive_ || other.exclusive_) && conflict_with(other.stream_, other.group_) != Conflict::none;
}

// A shared use leaves the queue again once it is let in.
void StreamUse::queue_up(bool exclusive) {
  slot_ ? release_slot() : resume_staging();
  describe();
  const QueueGuard guard;
  exclusive_ = exclusive;
  exclusive_uses += exclusive ? 1 : 0;
  StreamUse** end = &queue.first;
  while (*end) end = &(*end)->next_;
  *end = this;
  for (const StreamUse* earlier = queue.first; earlier != this;) {
    const bool waits = conflicts_with(*earlier);
    if (waits) QueueGuard::wait();
    earlier = waits ? queue.first : earlier->next_;
  }
  if (exclusive) return;
  take_slot();
  leave_queue();
}

void StreamUse::leave_queue() {
  StreamUse** link = &queue.first;
  while (*link != this) link = &(*link)->next_;
  *link = std::exchange(next_, nullptr);
  exclusive_uses -= std::exchange(exclusive_, false) ? 1 : 0;
  pthread_cond_broadcast(&queue.changed);
}

bool StreamUse::keeps_others_out() const {
  const QueueGuard guard;
  const StreamUse* later = next_;
  while (later && !conflicts_with(*later)) later = later->next_;
  return later != nullptr;
}

bool StreamUse::poll_until(FunctionRef<bool()> done) {
  const Nanoseconds start = record::now();
  for (Nanoseconds last_alone = start; !done();) {
    const Nanoseconds now = record::now();
    if (!may_wait_ && now - start > (settings().forced ? forced_moment : moment)) return false;
    if (!keeps_others_out()) last_alone = now;
    if (now - last_alone > patience) return false;
    // Naps grow with the wait, so they add little to a short one, and a long one takes little CPU time.
    now - start < 1'000'000 ? static_cast<void>(sched_yield())
                            : nap(std::min<Nanoseconds>((now - start) / 32, 200'000));
  }
  return true;
}

bool StreamUse::commit() {
  if (!are_all_objects_hooked()) return false;
  const QueueGuard guard;
  if (queue.suspensions > 0) return false;
  ++queue.moving;
  return moving_ = true;
}

bool StreamUse::take_turn(const Copy& copy, FunctionRef<bool()> wait_for_stream) {
  if (has_turn_) return *has_turn_;
  if (!poll_until([] { return queue.suspensions == 0; })) return *(has_turn_ = false);
  may_wait_ = copy.waits_for_stream();
  queue_up(true);
  const Nanoseconds start = record::now();
  Conflict conflict = Conflict::none;
  const auto is_settled = [&] {
    conflict = conflict_with_calls();
    const bool would_wait = conflict == Conflict::certain && copy.in_order;
    return conflict == Conflict::none || record::now() - start > (would_wait ? long_patience : patience);
  };
  has_turn_ = poll_until(is_settled) && conflict == Conflict::none && wait_for_stream() && commit();
  if (*has_turn_) return true;
  const QueueGuard guard;
  for (StreamUse* later = next_; later; later = later->next_) later->yields_ = true;
  take_slot();
  leave_queue();
  return false;
}

void suspend_staging() {
  const QueueGuard guard;
  ++queue.suspensions;
  while (queue.moving > 0) QueueGuard::wait();
}

void resume_staging() {
  ++calls_without_slot;
  --queue.suspensions;
}

void suspend_staging_for_good() { ++queue.suspensions; }
bool is_staging_suspended() { return queue.suspensions > 0 || !are_all_objects_hooked(); }

}  // namespace copyplan::intercept
