// The other commands that read or write a buffer or an image. They only wait their turn.
#include "intercept/opencl/commands.hpp"
#include "intercept/opencl/queue_turn.hpp"
#include "intercept/preload/hook.hpp"

namespace copyplan::intercept {
namespace opencl {

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarators.
// clang-format off
#define DEFINE(symbol, parameters, ...) \
  COPYPLAN_HOOK(symbol, loader_name, InTurn<decltype(symbol)>::call, CL_INVALID_OPERATION, \
                (cl_command_queue queue, UNWRAP parameters, cl_uint waits, const cl_event* list, cl_event* event), \
                queue, __VA_ARGS__, waits, list, event)
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

COMMANDS(DEFINE)
COPYPLAN_HOOK(clEnqueueMapImage, loader_name, InTurn<decltype(clEnqueueMapImage)>::call,
              static_cast<void*>(nullptr),
              (cl_command_queue queue, cl_mem image, cl_bool blocking, cl_map_flags flags, const Size* origin,
               const Size* region, Size* row, Size* slice, cl_uint waits, const cl_event* list,
               cl_event* event, cl_int* status),
              queue, image, blocking, flags, origin, region, row, slice, waits, list, event, status)

constexpr std::array command_hooks{COMMANDS(LIST) & clEnqueueMapImage_hook};

}  // namespace opencl

HookTable opencl_command_hooks() { return opencl::command_hooks; }

}  // namespace copyplan::intercept
