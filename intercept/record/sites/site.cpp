#include "intercept/record/sites/site.hpp"

#include <unistd.h>

#include "intercept/record/job.hpp"
#include "intercept/record/sites/native_stack.hpp"
#include "intercept/record/sites/python_stack.hpp"

namespace copyplan::intercept::record {
namespace {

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
  if (const RowIndex line = runs_python() ? main_threads_line(bytes) : 0) return line;
  return counted(own.row != 0 ? own.row : native_site());
}

}  // namespace copyplan::intercept::record
