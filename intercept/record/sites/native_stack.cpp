#include "intercept/record/sites/site.hpp"

#include <unistd.h>
#include <unwind.h>

#include <bit>
#include <climits>
#include <cstdlib>
#include <span>
#include <utility>

#include "intercept/lock_free.hpp"
#include "intercept/preload/loaded_object.hpp"
#include "intercept/record/job.hpp"

namespace copyplan::intercept::record {
namespace {

using trace::Framework;

// Arm may sign a return address in the bits above these.
constexpr Address address_bits = (Address{1} << 48) - 1;

struct Return {
  Address to;
  Address place;  // Where `to` should lie on the stack.
};

struct Stack {
  std::array<Return, 64> returns;
  std::size_t depth = 0;
  Address frame_record = 0;  // On Arm, that of the frame which was unwound last.

  std::span<const Return> all() const { return {returns.data(), depth}; }
};

struct Library {
  std::string_view in_path;
  Framework framework = Framework::none;
};

// Frames in these libraries are skipped, since the user did not write them.
constexpr auto libraries = std::to_array<Library>({{"/libcopyplan"},
                                                   {"/libcuda.so"},
                                                   {"/libcudart"},
                                                   {"/libOpenCL"},
                                                   {"/libc.so"},
                                                   {"/libpthread"},
                                                   {"/libstdc++"},
                                                   {"/libffi"},
                                                   {"/libtorch", Framework::pytorch},
                                                   {"/libc10", Framework::pytorch},
                                                   {"/cupy_backends/", Framework::cupy},
                                                   {"/cupy/_core/", Framework::cupy},
                                                   {"/jaxlib/", Framework::jax},
                                                   {"/jax_plugins/", Framework::jax},
                                                   {"/pyopencl/_cl.", Framework::pyopencl}});

const Library* library_of(std::string_view path) {
  for (const Library& library : libraries) {
    if (path.find(library.in_path) != std::string_view::npos) return &library;
  }
  return nullptr;
}

// A return address lies just below the caller's frame on x86-64, and in the callee's frame record on Arm.
Address place_of_return([[maybe_unused]] Stack& stack, _Unwind_Context* caller) {
  const Address below_caller = _Unwind_GetCFA(caller) - sizeof(Address);
#ifdef __aarch64__
  const Address in_record = std::exchange(stack.frame_record, _Unwind_GetGR(caller, 29)) + sizeof(Address);
  // A function without a frame record may have anything in that register.
  if (stack.depth > 0 && in_record > stack.all().back().place && in_record < below_caller) return in_record;
#endif
  return below_caller;
}

_Unwind_Reason_Code add_return(_Unwind_Context* context, void* given) {
  auto& stack = *static_cast<Stack*>(given);
  const Address to = _Unwind_GetIP(context);
  if (to == 0) return _URC_END_OF_STACK;
  stack.returns[stack.depth] = {to, place_of_return(stack, context)};
  return ++stack.depth < stack.returns.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
}

Stack unwind() {
  Stack stack;
  // An unwinder that was built for an old glibc walks the loaded objects, and our own walk keeps forks out.
  any_object([&](const LoadedObject& /*first*/) { return _Unwind_Backtrace(add_return, &stack), true; });
  return stack;
}

struct Module {
  const char* path = nullptr;  // Empty for the program itself.
  Address bias = 0;
};

// Not dladdr: that waits for a thread that is loading a library, whose constructor may be waiting for us.
Module module_at(Address address) {
  Module found;
  any_object([&](const LoadedObject& object) {
    if (object.segment_at(address)) found = {object.path, object.bias};
    return found.path != nullptr;
  });
  return found;
}

NativeFrame frame_at(const Return& call, const Module& module) {
  std::array<char, PATH_MAX> whole{};
  const std::string_view path =
      realpath(*module.path ? module.path : "/proc/self/exe", whole.data()) ? whole.data() : module.path;
  const RowIndex row =
      index_in(tables().modules, mix(0, path), [&](ModuleRow& fresh) { store(fresh.path, path); });
  return {row, (call.to - 1 - module.bias) & address_bits};
}

RowIndex site_of(const Stack& stack) {
  decltype(SiteRow::frames) frames{};
  std::uint32_t depth = 0;
  Framework framework = Framework::none;
  for (const Return& call : stack.all()) {
    const Module module = module_at(call.to - 1);
    if (!module.path || depth == frames.size()) continue;
    const Library* const library = library_of(module.path);
    if (!library) {
      frames[depth++] = frame_at(call, module);
    } else if (framework == Framework::none && library->framework != Framework::none) {
      framework = library->framework;
      if (depth == 0) frames[0] = frame_at(call, module);  // Unless a better one comes.
    }
  }
  if (depth == 0 && framework != Framework::none) depth = 1;
  std::uint64_t key = 1;
  for (const NativeFrame& frame : frames) key = mix(key, std::bit_cast<std::uint64_t>(frame));
  return index_in(tables().sites, key, [&](SiteRow& row) {
    row.framework = framework;
    row.depth = depth;
    row.frames = frames;
  });
}

// Unwinding takes longer than a small copy. But while the same return addresses lie at the same places, the
// stack is the same. So for each run of them, this has how many words further on the next lies, or the site.
constinit LockFreeCache<1 << 15> known_stacks;
constexpr std::uint32_t site_mark = 1 << 19;

std::uint64_t with_return(std::uint64_t key, const Address* place) {
  return mix(mix(key, reinterpret_cast<Address>(place)), *place);
}

std::optional<RowIndex> recognise(const Address* place) {
  for (std::uint64_t key = 0;;) {
    const auto next = known_stacks.find(key = with_return(key, place));
    if (!next) return {};
    if (*next >= site_mark) return static_cast<RowIndex>(*next - site_mark);
    place += *next;
  }
}

// Where a return address does not lie in its usual place, nothing is remembered.
void remember(const Address* first, const Stack& stack, RowIndex site) {
  std::array<const Address*, std::tuple_size_v<decltype(Stack::returns)>> places{};
  std::size_t count = 0;
  for (const Return& call : stack.all()) {
    const Address* const place = reinterpret_cast<const Address*>(call.place);
    if (place < first) continue;
    const bool follows =
        count == 0 ? place == first : place > places[count - 1] && place - places[count - 1] < site_mark;
    if (!follows || (*place & address_bits) != call.to) return;
    places[count++] = place;
  }
  std::uint64_t key = 0;
  for (std::size_t index = 0; index < count; ++index) {
    key = with_return(key, places[index]);
    known_stacks.put(key, index + 1 < count ? static_cast<std::uint32_t>(places[index + 1] - places[index])
                                            : site_mark + site);
  }
}

}  // namespace

[[gnu::noinline]] RowIndex native_site() {
  const Address* const own_return = static_cast<const Address*>(__builtin_frame_address(0)) + 1;
  if (const auto site = recognise(own_return)) return *site;
  const Stack stack = unwind();
  const RowIndex site = site_of(stack);
  remember(own_return, stack, site);
  return site;
}

Framework native_framework() {
  const Stack stack = unwind();
  for (const Return& call : stack.all()) {
    const char* const path = module_at(call.to - 1).path;
    const Library* const library = path ? library_of(path) : nullptr;
    if (library && library->framework != Framework::none) return library->framework;
  }
  return Framework::none;
}

}  // namespace copyplan::intercept::record
