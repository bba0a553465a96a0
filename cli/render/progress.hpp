#pragma once

#include <string>
#include <string_view>

namespace copyplan::cli {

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
