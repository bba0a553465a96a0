#pragma once

#include <sys/types.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/verb.hpp"

// Starting the user's program, as `env` does.
namespace copyplan::cli {

// Why the loader will not put our library into a program.
struct Obstacle {
  std::string reason;  // "/usr/bin/busybox is linked statically".
  // Its loader would complain of our library, or refuse to start it. Other programs ignore LD_PRELOAD.
  bool rejects_preload = false;
  // Only a check of AddressSanitizer's is in the way, which an option turns off.
  bool is_asan_check = false;
};

// Looks the program up as execvp does, and follows "#!". Nothing, too, if the file does not tell.
std::optional<Obstacle> obstacle_in(const std::string& program);

// False for a stripped file, and for one that is not ELF.
bool has_symbol_table(const std::string& path);

// The program inherits this process's own environment, so the next three functions change that in place.
void set_variable(const char* name, const std::string& value);

// Turns --socket, --db or --profile into its variable.
void pass_source_on(const Arguments& arguments);

// Adds this installation's library of that name to LD_PRELOAD, or says why not. The program runs either way.
void preload_into(const std::string& program, const char* library);

using Command = std::vector<std::string>;

// Replaces this process. If that fails, it says why and returns 126, or 127 if there is no such program.
int exec_program(const Command& command);

struct ProgramExit {
  int status = 0;  // As from waitpid.
  bool started = false;
};

// Runs the program as a child, which alone keeps the inherited files and is sent our signals. They stay
// blocked afterwards, so that a second Ctrl-C does not cut a report short. If it stops, so does this process.
// `prepare` runs in the child, just before the program. `outputs` are paths that we write later, which may
// name an inherited file, as the shell's >(…) does.
ProgramExit supervise(
    const Command& command, const std::function<void()>& prepare = [] {},
    const std::vector<std::string>& outputs = {});

// Forgets the signals that have come since the program ended, and lets new ones end this process.
void allow_interrupts();

// Dies of the signal that killed the program, or returns its exit code.
int propagate_exit(ProgramExit ending);

// A file of zeroes, for a job's processes to count their copies in. Only this user can open it, and it is
// removed even if this process is killed.
class SharedFile {
 public:
  SharedFile(const char* name, std::size_t size);  // Throws failed.
  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;
  ~SharedFile();

  const std::string& path() const { return path_; }
  void* data() const { return mapping_; }

 private:
  bool create_in(const char* folder, const std::string& name);
  void start_remover();

  std::size_t size_;
  std::string path_;
  void* mapping_ = nullptr;
  pid_t remover_ = -1;
  int lifeline_ = -1;  // The remover acts when this pipe closes.
};

// The SharedFile of the `run` or `trace` that this process is inside, if the variable names one.
std::shared_ptr<void> enclosing_file(const char* variable, std::size_t size);

}  // namespace copyplan::cli
