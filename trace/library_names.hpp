#pragma once

#include <algorithm>
#include <array>
#include <string_view>

// Names a Python library's function for Site::via and Site::callee. The recorder uses it too, so it needs no
// C++ runtime. A `file` starts at its package, as "torch/serialization.py" does.
namespace copyplan::trace {

// Empty if the path does not lead through a folder of installed packages.
constexpr std::string_view within_packages(std::string_view path) {
  constexpr std::string_view folder = "-packages/";
  const std::size_t found = path.rfind(folder);
  path.remove_prefix(found == std::string_view::npos ? path.size() : found + folder.size());
  return path;
}

// These only pass a call on, so their callers say more about it.
constexpr bool only_forwards(std::string_view file) {
  constexpr auto files = std::to_array<std::string_view>(
      {"torch/_tensor.py", "torch/_utils.py", "torch/storage.py", "torch/cuda/", "torch/utils/_", "numpy/",
       "jax/_src/profiler.py", "jax/_src/traceback_util.py", "typing_extensions.py"});
  return std::ranges::any_of(files, [&](std::string_view start) { return file.rfind(start, 0) == 0; });
}

using DottedName = std::array<char, 128>;  // It ends at the first zero.

// "torch.serialization.save".
constexpr DottedName dotted_name(std::string_view file, std::string_view function) {
  for (const std::string_view end : {".py", "/__init__"}) {
    if (file.size() >= end.size() && file.rfind(end) == file.size() - end.size())
      file.remove_suffix(end.size());
  }
  DottedName name{};
  std::size_t size = 0;
  for (const std::string_view part : {file, std::string_view{"."}, function}) {
    for (const char letter : part) {
      if (size + 1 < name.size()) name[size++] = letter == '/' ? '.' : letter;
    }
  }
  return name;
}

}  // namespace copyplan::trace
