// A CUDA program that knows nothing of copyplan: cuda_program WAY PART. It runs on a GPU or on the simulated
// driver, and exits with 77 if there is neither.
#include "cuda_program.hpp"

#include <cstring>

extern "C" [[gnu::weak]] void* linked_symbol(const char* name);

namespace copyplan::test {
namespace {

std::string way;

// As cudart does: it looks up one symbol, and asks that for itself and for the rest.
void* by_proc_address(const std::string& name, int version, cuuint64_t flags) {
  const bool first_version = way == "proc_address_v1";
  const auto ask = [&](void* get, const char* wanted, int as_of, cuuint64_t with) {
    void* found = nullptr;
    CUdriverProcAddressQueryResult status{};
    first_version ? call(get, wanted, &found, as_of, with) : call(get, wanted, &found, as_of, with, &status);
    return found;
  };
  void* const exported = dlsym(libcuda(), first_version ? "cuGetProcAddress" : "cuGetProcAddress_v2");
  return ask(ask(exported, "cuGetProcAddress", first_version ? 11030 : 12000, 0), name.c_str(), version,
             flags);
}

}  // namespace

void* libcuda() {
  static void* const handle =
      dlopen("libcuda.so.1", RTLD_NOW | (way == "default" || way == "next" ? RTLD_GLOBAL : RTLD_LOCAL));
  return handle;
}

void* find_copy(const std::string& name, const char* version, int since, bool per_thread) {
  const std::string symbol = name + version +
                             (!per_thread               ? ""
                              : name.ends_with("Async") ? "_ptsz"
                                                        : "_ptds");
  if (!dlsym(libcuda(), symbol.c_str())) return nullptr;
  if (way == "linked") return linked_symbol(symbol.c_str());
  if (way == "module") {
    void* const find = dlsym(dlopen(std::getenv("CUDA_MODULE"), RTLD_NOW | RTLD_LOCAL), "linked_symbol");
    return reinterpret_cast<decltype(&linked_symbol)>(find)(symbol.c_str());
  }
  if (way == "default") return dlsym(RTLD_DEFAULT, symbol.c_str());
  if (way == "next") return dlsym(RTLD_NEXT, symbol.c_str());
  if (way == "handle") return dlsym(libcuda(), symbol.c_str());
  const int least = way == "proc_address_12" ? 12000 : per_thread ? 7000 : 0;
  return by_proc_address(name, std::max(since, least),
                         per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0);
}

CUdeviceptr allocate(std::size_t size) {
  CUdeviceptr device = 0;
  must(DRIVER(cuMemAlloc)(&device, size));
  must(DRIVER(cuMemsetD8)(device, 0xee, size));
  must(DRIVER(cuStreamSynchronize)(nullptr));
  return device;
}

CUstream make_stream(unsigned flags) {
  CUstream stream = nullptr;
  must(DRIVER(cuStreamCreate)(&stream, flags));
  return stream;
}

void show_device(const std::string& label, CUdeviceptr device, std::size_t size) {
  void* pinned = nullptr;
  must(call(dlsym(libcuda(), "cuCtxSynchronize")));
  must(DRIVER(cuMemAllocHost)(&pinned, size));
  must(DRIVER(cuMemcpyDtoH)(pinned, device, size));
  Block block(size);
  std::memcpy(block.data(), pinned, size);
  must(DRIVER(cuMemFreeHost)(pinned));
  show(label, block);
}

}  // namespace copyplan::test

int main(int count, char** arguments) {
  using namespace copyplan::test;
  if (count != 3) return 2;
  way = arguments[1];
  const std::string part = arguments[2];
  if (!libcuda() || DRIVER(cuInit)(0) != CUDA_SUCCESS) return 77;
  CUcontext context = nullptr;
  must(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0));
  must(DRIVER(cuCtxSetCurrent)(context));
  if (part == "forms") {
    copy_in_every_form(false);
    copy_in_every_form(true);
  }
  if (part == "name") {
    std::array<char, 256> name{};
    must(DRIVER(cuDeviceGetName)(name.data(), name.size(), 0));
    std::puts(name.data());
  }
  if (part == "left") copy_what_must_be_left();
  if (part == "contexts") copy_in_many_contexts();
  if (part == "mappings") copy_across_mappings();
  if (part == "beside") copy_beside_held_stream();
  if (part == "at_once") copy_first_in_many_threads();
  if (part == "bursts") copy_in_bursts();
  if (part == "pinning") pin_memory();
  if (part == "repeat") copy_repeatedly();
  return surprises == 0 ? 0 : 1;
}
