#include <fmt/core.h>

#include "cli/verb.hpp"
#include "manual.hpp"

namespace copyplan::cli {
namespace {

constexpr std::string_view page_opening = R"(.nr HY 0
.nh
.ad l
.SH NAME
copyplan \- measured advice on moving data between host and GPU
.SH SYNOPSIS
.B copyplan
[\fB\-\-socket\fR \fIPATH\fR | \fB\-\-db\fR \fIFILE\fR | \fB\-\-profile\fR \fIFILE\fR]
\fIVERB\fR [\fIOPTIONS\fR] [\fB\-\-json\fR]
.SH DESCRIPTION
Measures how this host moves bytes to and from its GPUs, and tells you the best way to move yours.
Answers come from
.BR copypland (8)
if it runs, else from a database of your own.
Results go to standard output; progress and errors go to standard error.
.SH GLOBAL OPTIONS
These go before or after the verb.
)";

constexpr std::string_view page_closing = R"(.PP
Once its options are accepted,
.B copyplan run
ends as its program does, or with 126 if that cannot be run and 127 if it is not found.
.SH FILES
.TP
.I /run/copyplan/copyplan.sock
The socket of the system's daemon.
.TP
.I $XDG_STATE_HOME/copyplan/copyplan.db
Your own database, by default under
.IR \(ti/.local/state .
.SH SEE ALSO
.BR copypland (8),
.BR copyplan.yaml (5),
.I /usr/share/doc/copyplan
)";

// Hyphens and quotes stay ASCII, so that a command can be pasted.
std::string roff(std::string_view text) {
  std::string escaped = "\\&";
  for (const char letter : text) {
    escaped += letter == '\\'   ? "\\e"
               : letter == '-'  ? "\\-"
               : letter == '\'' ? "\\(aq"
                                : std::string{letter};
  }
  return escaped;
}

std::string option_entries(std::span<const Option> options) {
  std::string text;
  for (const Option& option : options) {
    text += ".TP\n";
    if (!option.short_name.empty()) text += fmt::format("\\fB{}\\fR, ", roff(option.short_name));
    text += fmt::format("\\f{}{}\\fR", option.is_operand() ? 'I' : 'B', roff(option.name));
    if (!option.value.empty()) text += fmt::format(" \\fI{}\\fR", roff(option.value));
    text += fmt::format("\n{}\n", roff(option.help));
  }
  return text;
}

std::string verb_section(const Verb& verb) {
  std::string text = fmt::format(".SS {}\n{}\n", roff(synopsis_of(verb)), roff(verb.description));
  text += option_entries(verb.options);
  for (const Example& example : verb.examples) {
    text += fmt::format(".PP\n.EX\n# {}\n{}\n.EE\n", roff(example.purpose), roff(example.command));
  }
  return text;
}

}  // namespace

std::string man_page() {
  std::string text = fmt::format(".TH COPYPLAN 1 \"\" \"copyplan {}\"\n", COPYPLAN_CLI_VERSION);
  text += page_opening;
  text += option_entries(global_options()) + ".SH VERBS\n";
  for (const Verb& verb : verbs()) text += verb_section(verb);
  text += ".SH EXIT STATUS\n";
  for (const ExitCode& exit : exit_codes())
    text += fmt::format(".TP\n{}\n{}\n", exit.code, roff(exit.meaning));
  text += page_closing;
  return text;
}

}  // namespace copyplan::cli
