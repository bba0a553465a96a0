#pragma once

#include "intercept/preload/hook.hpp"
#include "intercept/reroute/interface.hpp"
#include "planner/model/staging_rules.hpp"

// What the preloaded library is to do in this process.
namespace copyplan::intercept {

// False if another copy of the library comes before this one, and in copyplan's own probe worker.
bool is_active();
bool reroutes();

// The first `size` bytes of the file that the variable names, shared with the job's other processes, or null.
void* map_job_file(const char* variable, std::size_t size);

// Null unless it has been loaded, by this call if `load` is set. A child that was forked after that has
// neither its threads nor a working driver, and gets null too.
const Rerouter* rerouter(bool load);

// The rules and the steps of rerouting that hold in every API.

// Pieces count by their mean size.
bool is_too_small(std::size_t bytes, std::size_t pieces = 1);

// CUDA's driver may send a blocking upload of up to 64 KiB without the wait that rerouting would make.
constexpr bool may_join_burst(std::size_t bytes, bool asynchronous) {
  return asynchronous || bytes > 64 * KiB;
}

// Times the gaps between a thread's uploads, for as long as one of its calls lasts. In a burst, shorter ones
// gain too.
class BurstWatch {
 public:
  // With no bytes, it watches nothing.
  explicit BurstWatch(std::size_t bytes);
  BurstWatch(const BurstWatch&) = delete;
  BurstWatch& operator=(const BurstWatch&) = delete;
  ~BurstWatch();

  Seconds gap() const { return gap_; }
  bool goes_on() const { return helpers_in_burst(bytes_, gap_) > 0; }
  // If the reason is likely to last, the next calls are spared the clock and the questions about memory.
  void note_left_alone(Reason reason) const;

 private:
  std::size_t bytes_;
  Seconds gap_ = Seconds::max();
};

// True if nothing more is to be done with a call that is too small: it has been counted, and made.
bool passed_as_too_small(Call& call, std::size_t bytes, std::size_t pieces = 1);

// For a copy of pageable memory whose device side is in order.
std::optional<Reason> bypass_reason_of_host(const Copy& copy);

// The recorder may take the copy's turn early. Setting up must come first, since it takes the loader's lock,
// whose holder may be waiting for the stream.
void prepare_rerouting(const Copy& copy);

// Under `run`, reroutes the copy if it can. In every other case it makes `own_call`, and says why.
std::optional<Reason> reroute(const Copy& copy, FunctionRef<bool()> take_turn, FunctionRef<void()> own_call);

}  // namespace copyplan::intercept
