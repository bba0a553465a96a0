#include <dlfcn.h>

#include <string_view>

#include "base/error.hpp"
#include "intercept/opencl/shapes.hpp"
#include "intercept/opencl/stand_in.hpp"
#include "transfer/opencl/api.hpp"

namespace copyplan::intercept::opencl {
namespace {

struct ProcessState {
  Movers movers;
  EventTimes times;
};

ProcessState& process_state() {
  static ProcessState state;
  return state;
}

// Another loader may be missing, or may not know the program's driver. If `function` is not a loader's but
// another preloaded library's, the system's is the best guess.
void use_loader_of(const void* function) {
  static std::once_flag chosen;
  std::call_once(chosen, [&] {
    Dl_info object{};
    if (dladdr(function, &object) == 0) return;
    const std::string_view path = object.dli_fname;
    if (path.substr(path.rfind('/') + 1).starts_with(loader_name))
      copyplan::opencl::use_loader(object.dli_fname);
  });
}

// Sets `status` if it has dealt with the call. If it gives a reason or throws, that is still to be made.
std::optional<Reason> try_rerouting(const Call& call, QueueTurn& turn, cl_int& status) {
  use_loader_of(call.function);
  const MoverKey key{static_cast<cl_context>(copyplan::opencl::context_of(call.queue)),
                     static_cast<cl_device_id>(copyplan::opencl::device_of(call.queue)),
                     call.form == Form::image};
  if (const auto reason = objection_to(call, key.context)) return reason;
  ProcessState& state = process_state();
  const auto owner = state.movers.find_or_make(key);
  if (!owner) return Reason::limits;
  if (const auto reason =
          owner->mover().objection_to(call.upload ? Direction::h2d : Direction::d2h, call.bytes()))
    return reason;
  status = StandIn{call, turn, *owner, state.times}.run();
  return {};
}

}  // namespace
}  // namespace copyplan::intercept::opencl

cl_int copyplan_reroute_opencl(const copyplan::intercept::opencl::Call& call,
                               copyplan::intercept::opencl::QueueTurn& turn) noexcept {
  using namespace copyplan::intercept;
  const GuestScope scope;
  cl_int status = CL_SUCCESS;
  std::optional<Reason> left;
  try {
    left = opencl::try_rerouting(call, turn, status);
  } catch (const copyplan::Exception& error) {
    left = error.failure() == copyplan::Failure::bad_input ? Reason::invalid : Reason::our_failure;
  } catch (const std::exception&) {
    left = Reason::our_failure;
  }
  if (!left) return status;
  settings().count_left(*left, call.bytes());
  return call.make();
}

void copyplan_reroute_opencl_time(cl_event event, cl_profiling_info name, cl_ulong* time) noexcept {
  *time = copyplan::intercept::opencl::process_state().times.corrected(event, name, *time);
}

void copyplan_reroute_opencl_release(cl_context context) noexcept {
  using namespace copyplan::intercept;
  const GuestScope scope;
  try {
    opencl::process_state().movers.release(context);
  } catch (const std::exception&) {
    // The mover then stays until others need its place.
  }
}
