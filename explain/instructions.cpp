#include <fmt/core.h>

#include "base/text.hpp"
#include "explain/calls.hpp"

namespace copyplan {
namespace {

std::string plain_call_name(Api api, Direction direction, bool rectangle) {
  if (api == Api::cuda) return rectangle ? "cudaMemcpy2D" : "cudaMemcpy";
  const std::string_view verb = direction == Direction::h2d   ? "Write"
                                : direction == Direction::d2h ? "Read"
                                                              : "Write/Read";
  return fmt::format("clEnqueue{}Buffer{}", verb, rectangle ? "Rect" : "");
}

std::string transfer_name(Api api, Strategy strategy, Direction direction) {
  switch (strategy.transfer) {
    case Transfer::copy:
      return strategy.allocation == Allocation::registered ? "copy" : plain_call_name(api, direction, false);
    case Transfer::map:
      return strategy.allocation == Allocation::svm ? "map" : "map + memcpy";
    case Transfer::staged:
      return "staging";
    case Transfer::zero_copy:
      return "zero-copy";
    case Transfer::on_demand:
      return "paging on demand";
    case Transfer::prefetch:
      return "cudaMemPrefetchAsync";
    case Transfer::rect:
      return plain_call_name(api, direction, true);
    case Transfer::loop:
      return plain_call_name(api, direction, false) + " for each piece";
    case Transfer::batch:
      return "cudaMemcpyBatchAsync";
    case Transfer::packed:
      return "packing";
    case Transfer::kernel:
      return "a gather kernel";
  }
  return {};
}

std::string_view buffer_instruction(Api api, const Choice& choice, Memory memory) {
  const bool cuda = api == Api::cuda;
  if (memory == Memory::pinned) return "Keep the pinned buffer";
  switch (choice.strategy.allocation) {
    case Allocation::pageable:
      return memory == Memory::any ? "Allocate ordinary memory" : "Keep the buffer as it is";
    case Allocation::registered:
      if (memory == Memory::any) {
        return cuda ? "Allocate ordinary memory, register it (cudaHostRegister)"
                    : "Allocate ordinary memory, wrap it (CL_MEM_USE_HOST_PTR)";
      }
      return cuda ? "Register the buffer (cudaHostRegister)" : "Wrap the buffer (CL_MEM_USE_HOST_PTR)";
    case Allocation::pinned:
      if (choice.allocator == Allocator::huge_pages)
        return "Allocate pinned memory from huge pages (copyplan_buffer_allocate_pinned)";
      return cuda ? "Allocate pinned memory (cudaHostAlloc)"
                  : "Allocate pinned memory (CL_MEM_ALLOC_HOST_PTR)";
    case Allocation::write_combined:
      return "Allocate write-combined memory, which the CPU must never read,";
    case Allocation::managed:
      return "Allocate managed memory (cudaMallocManaged)";
    case Allocation::svm:
      return "Allocate shared virtual memory (clSVMAlloc)";
  }
  return {};
}

std::string transfer_instruction(Api api, const Choice& choice, const PlanRequest& request) {
  const Strategy strategy = choice.strategy;
  const std::string_view part = request.rows ? "row" : "piece";
  std::string engine = fmt::format("{} thread{}", choice.threads, choice.threads == 1 ? "" : "s");
  if (choice.chunk_bytes > 0) engine += fmt::format(", {} chunks", format_size(choice.chunk_bytes));
  switch (strategy.transfer) {
    case Transfer::copy:
      if (api == Api::opencl && strategy == registered_copy) return "copy it with clEnqueueCopyBuffer";
      [[fallthrough]];
    case Transfer::rect:
      // The plain CUDA calls take no stream, so they cannot run beside a kernel.
      return fmt::format("copy it with {}{}",
                         plain_call_name(api, request.direction, strategy.transfer == Transfer::rect),
                         api == Api::cuda && request.compute ? "Async" : "");
    case Transfer::map:
      return strategy.allocation == Allocation::svm ? "let the kernel work on it between maps"
                                                    : "memcpy it through a map of the device's buffer";
    case Transfer::staged:
      return "stage it: " + engine;
    case Transfer::zero_copy:
      return "let the kernel work on it in place, with no copy";
    case Transfer::on_demand:
      return "let its pages migrate on demand";
    case Transfer::prefetch:
      return "prefetch it with cudaMemPrefetchAsync";
    case Transfer::loop:
      return fmt::format("call {} for each {}", plain_call_name(api, request.direction, false), part);
    case Transfer::batch:
      return fmt::format("copy all {}s with one cudaMemcpyBatchAsync", part);
    case Transfer::packed:
      return fmt::format("pack the {}s into large copies: {}", part, engine);
    case Transfer::kernel:
      return fmt::format("move the {}s with a gather kernel", part);
  }
  return {};
}

}  // namespace

std::string short_call(Api api, Strategy strategy, Direction direction) {
  std::string transfer = transfer_name(api, strategy, direction);
  switch (strategy.allocation) {
    case Allocation::pageable:
      break;
    case Allocation::registered:
      return (api == Api::cuda ? "cudaHostRegister + " : "CL_MEM_USE_HOST_PTR + ") + transfer;
    case Allocation::pinned:
      return transfer + " on pinned memory";
    case Allocation::write_combined:
      return transfer + " on write-combined memory";
    case Allocation::managed:
      return transfer + " of managed memory";
    case Allocation::svm:
      return "clSVMAlloc + " + transfer;
  }
  return transfer;
}

std::string instruction_for(Api api, const Choice& choice, const PlanRequest& request) {
  return fmt::format("{} and {}{}.", buffer_instruction(api, choice, request.memory),
                     transfer_instruction(api, choice, request),
                     choice.wait == Wait::block ? "; sleep rather than spin while it runs" : "");
}

}  // namespace copyplan
