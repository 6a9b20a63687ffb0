// Types at a command through a pseudo-terminal, and prints all that the terminal was sent.
//
//   typist COMMAND [AWAITED KEYS]...
//
// It waits for each AWAITED text, after the one before it, and then sends KEYS. It exits with the
// status of the shell command, or with 99 if a text or the command's end does not come.
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FAILED = 99, PATIENCE_MS = 30000 };

static char screen[1 << 20];
static size_t shown;

static _Noreturn void start(const char *terminal, const char *command) {
  setsid();
  int own = open(terminal, O_RDWR);
  ioctl(own, TIOCSCTTY, 0);
  ioctl(own, TIOCSWINSZ, &(struct winsize){.ws_row = 24, .ws_col = 80});
  for (int stream = 0; stream < 3; stream++) dup2(own, stream);
  signal(SIGINT, SIG_DFL); // the specs may be a job in the background, which ignores it
  execl("/bin/sh", "sh", "-c", command, NULL);
  _exit(FAILED);
}

// Gives 1 after reading, 0 once the command has closed the terminal, and -1 if nothing comes.
static int read_more(int terminal) {
  if (shown == sizeof screen || poll(&(struct pollfd){terminal, POLLIN, 0}, 1, PATIENCE_MS) < 1)
    return -1;
  ssize_t count = read(terminal, screen + shown, sizeof screen - shown);
  if (count > 0) shown += count;
  return count > 0;
}

static bool converse(int terminal, char **steps, int count) {
  size_t seen = 0;
  for (int i = 0; i + 1 < count; i += 2) {
    const char *found;
    while (!(found = memmem(screen + seen, shown - seen, steps[i], strlen(steps[i]))))
      if (read_more(terminal) < 1) return printf("typist: never saw '%s' in:\n", steps[i]), false;
    seen = found - screen + strlen(steps[i]);
    if (write(terminal, steps[i + 1], strlen(steps[i + 1])) < 0) return false;
  }
  int outcome = 1;
  while (outcome == 1) outcome = read_more(terminal);
  return outcome == 0;
}

int main(int argc, char **argv) {
  int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC), status = 0;
  if (argc < 2 || terminal < 0 || grantpt(terminal) || unlockpt(terminal)) return FAILED;
  const char *name = ptsname(terminal);
  pid_t child = name ? fork() : -1;
  if (child < 0) return FAILED;
  if (!child) start(name, argv[1]);
  bool ended = converse(terminal, argv + 2, argc - 2);
  if (!ended) kill(-child, SIGKILL);
  waitpid(child, &status, 0);
  fwrite(screen, 1, shown, stdout);
  return !ended ? FAILED : WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
