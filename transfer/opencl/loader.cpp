#include "transfer/opencl/loader.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "transfer/opencl/api.hpp"

namespace copyplan::opencl {
namespace {

constinit const char* chosen_loader = "libOpenCL.so.1";

const char* status_name(cl_int status) {
#define COPYPLAN_STATUS(name) \
  case name:                  \
    return #name
  switch (status) {
    COPYPLAN_STATUS(CL_DEVICE_NOT_AVAILABLE);
    COPYPLAN_STATUS(CL_COMPILER_NOT_AVAILABLE);
    COPYPLAN_STATUS(CL_MEM_OBJECT_ALLOCATION_FAILURE);
    COPYPLAN_STATUS(CL_OUT_OF_RESOURCES);
    COPYPLAN_STATUS(CL_OUT_OF_HOST_MEMORY);
    COPYPLAN_STATUS(CL_MAP_FAILURE);
    COPYPLAN_STATUS(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    COPYPLAN_STATUS(CL_INVALID_VALUE);
    COPYPLAN_STATUS(CL_INVALID_DEVICE);
    COPYPLAN_STATUS(CL_INVALID_CONTEXT);
    COPYPLAN_STATUS(CL_INVALID_COMMAND_QUEUE);
    COPYPLAN_STATUS(CL_INVALID_HOST_PTR);
    COPYPLAN_STATUS(CL_INVALID_MEM_OBJECT);
    COPYPLAN_STATUS(CL_INVALID_OPERATION);
    COPYPLAN_STATUS(CL_INVALID_BUFFER_SIZE);
    default:
      return "OpenCL error";
  }
#undef COPYPLAN_STATUS
}

}  // namespace

void use_loader(const char* file) { chosen_loader = file; }
const char* loader_file() { return chosen_loader; }

const Loader& cl() {
  static const Loader* const loaded =
      new Loader;  // Never destroyed, so that it serves other static destructors.
  return *loaded;
}

void fail(cl_int status, const char* doing) {
  // The CL_INVALID_ codes start here.
  throw Exception{status <= CL_INVALID_VALUE ? Failure::bad_input : Failure::failed,
                  fmt::format("cannot {}: {} ({})", doing, status_name(status), status)};
}

}  // namespace copyplan::opencl
