#include "trace/importers/activity.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <string>
#include <tuple>

#include "trace/library_names.hpp"

namespace copyplan::trace {
namespace {

constexpr auto nowhere = std::string_view::npos;

// PyTorch strips the folders of sys.path from a file's name, so only the package tells whose it is.
constexpr std::string_view library_packages[]{"accelerate",
                                              "apex",
                                              "cupy",
                                              "datasets",
                                              "deepspeed",
                                              "diffusers",
                                              "lightning",
                                              "lightning_fabric",
                                              "lightning_utilities",
                                              "numpy",
                                              "peft",
                                              "pytorch_lightning",
                                              "safetensors",
                                              "tensordict",
                                              "timm",
                                              "torch",
                                              "torchaudio",
                                              "torchmetrics",
                                              "torchrec",
                                              "torchvision",
                                              "tqdm",
                                              "transformers",
                                              "triton",
                                              "typing_extensions.py"};

constexpr std::string_view library_modules[]{
    "libToolsInjection", "libc-",   "libc.so",    "libc10",    "libcublas", "libcuda",  "libcudnn",
    "libcupti",          "libnccl", "libpthread", "libpython", "libstdc++", "libtorch", "python"};

// PyTorch strips the standard library's folder too.
constexpr std::string_view standard_packages[]{"asyncio",      "concurrent",  "contextlib.py",   "copy.py",
                                               "functools.py", "importlib",   "multiprocessing", "pickle.py",
                                               "runpy.py",     "threading.py"};

bool is_in_any(const auto& packages, std::string_view file) {
  return std::ranges::count(packages, file.substr(0, file.find('/'))) > 0;
}

bool is_library_file(std::string_view file) {
  // Generated code has a name such as <string> or <frozen runpy>. A notebook's cells are the user's.
  if (file.starts_with('<')) return !file.starts_with("<ipython") && file != "<stdin>";
  for (const std::string_view folder : {"-packages/", "/lib/python3", "/torchinductor_"}) {
    if (file.find(folder) != nowhere) return true;
  }
  return is_in_any(library_packages, file) || is_in_any(standard_packages, file);
}

std::string shortened(std::string_view name) {
  constexpr std::size_t longest = 300;
  return name.size() <= longest ? std::string{name} : std::string{name.substr(0, longest)} + "…";
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }

}  // namespace

std::optional<Site> user_python_frame(std::string_view name) {
  const std::size_t close = name.rfind("): ");
  const std::size_t open = name.rfind('(', close);
  if (close == nowhere || open == nowhere || is_library_file(name.substr(0, open))) return std::nullopt;
  Site site{.file = shortened(name.substr(0, open)), .function = shortened(name.substr(close + 3))};
  if (std::from_chars(&name[open + 1], &name[close], site.line).ptr != &name[close]) return std::nullopt;
  return site;
}

std::optional<Site> library_python_frame(std::string_view name) {
  const std::size_t close = name.rfind("): ");
  if (close == nowhere) return std::nullopt;
  const std::string_view path = name.substr(0, name.rfind('(', close));
  const std::string_view file = is_in_any(library_packages, path) ? path : within_packages(path);
  if (file.empty() || only_forwards(file)) return std::nullopt;
  return Site{.function = dotted_name(file, name.substr(close + 3)).data()};
}

std::optional<Site> user_native_frame(std::string_view module, std::string_view symbol) {
  const std::string_view file = module.substr(module.rfind('/') + 1);
  if (file.empty() || file.starts_with('[') || module.find("-packages/") != nowhere) return std::nullopt;
  if (std::ranges::any_of(library_modules, [&](std::string_view start) { return file.starts_with(start); }))
    return std::nullopt;
  // The runtime is usually linked into the program.
  for (const std::string_view start :
       {"cudaMem", "cudaHost", "cudaMalloc", "cudaFree", "cudaStream", "cudaDevice", "cudaEvent",
        "cudart::", "__cudart", "libcudart_static", "0x", "_start"}) {
    if (symbol.starts_with(start)) return std::nullopt;
  }
  return Site{.file = shortened(module), .function = shortened(symbol.substr(0, symbol.find('(', 1)))};
}

Site range_site(std::string_view name) {
  // What torch.autograd.profiler.emit_nvtx appends.
  for (const std::string_view detail : {", seq = ", ", op_id = ", ", sizes = "})
    name = name.substr(0, name.find(detail));
  std::string plain;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const bool in_word = i > 0 && std::isalnum(static_cast<unsigned char>(name[i - 1])) != 0;
    if (in_word || !is_digit(name[i])) {
      plain += name[i];
      continue;
    }
    plain += 'N';
    while (i + 1 < name.size() && is_digit(name[i + 1])) ++i;
  }
  return {.function = shortened(plain)};
}

EnclosingRanges::EnclosingRanges(sql::Database& database)
    : next_{database,
            "SELECT process, thread, start, end, kind, file, line, function FROM ranges "
            "ORDER BY 1, 2, 3, 4 DESC, 5, 6, 7, 8"},
      more_{next_.step()} {}

void EnclosingRanges::open_ranges_until(std::int64_t time) {
  constexpr std::size_t deepest = 1000;
  for (; more_; more_ = next_.step()) {
    const Thread thread{next_.integer(0), next_.integer(1)};
    const Interval range{next_.integer(2), next_.integer(3)};
    if (std::tie(thread.process, thread.id, range.start) > std::tie(thread_.process, thread_.id, time))
      return;
    if (thread != thread_ || range.end < time) continue;
    std::deque<Range>& stack = open_.at(next_.integer(4));
    while (!stack.empty() && stack.back().end < range.end) stack.pop_back();
    if (stack.size() == deepest) stack.pop_front();
    stack.push_back({range.start,
                     range.end,
                     {.file = std::string{next_.text(5)},
                      .line = static_cast<std::uint32_t>(next_.integer(6)),
                      .function = std::string{next_.text(7)}}});
  }
}

Site EnclosingRanges::site_of(Thread thread, Interval call) {
  if (thread != thread_) open_ = {};
  thread_ = thread;
  // Times are rounded and come from several clocks, so a call may stick out of its range. Its middle will
  // not.
  const std::int64_t middle = call.start + (call.end - call.start) / 2;
  for (std::deque<Range>& stack : open_) {
    while (!stack.empty() && stack.back().end < middle) stack.pop_back();
  }
  open_ranges_until(middle);

  const auto& [frames, annotations, operators, libraries] = open_;
  Site site;
  if (!frames.empty()) {
    site = frames.back().site;
  } else if (!operators.empty()) {
    // The outermost operator is the one that the user called: aten::to, and not its aten::copy_.
    site = operators.front().site;
    if (!annotations.empty()) site.function += " in " + annotations.back().site.function;
  } else if (!annotations.empty()) {
    site = annotations.back().site;
  }
  const std::int64_t users_start = frames.empty() ? -latest_time : frames.back().start;
  const auto callee =
      std::ranges::find_if(libraries, [&](const Range& range) { return range.start >= users_start; });
  if (callee != libraries.end()) {
    site.via = libraries.back().site.function;
    site.callee = callee->site.function;
  }
  return site;
}

std::optional<std::int64_t> EnclosingRanges::start_of_move() const {
  const std::deque<Range>& operators = open_[static_cast<std::size_t>(RangeKind::framework_operator)];
  const auto found = std::ranges::find_if(operators, [](const Range& range) {
    return range.site.function == "aten::to" || range.site.function == "aten::copy_";
  });
  return found == operators.end() ? std::nullopt : std::optional{found->start};
}

}  // namespace copyplan::trace
