// Prints the man page or bash's completion. Both are made from the tables that the command's parser reads, so
// neither can fall behind it.
#include <cstdio>

#include <fmt/format.h>

#include "cli/verb.hpp"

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

std::string man_page() {
  std::string text = fmt::format(".TH COPYPLAN 1 \"\" \"copyplan {}\"\n", COPYPLAN_CLI_VERSION);
  text += page_opening;
  text += option_entries(global_options()) + ".SH VERBS\n";
  for (const Verb& verb : verbs()) text += verb_section(verb);
  text += ".SH EXIT STATUS\n";
  for (std::size_t code = 0; code < exit_meanings.size(); ++code)
    text += fmt::format(".TP\n{}\n{}\n", code, roff(exit_meanings[code]));
  text += page_closing;
  return text;
}

std::string spaced(std::span<const std::string_view> words) { return fmt::to_string(fmt::join(words, " ")); }

// What stands for the option's value: its choices, or one of the marks that completion.bash knows.
std::string offer_for(const Option& option) {
  if (option.is_command) return "@command";
  const std::string_view value = option.is_operand() ? option.name : option.value;
  if (value == "FILE" || value == "PATH" || value == "EXPORT") return "@file";
  if (value == "D") return "@device";
  return spaced(option.choices);
}

// The arms of a `case` over "VERB OPTION". In the place of an option, "operand" and "options" ask for those.
std::string case_arms(std::string_view verb, std::span<const Option> options) {
  std::string arms;
  std::vector<std::string_view> names;
  const auto add = [&](std::string_view key, std::string_view offer) {
    arms += fmt::format("    '{} {}') offer='{}' ;;\n", verb, key, offer);
  };
  for (const Option& option : options) {
    if (option.is_operand()) {
      add("operand", offer_for(option));
      continue;
    }
    names.push_back(option.name);
    if (option.is_flag()) continue;
    add(option.name, offer_for(option));
    if (!option.short_name.empty()) add(option.short_name, offer_for(option));
  }
  add("options", spaced(names));
  return arms;
}

std::string bash_completion() {
  std::string arms = case_arms("", global_options());
  std::vector<std::string_view> names;
  for (const Verb& verb : verbs()) {
    names.push_back(verb.name);
    arms += case_arms(verb.name, verb.options);
  }
  return fmt::format(
      "_copyplan_table() {{\n  case $1 in\n    ' operand') offer='{}' ;;\n{}    *) return 1 ;;\n  esac\n}}\n",
      spaced(names), arms);
}

}  // namespace
}  // namespace copyplan::cli

int main(int argc, char** argv) {
  const std::string_view kind = argc == 2 ? argv[1] : "";
  if (kind != "man" && kind != "bash") {
    std::fputs("Usage: copyplan_manual man|bash\n", stderr);
    return 2;
  }
  const std::string text = kind == "man" ? copyplan::cli::man_page() : copyplan::cli::bash_completion();
  return std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0 ? 1 : 0;
}
