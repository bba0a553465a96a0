#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace copyplan::cli {

enum class OutputFormat { recording, html, svg };

// The file that an option names for a result. It replaces an existing file only if that is empty, or has the
// result's format or a name that says so, since any other is likely a slip such as `-o train.py`.
class OutputFile {
 public:
  // "-" is standard output.
  OutputFile(std::string_view option, const std::string& path, OutputFormat format);

  const std::string& path() const { return path_; }
  bool is_standard_output() const;
  bool is_same_as(const OutputFile& other) const;

  // Call it before the work that would be lost. It throws bad_input if the file cannot be written, may not be
  // replaced, or is one of `in_use`, and changes nothing.
  void check(const std::vector<std::string>& in_use) const;

  // Checks again, since a traced program may have made the file meanwhile.
  void write(std::string_view text) const;

 private:
  std::string option_;
  std::string path_;
  OutputFormat format_;
};

}  // namespace copyplan::cli
