#include "intercept/cuda/shapes.hpp"

#include <climits>

namespace copyplan::intercept::cuda {
namespace {

// The largest pitch of every device so far. With no extent above it, no product of two overflows.
constexpr std::size_t largest_extent = INT_MAX;

struct Place {
  CUmemorytype type;
  const void* host;
  CUdeviceptr device;
  std::size_t x;
  std::size_t y;
  std::size_t pitch;
};

std::optional<End> end_at(const Place& place, std::size_t width) {
  const bool on_host = place.type == CU_MEMORYTYPE_HOST;
  if (!on_host && place.type != CU_MEMORYTYPE_DEVICE && place.type != CU_MEMORYTYPE_UNIFIED) return {};
  if (place.pitch > largest_extent || place.y > largest_extent) return {};
  if (width > place.pitch || place.x > place.pitch - width) return {};
  const CUdeviceptr base = on_host ? reinterpret_cast<CUdeviceptr>(place.host) : place.device;
  return End{base + place.y * place.pitch + place.x, place.type, place.pitch};
}

// The 2D and 3D forms name these members alike.
template <class Copy>
std::optional<Shape> rectangle(const Copy& copy, std::size_t to_row, std::size_t from_row, std::size_t rows) {
  const std::size_t width = copy.WidthInBytes;
  const auto to = end_at(
      {copy.dstMemoryType, copy.dstHost, copy.dstDevice, copy.dstXInBytes, to_row, copy.dstPitch}, width);
  const auto from = end_at(
      {copy.srcMemoryType, copy.srcHost, copy.srcDevice, copy.srcXInBytes, from_row, copy.srcPitch}, width);
  if (!to || !from || rows > largest_extent) return {};
  return Shape{*to, *from, width, rows};
}

std::optional<std::size_t> first_row(const CUDA_MEMCPY3D& copy, std::size_t y, std::size_t z,
                                     std::size_t slice) {
  if (y > largest_extent || z > largest_extent || slice > largest_extent) return {};
  if (copy.Depth == 1 && z == 0 && slice == 0) return y;
  if (y + copy.Height > slice || (copy.Depth > 1 && copy.Height != slice)) return {};
  return z * slice + y;
}

}  // namespace

std::optional<Shape> shape_of(const CUDA_MEMCPY2D& copy) {
  return rectangle(copy, copy.dstY, copy.srcY, copy.Height);
}

std::optional<Shape> shape_of(const CUDA_MEMCPY3D& copy) {
  if (copy.srcLOD != 0 || copy.dstLOD != 0 || copy.reserved0 || copy.reserved1) return {};
  if (copy.Height > largest_extent || copy.Depth > largest_extent) return {};
  const auto to = first_row(copy, copy.dstY, copy.dstZ, copy.dstHeight);
  const auto from = first_row(copy, copy.srcY, copy.srcZ, copy.srcHeight);
  return to && from ? rectangle(copy, *to, *from, copy.Height * copy.Depth) : std::nullopt;
}

#if CUDA_VERSION >= 12080
bool are_plain(const CUmemcpyAttributes* attributes, const std::size_t* starts, std::size_t groups,
               std::size_t pieces) {
  if (!attributes || !starts || groups == 0 || groups > pieces || starts[0] != 0) return false;
  for (std::size_t group = 0; group < groups; ++group) {
    const CUmemcpyAttributes& asked = attributes[group];
    const bool ordered = asked.srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_STREAM ||
                         asked.srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL ||
                         asked.srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_ANY;
    const bool hinted = asked.srcLocHint.type != CU_MEM_LOCATION_TYPE_INVALID ||
                        asked.dstLocHint.type != CU_MEM_LOCATION_TYPE_INVALID;
    const std::size_t end = group + 1 < groups ? starts[group + 1] : pieces;
    if (!ordered || hinted || asked.flags != 0 || starts[group] >= end) return false;
  }
  return true;
}
#endif

}  // namespace copyplan::intercept::cuda
