// Uploads in a row with no wait between them, and memory that is pinned for the program.
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <thread>

#include "cuda_program.hpp"

namespace copyplan::test {
namespace {

constexpr std::size_t mebibyte = 1 << 20;

// More than the ring holds, from one buffer that is rewritten as soon as each call returns.
void stream_pieces(std::size_t piece, CUstream stream) {
  constexpr std::size_t all = 40 * mebibyte;
  const CUdeviceptr device = allocate(all);
  Block host = pattern(piece);
  for (std::size_t at = 0, sent = 1; at + piece <= all; at += piece, ++sent) {
    must(DRIVER(cuMemcpyHtoDAsync)(device + at, host.data(), piece, stream));
    for (std::size_t byte = 0; byte < piece; byte += 1021) ++host[byte];
    if (sent % 7 == 0) must(DRIVER(cuMemsetD8Async)(device + at + 5, 9, 100, stream));
  }
  show_device("pieces of " + std::to_string(piece), device, all);
  must(DRIVER(cuMemFree)(device));
}

// The driver refuses it without reading the source, which ends early.
void overrun_in_burst(CUstream stream) {
  constexpr std::size_t size = 64 << 10;
  const CUdeviceptr device = allocate(size);
  auto* const host =
      static_cast<unsigned char*>(mmap(nullptr, 4 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  must(mprotect(host, size, PROT_READ));
  for (int upload = 0; upload < 50; ++upload) must(DRIVER(cuMemcpyHtoDAsync)(device, host, size, stream));
  std::printf("too long a copy gives %d\n", DRIVER(cuMemcpyHtoDAsync)(device, host, 4 * size, stream));
}

// The driver reads the end of a long source only when the stream gets there.
void write_source_in_stream(CUstream stream) {
  const CUdeviceptr device = allocate(3 * large);
  Block host = pattern(large);
  const auto write_end = [](void* block) {
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
    static_cast<Block*>(block)->back() ^= 0xff;
  };
  for (std::size_t turn = 0; turn < 3; ++turn) {
    if (turn == 2) must(DRIVER(cuLaunchHostFunc)(stream, write_end, &host));
    must(DRIVER(cuMemcpyHtoDAsync)(device + turn * large, host.data(), large, stream));
  }
  show_device("written in the stream", device, 3 * large);
}

void print_mapping_of(const void* memory) {
  std::FILE* const maps = std::fopen("/proc/self/smaps", "re");
  std::array<char, 1024> line{};
  bool is_it = false;
  while (std::fgets(line.data(), line.size(), maps)) {
    std::size_t start = 0;
    std::size_t end = 0;
    if (std::sscanf(line.data(), "%zx-%zx ", &start, &end) == 2)
      is_it = address(memory) - start < end - start;
    if (is_it && std::string_view{line.data()}.starts_with("VmFlags")) std::fputs(line.data(), stdout);
  }
  std::fclose(maps);
}

void use_pinned(const std::string& label, unsigned char* pinned, std::size_t size) {
  show(label + " at first", Block(pinned, pinned + size));
  print_mapping_of(pinned + size / 2);
  std::fflush(stdout);
  if (const pid_t child = fork(); child == 0) {
    pinned[size / 2] = 7;
    _exit(0);
  } else {
    waitpid(child, nullptr, 0);
  }
  const CUdeviceptr device = allocate(size);
  must(DRIVER(cuMemcpyHtoD)(device, pinned, size));
  Block back(mebibyte / 4);
  must(DRIVER(cuMemcpyDtoH)(back.data(), device + size / 2, back.size()));
  show(label + " after a child's write", back);
}

}  // namespace

void copy_in_bursts() {
  for (CUstream stream : {make_stream(), CUstream{}}) {
    for (const std::size_t piece : {std::size_t{70'001}, mebibyte + 3, large}) stream_pieces(piece, stream);
    write_source_in_stream(stream);
    overrun_in_burst(stream);
  }
}

void pin_memory() {
  constexpr std::size_t size = 24 * mebibyte + 5000;
  void* pinned = nullptr;
  must(DRIVER(cuMemHostAlloc)(&pinned, size, CU_MEMHOSTALLOC_PORTABLE));
  use_pinned("allocated", static_cast<unsigned char*>(pinned), size);
  std::printf("freeing gives %d\n", DRIVER(cuMemFreeHost)(pinned));
  std::printf("nowhere to put it gives %d\n", DRIVER(cuMemAllocHost)(nullptr, size));

  for (const int sharing : {MAP_PRIVATE, MAP_SHARED}) {
    auto* const memory = static_cast<unsigned char*>(
        mmap(nullptr, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0));
    std::memset(memory + 5 * mebibyte, 3, 10'000);
    must(DRIVER(cuMemHostRegister)(memory, size, 0));
    use_pinned("registered", memory, size);
    std::printf("again gives %d\n", DRIVER(cuMemHostRegister)(memory, size, 0));
    must(DRIVER(cuMemHostUnregister)(memory));
  }
  // Faulting in a file's pages for writing would give it blocks on the disk.
  const int file = open("/var/tmp", O_TMPFILE | O_RDWR, 0600);
  must(ftruncate(file, size));
  void* const mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  std::printf("a file gives %d\n", DRIVER(cuMemHostRegister)(mapped, size, 0));
  struct stat status {};
  must(fstat(file, &status));
  std::printf("and has blocks: %d\n", status.st_blocks > 0);

  for (const int protection : {PROT_READ, PROT_NONE}) {
    void* const memory = mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::printf("memory that cannot be written gives %d\n", DRIVER(cuMemHostRegister)(memory, size, 0));
  }
}

}  // namespace copyplan::test
