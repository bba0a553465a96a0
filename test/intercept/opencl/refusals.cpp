#include "cases.hpp"

namespace rig {
namespace {

cl_int write(const Rig& rig, cl_mem buffer, const void* data, std::size_t offset = 0) {
  return clEnqueueWriteBuffer(rig.queue, buffer, CL_TRUE, offset, some_bytes, data, 0, nullptr, nullptr);
}

}  // namespace

// Five copies with memory that the driver knows, then one from the same memory once it is ordinary again.
void left_alone() {
  Data data = noise(some_bytes);
  {
    Rig rig;
    cl_mem buffer = rig.buffer(some_bytes);
    cl_mem pinned = rig.buffer(some_bytes + 64, CL_MEM_ALLOC_HOST_PTR);
    SUCCEEDS(write(rig, pinned, data.data(), 64));
    auto* const mapped = static_cast<char*>(clEnqueueMapBuffer(
        rig.queue, pinned, CL_TRUE, CL_MAP_READ, 0, some_bytes + 64, 0, nullptr, nullptr, nullptr));
    SUCCEEDS(write(rig, buffer, mapped + 64));
    SUCCEEDS(clEnqueueUnmapMemObject(rig.queue, pinned, mapped, 0, nullptr, nullptr));
    REQUIRE(contents_of(rig, buffer) == data);

    void* const shared = clSVMAlloc(rig.context, CL_MEM_READ_WRITE, some_bytes, 0);
    REQUIRE(shared != nullptr);
    SUCCEEDS(clEnqueueSVMMap(rig.queue, CL_TRUE, CL_MAP_READ, shared, some_bytes, 0, nullptr, nullptr));
    SUCCEEDS(write(rig, buffer, shared));
    SUCCEEDS(clEnqueueSVMUnmap(rig.queue, shared, 0, nullptr, nullptr));
    SUCCEEDS(clFinish(rig.queue));
    clSVMFree(rig.context, shared);

    const Data other = noise(some_bytes);
    cl_mem backed = rig.buffer(some_bytes, CL_MEM_USE_HOST_PTR, data.data());
    SUCCEEDS(write(rig, buffer, data.data()));
    SUCCEEDS(write(rig, backed, other.data()));
    REQUIRE(contents_of(rig, backed) == other);
  }
  Rig rig;
  SUCCEEDS(write(rig, rig.buffer(some_bytes), data.data()));
}

void errors() {
  Rig rig;
  Data before = noise(some_bytes);
  Data data = noise(4 * mib);
  cl_mem buffer = rig.buffer_of(before);
  cl_mem image = rig.image(CL_RGBA, {1024, 1024, 1});
  const auto show = [](const char* fault, cl_int status) { std::printf("%s: %d\n", fault, status); };
  show("past the end", write(rig, buffer, data.data(), 1));
  show("no data", write(rig, buffer, nullptr));
  show("no buffer", write(rig, nullptr, data.data()));
  show("no access", write(rig, rig.buffer(some_bytes, CL_MEM_HOST_NO_ACCESS), data.data()));
  show("read only", write(rig, rig.buffer(some_bytes, CL_MEM_HOST_READ_ONLY), data.data()));
  Rig other;
  show("another context", write(rig, other.buffer(some_bytes), data.data()));

  const auto read = [&](cl_command_queue queue, cl_uint waits, const cl_event* list) {
    return clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, some_bytes, data.data(), waits, list, nullptr);
  };
  cl_event none = nullptr;
  show("no queue", read(nullptr, 0, nullptr));
  show("no wait list", read(rig.queue, 1, nullptr));
  show("no event", read(rig.queue, 1, &none));

  const Triple zero{};
  const auto rectangle = [&](Triple region, std::size_t pitch) {
    return clEnqueueWriteBufferRect(rig.queue, buffer, CL_TRUE, zero.data(), zero.data(), region.data(),
                                    pitch, 0, 0, 0, data.data(), 0, nullptr, nullptr);
  };
  show("a short pitch", rectangle({3000, 1000, 1}, 2999));
  show("too many rows", rectangle({3000, 1000, 1}, 4000));
  show("beside the image",
       clEnqueueWriteImage(rig.queue, image, CL_TRUE, Triple{1, 0, 0}.data(), Triple{1024, 1024, 1}.data(), 0,
                           0, data.data(), 0, nullptr, nullptr));
  REQUIRE(contents_of(rig, buffer) == before);
}

}  // namespace rig
