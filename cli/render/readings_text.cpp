#include "cli/render/readings_text.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "cli/render/output.hpp"

namespace copyplan::cli {

void print_overlaps(const Profile& profile, std::optional<Direction> direction) {
  Table table{
      {"Copy", ">Size", "Beside", "Profiling", ">Copy alone", ">Other alone", ">Together", ">Hidden"}};
  bool any = false;
  for (const Overlap& overlap : profile.readings.overlaps) {
    if (direction && direction != Direction::roundtrip && direction != overlap.direction) continue;
    any = true;
    const char* profiling = overlap.profiling ? "on" : "off";
    table.add({fmt::format("{} {}", name_of(overlap.strategy), name_of(overlap.direction)),
               format_size(overlap.bytes), overlap.partner == Partner::kernel ? "a kernel" : "a copy back",
               traits(profile.device.api).has_profiling_queues ? profiling : "",
               format_time(overlap.copy_alone), format_time(overlap.partner_alone),
               format_time(overlap.together), fmt::format("{:.0f}%", overlap.hidden_share() * 100)});
  }
  if (!any) return;
  print_line();
  print_line(fmt::format("Overlap, as measured on two {}s", traits(profile.device.api).stream_word));
  table.print("  ");
}

void print_buffer_lives(const Profile& profile) {
  if (profile.buffer_lives.empty()) return;
  Table table{{"Buffer", ">Size", ">Create", ">First launch", ">Later ones", ">Release", ">One copy"}};
  for (const BufferLife& life : profile.buffer_lives) {
    table.add({life.flags, format_size(life.bytes), format_time(life.create), format_time(life.first_launch),
               format_time(life.later_launch), format_time(life.release), format_time(life.one_copy)});
  }
  print_line();
  print_line("Transfers nobody asked for: the time beyond the kernel's own, with one pinned copy for scale");
  table.print("  ");
}

void print_unavailable(const Profile& profile) {
  if (profile.unavailable.empty()) return;
  std::size_t width = 0;
  for (const Unavailable& entry : profile.unavailable)
    width = std::max(width, name_of(entry.strategy).size());
  print_line();
  print_line(fmt::format("Unavailable on {}", label_of(profile.device)));
  for (const Unavailable& entry : profile.unavailable) {
    print_wrapped(fmt::format("  {:<{}}  ", name_of(entry.strategy), width),
                  (entry.failed ? "failed: " : "") + entry.reason);
  }
}

}  // namespace copyplan::cli
