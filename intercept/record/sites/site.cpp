#include "intercept/record/sites/site.hpp"

#include <unistd.h>

#include "intercept/lock_free.hpp"
#include "intercept/record/job.hpp"
#include "intercept/record/sites/python_frames.hpp"

namespace copyplan::intercept::record {
namespace {

struct PythonSite {
  RowIndex row = 0;  // Zero if the thread has no frame.
  bool is_users = false;
};

using Path = std::array<char, 1024>;

enum class Owner : std::uint8_t { nobody, runtime, library, user };

struct Authorship {
  Owner owner = Owner::nobody;
  std::uint8_t framework : 7 = 0;
  bool may_be_via : 1 = false;
};

// The user's frame, and the innermost and the outermost frame of a library inside it.
struct ChosenFrames {
  PythonFrame line;
  Address via = 0;
  Address callee = 0;
};

struct Package {
  std::string_view folder;
  trace::Framework framework = trace::Framework::none;
};

constexpr auto packages = std::to_array<Package>({{"/torch/", trace::Framework::pytorch},
                                                  {"/cupy/", trace::Framework::cupy},
                                                  {"/cupyx/", trace::Framework::cupy},
                                                  {"/jax/", trace::Framework::jax},
                                                  {"/numba/", trace::Framework::numba},
                                                  {"/numba_cuda/", trace::Framework::numba},
                                                  {"/pyopencl/", trace::Framework::pyopencl},
                                                  {"/numpy/"},
                                                  {"/copyplan/"}});

constinit LockFreeCache<1 << 14> known_code;
constinit LockFreeCache<1 << 14> known_lines;

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// A framework may be installed anywhere, and a user's own folder may bear its name.
bool lies_in_package(std::string_view file, std::string_view folder) {
  constexpr std::string_view marker = "__init__.py";
  const std::size_t start = file.rfind(folder);
  if (start == std::string_view::npos) return false;
  std::array<char, sizeof(Path) + marker.size()> path{};
  std::ranges::copy(marker, std::copy_n(file.begin(), start + folder.size(), path.begin()));
  return access(path.data(), F_OK) == 0;
}

// From its package's folder on. Empty for the standard library's file, and for the user's.
std::string_view in_its_package(std::string_view file) {
  if (const std::string_view installed = trace::within_packages(file); !installed.empty()) return installed;
  for (const Package& package : packages) {
    if (!lies_in_package(file, package.folder)) continue;
    file.remove_prefix(file.rfind(package.folder) + 1);
    return file;
  }
  return {};
}

trace::DottedName name_of_code(PythonFrames& frames, Address code) {
  if (code == 0) return {};
  Path file_room;
  decltype(SiteRow::function) function_room;
  return trace::dotted_name(in_its_package(frames.file_of(code, file_room)),
                            frames.function_of(code, function_room));
}

Authorship authorship_of(std::string_view file) {
  for (const Package& package : packages) {
    if (lies_in_package(file, package.folder))
      return {Owner::runtime, static_cast<std::uint8_t>(static_cast<unsigned>(package.framework) & 127U)};
  }
  if (contains(file, "/site-packages/") || contains(file, "/dist-packages/")) return {Owner::library};
  if (file == "<string>") return {Owner::library};  // From `python -c`, or from anyone's exec.
  const bool typed =
      file == "<stdin>" || begins_with(file, "<python-input") || begins_with(file, "<ipython-input");
  const bool generated = (begins_with(file, "<") && !typed) || contains(file, "/torchinductor_");
  const bool standard = contains(file, "/lib/python3.") || contains(file, "/lib64/python3.");
  // Such a script, as pip makes them, only calls a package's main().
  const std::size_t bin = file.rfind("/bin/");
  const bool launcher =
      bin != std::string_view::npos && file.find_first_of("./", bin + 5) == std::string_view::npos;
  return {generated || standard || launcher ? Owner::runtime : Owner::user};
}

[[gnu::noinline]] Authorship learn_code(PythonFrames& frames, Address code, std::uint64_t key) {
  Path room;
  const std::string_view file = frames.file_of(code, room);
  if (file.empty()) return {};
  Authorship found = authorship_of(file);
  const std::string_view in_package = in_its_package(file);
  found.may_be_via = !in_package.empty() && !trace::only_forwards(in_package);
  known_code.put(key, std::bit_cast<std::uint16_t>(found));
  return found;
}

[[gnu::noinline]] RowIndex learn_line(PythonFrames& frames, const ChosenFrames& chosen,
                                      trace::Framework framework) {
  const PythonFrame& frame = chosen.line;
  Path file_room;
  decltype(SiteRow::function) function_room;
  const std::string_view file = frames.file_of(frame.code, file_room);
  const std::string_view function = frames.function_of(frame.code, function_room);
  const std::uint32_t line = frames.line_of(frame);
  if (file.empty()) return 0;
  const trace::DottedName via = name_of_code(frames, chosen.via);
  const trace::DottedName callee = name_of_code(frames, chosen.callee);
  const std::uint64_t key = mix(mix(mix(mix(line, file), function), via.data()), callee.data());
  return index_in(tables().sites, key, [&](SiteRow& row) {
    row.via = via;
    row.callee = callee;
    // A method that is written in C, such as Tensor.cuda, leaves no frame.
    const trace::Framework native = native_framework();
    row.framework = native != trace::Framework::none ? native : framework;
    row.line = line;
    store(row.file, file);
    store(row.function, function);
  });
}

// Picks the frame that a user would look at: the innermost of their own, or failing that of a library that is
// no framework, or the innermost of all.
PythonSite site_in(PythonFrames& frames) {
  constexpr int deepest = 512;
  ChosenFrames best;
  std::uint64_t best_key = 0;
  std::uint64_t via_key = 0;
  std::uint64_t callee_key = 0;
  Authorship chosen;
  for (int depth = 0; depth < deepest && !frames.done() && chosen.owner != Owner::user; ++depth) {
    const PythonFrame frame = frames.next();
    if (frame.code == 0) continue;
    const std::uint64_t key = frames.key_of(frame.code);
    const auto known = known_code.find(key);
    const Authorship found = known ? std::bit_cast<Authorship>(static_cast<std::uint16_t>(*known))
                                   : learn_code(frames, frame.code, key);
    if (chosen.framework == 0) chosen.framework = found.framework;
    if (found.may_be_via) {
      if (best.via == 0) best.via = frame.code, via_key = key;
      best.callee = frame.code, callee_key = key;
    }
    if (found.owner <= chosen.owner) continue;
    chosen.owner = found.owner;
    best.line = frame;
    best_key = mix(key, frame.instruction + 1);
  }
  if (chosen.owner == Owner::nobody) return {};
  best_key = mix(mix(best_key, via_key), callee_key);
  auto row = known_lines.find(best_key);
  if (!row) known_lines.put(best_key, *(row = learn_line(frames, best, trace::Framework{chosen.framework})));
  return {static_cast<RowIndex>(*row), chosen.owner == Owner::user};
}

PythonSite own_python_site() {
  if (!runs_python()) return {};
  PythonFrames frames{PythonFrames::Thread::own};
  return site_in(frames);
}

// For any other thread to call.
PythonSite main_python_site() {
  PythonFrames frames{PythonFrames::Thread::main};
  return site_in(frames);
}

// Another thread's frames take system calls to read, so an answer is kept for this many times what it cost.
constexpr int reuse_factor = 100;
// A copy counts as the time that it takes at least.
constexpr std::size_t bytes_per_nanosecond = 10;

struct BorrowedSite {
  bool asked = false;
  bool is_main_thread = false;
  RowIndex site = 0;
  Nanoseconds good_until = 0;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local BorrowedSite borrowed;

constinit std::atomic<int> misses_in_a_row{};

// The main thread runs on while its frames are read, so their chain may break off before the user's. A
// program that has no such frame pays for the retries only once.
RowIndex read_main_threads_line() {
  constexpr int most_misses = 6;
  PythonSite site = main_python_site();
  for (; !site.is_users && misses_in_a_row < most_misses; ++misses_in_a_row) site = main_python_site();
  if (site.is_users) misses_in_a_row = 0;
  return site.row;
}

RowIndex main_threads_line(std::size_t bytes) {
  if (!borrowed.asked) borrowed = {.asked = true, .is_main_thread = gettid() == getpid()};
  if (borrowed.is_main_thread) return 0;
  const Nanoseconds start = now();
  if (start + static_cast<Nanoseconds>(bytes / bytes_per_nanosecond) < borrowed.good_until)
    return borrowed.site;
  // The first look at a line costs far more than later ones.
  constexpr Nanoseconds longest_reuse = 5'000'000;
  borrowed.site = read_main_threads_line();
  borrowed.good_until = start + std::min(reuse_factor * (now() - start), longest_reuse);
  return borrowed.site;
}

// The main thread's line, with the library function that this thread is in.
RowIndex with_own_via(RowIndex line, RowIndex own) {
  const SiteRow& mains = tables().sites[line];
  const SiteRow& ours = tables().sites[own];
  if (!mains.ready || !ours.ready || ours.via.front() == 0) return line;
  return index_in(tables().sites, mix(mains.key, ours.key), [&](SiteRow& row) {
    row.framework = ours.framework != trace::Framework::none ? ours.framework : mains.framework;
    row.line = mains.line;
    row.file = mains.file;
    row.function = mains.function;
    row.via = ours.via;
    row.callee = mains.callee;
  });
}

RowIndex counted(RowIndex site) {
  if (site == 0) ++tables().without_site;
  return site;
}

}  // namespace

RowIndex own_site() {
  const RowIndex line = own_python_site().row;
  return counted(line != 0 ? line : native_site());
}

RowIndex copy_site(std::size_t bytes) {
  const PythonSite own = own_python_site();
  if (own.is_users) return counted(own.row);
  if (const RowIndex line = runs_python() ? main_threads_line(bytes) : 0)
    return counted(with_own_via(line, own.row));
  return counted(own.row != 0 ? own.row : native_site());
}

}  // namespace copyplan::intercept::record
