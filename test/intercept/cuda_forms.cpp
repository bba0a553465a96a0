#include "cuda_program.hpp"

namespace copyplan::test {
namespace {

// Copies in one direction or the other, and returns the status.
using Form = std::function<int(bool up, unsigned char* host, CUdeviceptr device)>;

constexpr std::size_t room = std::size_t{4} << 20;

void round_trip(const std::string& label, CUstream stream, bool waits_for_stream, const Form& form) {
  const CUdeviceptr device = allocate(room);
  Block host = pattern(room);
  step(label + " up", "up", [&] { return form(true, host.data(), device); });
  if (!waits_for_stream) must(DRIVER(cuStreamSynchronize)(stream));
  host = pattern(room);  // The source is free on return.
  show_device(label + " up", device, room);
  // Only the named stream orders this before the download.
  if (waits_for_stream) must(DRIVER(cuMemsetD8Async)(device + 5000, 7, 70000, stream));
  step(label + " down", waits_for_stream ? "down" : "non_blocking",
       [&] { return form(false, host.data(), device); });
  if (!waits_for_stream) must(DRIVER(cuStreamSynchronize)(stream));
  show(label + " down", host);
  must(DRIVER(cuMemFree)(device));
}

// Rows with gaps on both sides, which begin some way in.
template <class Copy>
Copy rows(bool up, unsigned char* host, CUdeviceptr device) {
  Copy copy{};
  copy.srcMemoryType = up ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  copy.dstMemoryType = up ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
  copy.srcHost = copy.dstHost = host;
  copy.srcDevice = copy.dstDevice = device;
  copy.srcPitch = up ? 3100 : 3584;
  copy.dstPitch = up ? 3584 : 3100;
  copy.srcXInBytes = 8;
  copy.dstY = 2;
  copy.WidthInBytes = 3001;
  copy.Height = 900;
  return copy;
}

CUDA_MEMCPY3D slices(bool up, unsigned char* host, CUdeviceptr device) {
  auto copy = rows<CUDA_MEMCPY3D>(up, host, device);
  copy.dstY = 0;
  copy.dstZ = 1;
  copy.Height = copy.srcHeight = copy.dstHeight = 100;
  copy.Depth = 9;
  return copy;
}

// `stream` is nothing for the blocking forms.
template <class... Stream>
void copy_with(const std::string& suffix, bool per_thread, CUstream meant, Stream... stream) {
  const auto find = [&](const char* name, const char* version, int since) {
    return find_copy(name + suffix, version, since, per_thread);
  };
  const auto check = [&](const char* name, const Form& form) {
    round_trip(name + suffix, meant, true, form);
  };
  check("stated", [&](bool up, unsigned char* host, CUdeviceptr device) {
    return up ? call(find("cuMemcpyHtoD", "_v2", 3020), device + 3, host + 1, large, stream...)
              : call(find("cuMemcpyDtoH", "_v2", 3020), host + 2, device + 1, large, stream...);
  });
  check("inferred", [&](bool up, unsigned char* host, CUdeviceptr device) {
    return call(find("cuMemcpy", "", 4000), up ? device : address(host), up ? address(host) : device, large,
                stream...);
  });
  for (const char* name : {"cuMemcpy2D", "cuMemcpy2DUnaligned"}) {
    if (!find(name, "_v2", 3020)) continue;
    check(name, [&](bool up, unsigned char* host, CUdeviceptr device) {
      const auto copy = rows<CUDA_MEMCPY2D>(up, host, device);
      return call(find(name, "_v2", 3020), &copy, stream...);
    });
  }
  check("cuMemcpy3D", [&](bool up, unsigned char* host, CUdeviceptr device) {
    const auto copy = slices(up, host, device);
    return call(find("cuMemcpy3D", "_v2", 3020), &copy, stream...);
  });
}

#if CUDA_VERSION >= 12080
template <class... Failed>
void copy_batch(void* function, CUstream stream, Failed... failed) {
  if (!function) return;
  round_trip("batch", stream, false, [&](bool up, unsigned char* host, CUdeviceptr device) {
    std::array hosts{address(host) + room / 2, address(host)};
    std::array devices{device + 9, device + room / 2};
    std::array sizes{large / 2, large / 3};
    CUmemcpyAttributes attributes{.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    std::size_t first = 0;
    return call(function, (up ? devices : hosts).data(), (up ? hosts : devices).data(), sizes.data(),
                sizes.size(), &attributes, &first, std::size_t{1}, failed..., stream);
  });
}
#endif

}  // namespace

void copy_in_every_form(bool per_thread) {
  CUstream default_stream = per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  CUstream own = make_stream();
  copy_with("", per_thread, default_stream);
  per_thread ? copy_with("Async", true, default_stream, CUstream{}) : copy_with("Async", false, own, own);
#if CUDA_VERSION >= 12080
  std::size_t failed = 0;
  copy_batch(find_copy("cuMemcpyBatchAsync", "", 12080, per_thread), own, &failed);
  copy_batch(find_copy("cuMemcpyBatchAsync", "_v2", 13000, per_thread), own);
#endif
}

}  // namespace copyplan::test
