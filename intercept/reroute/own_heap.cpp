// The rerouter's objects stay out of the program's heap. A few small blocks among its large buffers keep
// malloc from joining and trimming those. The heap of a video loop then grows to twice its size, and its
// downloads meet other pages than they would have, so that no report can tell what they saved.
#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <memory_resource>
#include <mutex>
#include <new>

namespace copyplan::intercept {
namespace {

class MappedResource final : public std::pmr::memory_resource {
  // A pool asks for the alignment of its blocks, which may exceed a page, but no object needs so much.
  void* do_allocate(std::size_t size, std::size_t /*alignment*/) override {
    void* const memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc{};
    return memory;
  }
  void do_deallocate(void* memory, std::size_t size, std::size_t /*alignment*/) override {
    munmap(memory, size);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

// A forked child never enters the rerouter, so it does not matter who held the lock at the fork.
class OwnHeap {
 public:
  void* allocate(std::size_t size, std::size_t alignment) {
    alignment = std::max(alignment, sizeof(Header));
    if (size > PTRDIFF_MAX) throw std::bad_alloc{};
    // The pools align a block only if its size is a multiple of the alignment.
    const Header header{(size + 2 * alignment - 1) / alignment * alignment, alignment};
    const std::lock_guard lock{mutex_};
    void* const object = static_cast<std::byte*>(pools_.allocate(header.size, alignment)) + alignment;
    static_cast<Header*>(object)[-1] = header;
    return object;
  }

  void free(void* object) {
    if (object == nullptr) return;
    const Header header = static_cast<Header*>(object)[-1];
    const std::lock_guard lock{mutex_};
    pools_.deallocate(static_cast<std::byte*>(object) - header.alignment, header.size, header.alignment);
  }

 private:
  // It lies before each object, since a pool must be told what it gets back.
  struct Header {
    std::size_t size;
    std::size_t alignment;
  };

  std::mutex mutex_;
  MappedResource mappings_;
  std::pmr::unsynchronized_pool_resource pools_{{.largest_required_pool_block = 256 << 10}, &mappings_};
};

OwnHeap& own_heap() {
  static OwnHeap heap;
  return heap;
}

}  // namespace
}  // namespace copyplan::intercept

// The other forms call these. The version script keeps them all private to this library.
using copyplan::intercept::own_heap;
void* operator new(std::size_t size) { return own_heap().allocate(size, 1); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return own_heap().allocate(size, static_cast<std::size_t>(alignment));
}
void operator delete(void* object) noexcept { own_heap().free(object); }
void operator delete(void* object, std::size_t /*size*/) noexcept { own_heap().free(object); }
void operator delete(void* object, std::align_val_t /*alignment*/) noexcept { own_heap().free(object); }
