#include "intercept/record/sites/python_stack.hpp"

#include <unistd.h>

#include "intercept/memo.hpp"
#include "intercept/record/sites/native_stack.hpp"

namespace copyplan::intercept::record {
namespace {

using Path = std::array<char, 1024>;

enum class Owner : std::uint8_t { nobody, runtime, library, user };

struct Authorship {
  Owner owner = Owner::nobody;
  std::uint8_t framework = 0;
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

constinit Memo<1 << 14> known_code;
constinit Memo<1 << 14> known_lines;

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

Authorship authorship_of(std::string_view file) {
  for (const Package& package : packages) {
    if (lies_in_package(file, package.folder))
      return {Owner::runtime, static_cast<std::uint8_t>(package.framework)};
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
  const Authorship found = authorship_of(file);
  known_code.put(key, std::bit_cast<std::uint16_t>(found));
  return found;
}

[[gnu::noinline]] RowIndex learn_line(PythonFrames& frames, const PythonFrame& frame,
                                      trace::Framework framework) {
  Path file_room;
  decltype(SiteRow::function) function_room;
  const std::string_view file = frames.file_of(frame.code, file_room);
  const std::string_view function = frames.function_of(frame.code, function_room);
  const std::uint32_t line = frames.line_of(frame);
  if (file.empty()) return 0;
  return index_in(tables().sites, mix(mix(line, file), function), [&](SiteRow& row) {
    // A method that is written in C, such as Tensor.cuda, leaves no frame.
    const trace::Framework native = native_framework();
    row.framework = native != trace::Framework::none ? native : framework;
    row.line = line;
    store(row.file, file);
    store(row.function, function);
  });
}

PythonSite site_in(PythonFrames& frames) {
  constexpr int deepest = 512;
  PythonFrame best;
  std::uint64_t best_key = 0;
  Authorship chosen;
  for (int depth = 0; depth < deepest && !frames.done() && chosen.owner != Owner::user; ++depth) {
    const PythonFrame frame = frames.next();
    if (frame.code == 0) continue;
    const std::uint64_t key = frames.key_of(frame.code);
    const auto known = known_code.find(key);
    const Authorship found = known ? std::bit_cast<Authorship>(static_cast<std::uint16_t>(*known))
                                   : learn_code(frames, frame.code, key);
    if (chosen.framework == 0) chosen.framework = found.framework;
    if (found.owner <= chosen.owner) continue;
    chosen.owner = found.owner;
    best = frame;
    best_key = mix(key, frame.instruction + 1);
  }
  if (chosen.owner == Owner::nobody) return {};
  auto row = known_lines.find(best_key);
  if (!row) known_lines.put(best_key, *(row = learn_line(frames, best, trace::Framework{chosen.framework})));
  return {static_cast<RowIndex>(*row), chosen.owner == Owner::user};
}

}  // namespace

PythonSite own_python_site() {
  if (!runs_python()) return {};
  PythonFrames frames{PythonFrames::Thread::own};
  return site_in(frames);
}

PythonSite main_python_site() {
  PythonFrames frames{PythonFrames::Thread::main};
  return site_in(frames);
}

}  // namespace copyplan::intercept::record
