#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.hpp"
#include "planner/model/device.hpp"

// All that is written for people passes through `printable` here, so callers may hand over foreign text as it
// is. A newline in it is escaped too: print one line at a time.
namespace copyplan::cli {

// To stdout.
void print_line(std::string_view text = {});
void print_json(const Json& value);
void print_verbatim(std::string_view text);  // For formats with escapes of their own.

// An empty line, and then the text.
void print_heading(std::string_view text);

// Breaks the text at spaces to fit line_width(). Later lines are indented as far as `lead` is wide.
std::string wrapped(std::string_view lead, std::string_view text);
void print_wrapped(std::string_view lead, std::string_view text);

// To stderr, after "copyplan: ".
void print_notice(std::string_view text);

// Throws failed if anything written to stdout was lost, as on a full disk.
void finish_output();

// The terminal's width, up to a comfortable one, which is also what pipes and files get.
std::size_t line_width();

// From now on that is stderr's terminal, for a verb whose stdout is its program's.
void wrap_for_standard_error();

// In terminal cells, of text that is printable already.
std::size_t width_of(std::string_view text);

// "cuda:0 (NVIDIA H100)", or "opencl:0 (its name, a CPU)".
std::string title_of(const Device& device);

// "1 piece", "4,096 pieces".
std::string counted(std::uint64_t count, std::string_view noun);

std::string joined(const std::vector<std::string>& parts, std::string_view separator);

// Foreign text as one field that stays text, in a spreadsheet and on a terminal.
std::string csv_text(std::string_view text);

class Table {
 public:
  // A heading that starts with ">" aligns its column to the right. Where all are empty, none is printed. A
  // column without any content is left out.
  explicit Table(const std::vector<std::string_view>& headings);

  void add(std::vector<std::string> cells);
  bool empty() const { return rows_.size() == 1; }
  void print(std::string_view indent = {}) const;

 private:
  std::vector<bool> right_aligned_;
  std::vector<std::vector<std::string>> rows_;  // The headings first.
};

// What `print` would have written to stdout from this thread, as wide as it would be for a file.
std::string captured_output(const std::function<void()>& print);

// Progress on stderr: one redrawn bar on a terminal, and elsewhere a plain line for each tenth of the way.
class ProgressDisplay {
 public:
  ProgressDisplay();
  ~ProgressDisplay() { clear(); }
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;

  // The task is such as "Probing cuda:0".
  void show(std::string_view task, double fraction, std::string_view activity);

  // Removes the bar, so that other output starts on a clean line.
  void clear();

 private:
  bool on_terminal_;
  bool bar_drawn_ = false;
  std::string task_;
  int tenth_ = -1;
};

}  // namespace copyplan::cli
