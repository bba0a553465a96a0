// The wheel's `copyplan` command. Python ignores SIGPIPE and SIGXFSZ before any of our code runs, and a
// program under `run` must inherit them as its caller left them. So this notes them, and starts the entry
// point that pip has put beside it.
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char* name_if_ignored(int number, const char* name) {
  struct sigaction action;
  return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN ? name : "";
}

int main(int count, char** arguments) {
  (void)count;
  char ignored[32];
  snprintf(ignored, sizeof ignored, "%s %s", name_if_ignored(SIGPIPE, "SIGPIPE"),
           name_if_ignored(SIGXFSZ, "SIGXFSZ"));
  setenv("COPYPLAN_CALLERS_IGNORED", ignored, 1);

  char own[PATH_MAX];
  char entry_point[PATH_MAX + 16] = "/proc/self/exe";
  if (realpath(entry_point, own)) {
    snprintf(entry_point, sizeof entry_point, "%.*s/_copyplan", (int)(strrchr(own, '/') - own), own);
    execv(entry_point, arguments);
  }
  perror(entry_point);
  return 127;
}
