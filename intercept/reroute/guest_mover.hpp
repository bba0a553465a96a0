#pragma once

#include <memory>

#include "intercept/reroute/interface.hpp"
#include "transfer/mover/mover.hpp"

namespace copyplan::intercept {

// A mover that stands in for a program's calls: under the admin's limits and the environment's, with the
// device's profile if there is one.
class GuestMover {
 public:
  // Null while a daemon has yet to say what its admin allows. Throws. It asks for the profile once, since new
  // limits would mean freeing pinned memory in some later call of the program's, and that waits for every
  // stream.
  static std::shared_ptr<GuestMover> open(const std::shared_ptr<Backend>& backend);
  GuestMover(std::shared_ptr<Backend> backend, MoverOptions options);

  // Counts the copy if it carries it out. If it gives a reason or throws, it may have made the program's
  // call.
  std::optional<Reason> move(const Copy& copy, const ProgramCall& program);

  int threads() const { return mover_.threads(); }
  bool context_lives() const { return backend_->context_lives(); }

 private:
  void* own_stream();
  void prepare_for_writes();

  std::shared_ptr<Backend> backend_;
  DeviceMover mover_;
  std::once_flag prepared_;
  std::once_flag stream_made_;
  StreamOwner stream_;
};

// In pinning.cpp. Makes `own_call`, with up to `threads` threads to fault in what it pins, and counts it.
void pin_with_helpers(int threads, FunctionRef<bool(Prefault)> own_call);

// Into the report. Where there is none, a bad setting is told on stderr, once in each process.
void note_failure(const std::exception& error, bool is_bad_setting);

}  // namespace copyplan::intercept
