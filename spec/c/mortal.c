// To be preloaded. MORTAL_DIES kills the process when a save is about to rename its temporary file,
// and MORTAL_NAMED makes the file system one that has no files without a name.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

// Under another name in C, since a header may have made `open` an inline function or an alias.
EXPORT int mortal_open(const char *path, int flags, ...) __asm__("open");
EXPORT int mortal_open64(const char *path, int flags, ...) __asm__("open64")
    __attribute__((alias("open")));
EXPORT int mortal_rename(const char *from, const char *to) __asm__("rename");

int mortal_open(const char *path, int flags, ...) {
  bool is_unnamed = (flags & O_TMPFILE) == O_TMPFILE;
  if (is_unnamed && getenv("MORTAL_NAMED")) return errno = EOPNOTSUPP, -1;
  return (int)syscall(SYS_openat, AT_FDCWD, path, flags, 0666);
}

int mortal_rename(const char *from, const char *to) {
  if (getenv("MORTAL_DIES")) raise(SIGKILL);
  return (int)syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}
