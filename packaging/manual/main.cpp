#include <cstdio>
#include <string_view>

#include "manual.hpp"

int main(int argc, char** argv) {
  const std::string_view kind = argc == 2 ? argv[1] : "";
  if (kind != "man" && kind != "bash") {
    std::fputs("Usage: copyplan_manual man|bash\n", stderr);
    return 2;
  }
  const std::string text = kind == "man" ? copyplan::cli::man_page() : copyplan::cli::bash_completion();
  return std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0 ? 1 : 0;
}
