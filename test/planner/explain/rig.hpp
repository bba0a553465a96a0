#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include <copyplan.h>

// The application that a printed recipe is pasted into. This header holds the names that a recipe takes for
// granted under any API, and it stays light because a thousand recipes are compiled against it.
namespace recipes {

enum class Shape { block, rows, pieces };
enum class Given { nothing, ordinary, pinned };

struct Recipe {
  const char* name;
  void (*run)();
  Given memory;
  Shape shape;
  bool uploads;
  bool downloads;
  bool duplex;
  bool in_place;
  bool needs_system_memory;  // That kernels can reach, which few devices have.
  bool runs_kernel;          // On the data that it moves.
  size_t chunks;
};

// From write_recipes.
extern const Recipe all[];  // NOLINT(modernize-avoid-c-arrays): only the generated file knows its length.
extern const size_t recipe_count;

constexpr size_t most_items = 48;
constexpr size_t most_chunks = 5;  // No divisor of the items, so that the chunks differ.

// An item is a row, a piece or an element.
inline size_t items = most_items;
inline size_t height = most_items;
inline size_t count = most_items;
inline size_t item_bytes;
inline size_t width;
inline size_t bytes;
inline size_t pitch;
inline size_t device_pitch;
inline void* host;
inline void* host2;
// NOLINTBEGIN(modernize-avoid-c-arrays): the recipes are C.
inline void* host_pieces[most_items];
inline size_t sizes[most_items];
inline size_t offsets[most_items];
inline copyplan_piece pieces[most_items];
// NOLINTEND(modernize-avoid-c-arrays)

// Checks the last transfer, and gives both sides fresh data for the next. False after the last.
bool next_transfer();

// The recipe says that one mover serves the process, so each line that creates a handle runs only once.
inline copyplan_mover* process_mover;
inline copyplan_mover* exclusive_mover;

// The kernel keeps a copy of each byte in the `seen` buffer, if `witnesses`, and then replaces it.
struct KernelSetting {
  size_t stride;
  unsigned keep;
  unsigned salt;
  bool witnesses;
};
constexpr unsigned char kernel_result(unsigned char value, unsigned keep, unsigned salt) {
  return static_cast<unsigned char>(value * keep + salt);
}

// What each API's rig provides. Device buffers are read and written whole, with one part for each chunk where
// the API needs that.
enum class Buffer { first, second, seen };
bool open_device(size_t capacity);
void begin_recipe();
bool kernels_reach_system_memory();
bool has_buffer_per_chunk();
void write_device(Buffer buffer, const unsigned char* data, size_t stride, size_t chunks);
void read_device(Buffer buffer, unsigned char* data, size_t stride, size_t chunks);
void set_kernel(const KernelSetting& setting);
void* allocate_pinned(Buffer buffer, size_t size);
void free_pinned(Buffer buffer, void* memory);
const char* take_error();  // Null if no call has failed.

}  // namespace recipes
