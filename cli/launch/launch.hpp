#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/arguments.hpp"

// Starting the user's program, as `env` does.
namespace copyplan::cli {

// The program inherits this process's own environment, so the next four functions change that in place.
void set_variable(const char* name, const std::string& value);

// Takes back what the wheel's launcher changed in order to start this command.
void restore_callers_environment();

// Turns --socket, --db or --profile into its variable.
void pass_source_on(const Arguments& arguments);

// Adds this installation's library of that name to LD_PRELOAD, or says why not. The program runs either way.
void preload_into(const std::string& program, const char* library);

using Command = std::vector<std::string>;

// Replaces this process. If that fails, it says why and returns 126, or 127 if there is no such program.
int become(const Command& command);

struct Ending {
  int status = 0;  // As from waitpid.
  bool started = false;
};

// Runs the program as a child, which alone keeps the inherited files and is sent our signals. They stay
// blocked afterwards, so that a second Ctrl-C does not cut a report short. If it stops, so does this process.
// `prepare` runs in the child, just before the program. `outputs` are paths that we write later, which may
// name an inherited file, as the shell's >(…) does.
Ending supervise(
    const Command& command, const std::function<void()>& prepare = [] {},
    const std::vector<std::string>& outputs = {});

// Forgets the signals that have come since the program ended, and lets new ones end this process.
void allow_interrupts();

// Dies of the signal that killed the program, or returns its exit code.
int end_likewise(Ending ending);

}  // namespace copyplan::cli
