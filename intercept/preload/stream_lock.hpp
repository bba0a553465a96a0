#pragma once

#include <utility>

#include "base/function_ref.hpp"
#include "intercept/copy.hpp"

// A staged copy is many operations, and no other thread's work may land between them. So every call that
// enqueues shares its stream, and such a copy has the stream to itself. An OpenCL queue is a stream here.
namespace copyplan::intercept {

// CUDA's handles. The legacy stream is ordered with every other stream of its group.
inline constexpr Word legacy_stream = 1;
inline constexpr Word per_thread_stream = 2;

// The context of a stream that is ordered with that context's legacy stream, and else zero.
using GroupOf = Word (*)(Word stream);

// A call that shares a stream announces itself here, so that a launch writes no line that another thread
// uses. Both values are inverted, and so zero is a free slot and an unknown group.
struct alignas(64) StreamSlot {
  std::atomic<Word> stream;
  std::atomic<Word> group;
  std::atomic<Word> uses;  // How many calls have had it.
};

inline constexpr Word unknown_group = ~Word{0};

// NOLINTBEGIN(bugprone-dynamic-static-initializers): they are constinit.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local StreamSlot* usual_slot = nullptr;
// How many copies have a stream to themselves, or wait for one.
alignas(64) inline constinit std::atomic<int> exclusive_uses{};
// NOLINTEND(bugprone-dynamic-static-initializers)

// A lock on a stream, which a thread holds for the length of a call that enqueues.
class StreamUse {
 public:
  // Waits for any copy that has, or was first to ask for, a stream that this one is ordered with.
  StreamUse(Word stream, GroupOf group_of) : stream_{stream}, group_of_{group_of} {
    // A copy counts itself and then reads the slots, so one of the two sees the other.
    if (!usual_slot || !try_slot(*usual_slot) || exclusive_uses != 0) enter_slowly();
  }
  StreamUse(const StreamUse&) = delete;
  StreamUse& operator=(const StreamUse&) = delete;
  ~StreamUse() { slot_ ? release_slot() : leave_slowly(); }

  // For a call that may block for long, so that copies in unrelated streams need not wait for it.
  void describe();

  // Gets the stream to itself for the rest of the call, and then calls `wait_for_stream`. If either fails,
  // the stream is shared again. Only the first call does anything.
  bool take_turn(const Copy& copy, FunctionRef<bool()> wait_for_stream);

  // After a rerouted copy that had its turn, and has left nothing in the stream but its own end.
  void note_own_upload() const;
  // During take_turn: whether such a copy of this thread, in this stream, was the process's last call that
  // enqueues. Then nothing in the stream can write this one's source.
  bool follows_own_uploads() const;

  // During take_turn. It fails rather than keep another thread out for long, since that thread may be the one
  // that the stream waits for. If the copy's own call would not wait, it fails almost at once.
  bool poll_until(FunctionRef<bool()> done);

  // Before the program's own call, which is one operation anyway and may wait for long. If that call would
  // not keep other threads out of the stream, the stream is shared again.
  void end_staging(const Copy& copy);

 private:
  enum class Conflict { none, possible, certain };

  Conflict conflict_with(Word stream, Word group) const;
  Conflict conflict_with_calls() const;
  bool conflicts_with(const StreamUse& other) const;
  bool try_slot(StreamSlot& slot) {
    if (Word free = 0; !slot.stream.compare_exchange_strong(free, ~stream_)) return false;
    slot.group.store(~group_, std::memory_order_relaxed);
    slot_ = &slot;
    return true;
  }
  void take_slot();
  void release_slot() {
    slot_->uses.store(slot_->uses.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    slot_->group.store(0, std::memory_order_relaxed);
    std::exchange(slot_, nullptr)->stream.store(0, std::memory_order_release);
  }
  [[gnu::cold]] void enter_slowly();
  [[gnu::cold]] void leave_slowly();
  void queue_up(bool exclusive);
  void leave_queue();
  bool keeps_others_out() const;
  bool commit();
  void stop_moving();

  Word stream_;
  Word group_ = unknown_group;
  GroupOf group_of_;
  StreamSlot* slot_ = nullptr;  // Null while it is exclusive, or if none was free, which suspends staging.
  StreamUse* next_ = nullptr;
  bool exclusive_ = false;
  bool moving_ = false;
  bool may_wait_ = false;
  bool yields_ = false;
  std::optional<bool> has_turn_;
};

// For as long as work might reach a stream unseen, no copy is staged. Suspending waits for those whose bytes
// are moving.
void suspend_staging();
void resume_staging();
// It does not wait, so it may be called under the loader's locks.
void suspend_staging_for_good();
bool is_staging_suspended();

}  // namespace copyplan::intercept
