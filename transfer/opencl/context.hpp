#pragma once

#include <memory>

#include "transfer/opencl/loader.hpp"
#include "transfer/probe_backend.hpp"

namespace copyplan::opencl {

// The context that a back end works in. All that lives in it shares its ownership.
struct Context {
  Owned<cl_context> handle;
  cl_device_id device;
  Owned<cl_command_queue> own_queue;  // To map and unmap host buffers without waiting for the caller's work.
};
using ContextOwner = std::shared_ptr<const Context>;

inline cl_command_queue queue_of(Stream stream) { return static_cast<cl_command_queue>(stream.handle); }

// Puts barriers around the commands of its scope if the queue may run them out of order.
class InOrder {
 public:
  explicit InOrder(Stream stream)
      : queue_{queue_of(stream)},
        needed_{(queue_info<cl_command_queue_properties>(queue_, CL_QUEUE_PROPERTIES) &
                 CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0} {
    if (needed_) check(cl().clEnqueueBarrierWithWaitList(queue_, 0, nullptr, nullptr), "order the queue");
  }
  InOrder(const InOrder&) = delete;
  InOrder& operator=(const InOrder&) = delete;
  ~InOrder() {
    if (needed_) cl().clEnqueueBarrierWithWaitList(queue_, 0, nullptr, nullptr);
  }

  cl_command_queue queue() const { return queue_; }

 private:
  cl_command_queue queue_;
  bool needed_;
};

}  // namespace copyplan::opencl
