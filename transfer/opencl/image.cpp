#include "transfer/opencl/image.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace copyplan::opencl {
namespace {

using Coordinates = std::array<std::size_t, 3>;

// The largest box of at most `pixels` that starts at `at`: part of a row, a band of rows, or whole slices.
Coordinates box_from(const Coordinates& at, const Coordinates& size, std::size_t pixels) {
  if (at[0] > 0 || pixels < size[0]) return {std::min(size[0] - at[0], pixels), 1, 1};
  const std::size_t rows = pixels / size[0];
  if (at[1] > 0 || rows < size[1]) return {size[0], std::min(size[1] - at[1], rows), 1};
  return {size[0], size[1], rows / size[1]};
}

}  // namespace

void enqueue_image_copy(cl_command_queue queue, Direction direction, const CopyBlock& block, cl_bool blocking,
                        cl_event* event) {
  const auto& [image, origin, size, pixel_bytes] = *static_cast<const ImageRegion*>(block.device.memory);
  if (block.device.offset % pixel_bytes != 0 || block.size % pixel_bytes != 0)
    throw Exception{Failure::bad_input, "cannot copy part of a pixel"};

  const auto enqueue = direction == Direction::d2h
                           ? cl().clEnqueueReadImage
                           : reinterpret_cast<decltype(&::clEnqueueReadImage)>(cl().clEnqueueWriteImage);
  for (Bytes done = 0; done < block.size;) {
    const std::size_t pixel = (block.device.offset + done) / pixel_bytes;
    const Coordinates at{pixel % size[0], pixel / size[0] % size[1], pixel / size[0] / size[1]};
    const Coordinates corner{origin[0] + at[0], origin[1] + at[1], origin[2] + at[2]};
    const Coordinates box = box_from(at, size, (block.size - done) / pixel_bytes);
    std::byte* const host = block.host + done;
    done += box[0] * box[1] * box[2] * pixel_bytes;
    const bool last = done == block.size;
    check(enqueue(queue, image, last ? blocking : CL_FALSE, corner.data(), box.data(), 0, 0, host, 0, nullptr,
                  last ? event : nullptr),
          "copy part of an image");
  }
}

}  // namespace copyplan::opencl
