#pragma once

#include <array>
#include <optional>

#include "intercept/counters.hpp"
#include "trace/trace.hpp"

// A program's copy call, decoded. It knows no API: rerouting and recording both work from it.
namespace copyplan::intercept {

using trace::HostMemory;
using trace::Operation;
using trace::Shape;

// An argument, an address or a handle.
using Word = std::uintptr_t;
using Triple = std::array<std::size_t, 3>;

struct Extent {
  std::size_t width = 0;  // In bytes.
  std::size_t rows = 1;
  std::size_t slices = 1;

  std::size_t bytes() const { return width * rows * slices; }
};

// Where one side of a copy lies. A block needs no pitches.
struct Place {
  Word start = 0;  // An address, or an offset in an OpenCL buffer.
  std::size_t row_pitch = 0;
  std::size_t slice_pitch = 0;

  // From the first byte to the last. Zero if the rows overlap, or if no memory could hold them.
  std::size_t span(Extent extent) const {
    const auto far = [](std::size_t count, std::size_t pitch) {
      return static_cast<double>(count - 1) * static_cast<double>(pitch);
    };
    const double slice = far(extent.rows, row_pitch) + static_cast<double>(extent.width);
    const double all = far(extent.slices, slice_pitch) + slice;
    const bool overlaps = (extent.rows > 1 && row_pitch < extent.width) ||
                          (extent.slices > 1 && static_cast<double>(slice_pitch) < slice);
    return overlaps || all >= static_cast<double>(max_bytes) ? 0 : static_cast<std::size_t>(all);
  }

  // From each row to the next, through all slices. Zero if that varies.
  std::size_t even_pitch(Extent extent) const {
    if (extent.rows == 1) return extent.slices == 1 ? extent.width : slice_pitch;
    return extent.slices == 1 || slice_pitch == row_pitch * extent.rows ? row_pitch : 0;
  }
};

struct Pieces {
  const Word* hosts = nullptr;
  const Word* devices = nullptr;
  const std::size_t* sizes = nullptr;
  std::size_t count = 0;
};

// What the driver's call has done when it returns.
enum class Returns {
  after_copy,    // It has waited for the stream's earlier work, and for the copy or nearly all of it.
  after_stream,  // It has waited for the earlier work, and then buffered the source.
  once_buffered,
  at_once,  // The host's memory is used when the stream gets there.
};

struct Copy {
  Api api = Api::cuda;
  Operation operation = Operation::upload;
  HostMemory memory = HostMemory::unknown;
  Shape shape = Shape::block;
  Extent extent;  // A batch is one row of all its bytes.
  Place host;     // Its start is zero if the host's bytes cannot be read as one run of rows.
  Place device;
  Pieces pieces;
  void* stream = nullptr;
  Returns returns = Returns::after_copy;
  bool is_asynchronous = false;  // A program cannot count on any wait, even one that the driver makes.
  bool drains = false;           // On return, it and all before it in its stream have ended.
  bool within_host = false;      // Neither side is a device's.

  // Where the API names device memory by an object.
  void* object = nullptr;
  Triple image_origin{};
  std::size_t pixel_bytes = 1;
  bool in_order = true;

  Seconds gap = Seconds::max();  // The usual time between this thread's short uploads, if it is one.
  std::optional<Reason> bypass;  // Why it may not be rerouted.

  std::size_t bytes() const { return extent.bytes(); }
  bool is_upload() const { return operation == Operation::upload; }
  bool blocks() const { return returns != Returns::at_once; }
  bool waits_for_stream() const { return returns == Returns::after_copy || returns == Returns::after_stream; }
};

}  // namespace copyplan::intercept
