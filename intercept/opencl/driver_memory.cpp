#include "intercept/opencl/driver_memory.hpp"

#include "intercept/opencl/shared_list.hpp"
#include "intercept/preload/process.hpp"
#include "intercept/record/job.hpp"

namespace copyplan::intercept::opencl {
namespace {

constinit SharedList<DriverRange> driver_ranges;

bool matters(std::size_t size) { return record::is_on() || !is_too_small(size); }

}  // namespace

void add_range(const DriverRange& range) {
  if (range.start != 0 && matters(range.size)) driver_ranges.add(range);
}

void add_backing(cl_mem memory, void* host) {
  const auto size = info<std::size_t>(driver.memory_info, memory, CL_MEM_SIZE);
  const auto forget = [](cl_mem /*memory*/, void* data) {
    remove_range(DriverRange::Use::backing, to_word(data));
  };
  if (matters(size) && driver.call_at_release(memory, +forget, host) == CL_SUCCESS)
    add_range({DriverRange::Use::backing, to_word(host), size});
}

std::optional<DriverRange> remove_range(DriverRange::Use use, Word start) {
  return driver_ranges.take(
      [&](const DriverRange& range) { return range.use == use && range.start == start; });
}

std::optional<DriverRange> range_overlapping(Word start, std::size_t size) {
  return driver_ranges.find([&](const DriverRange& range) {
    return start - range.start < range.size || range.start - start < size;
  });
}

}  // namespace copyplan::intercept::opencl
