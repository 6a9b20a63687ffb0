#include "src/formats/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/formats/file.h"

#define DESCRIPTORS "/proc/self/fd"

static ty_status find_target(const char *path, ty_output *out) {
  char *resolved = realpath(path, NULL);
  ty_text_add(&out->target, resolved ? resolved : path);
  free(resolved);
  if (out->target.failed) return ty_out_of_memory();
  const char *slash = strrchr(out->target.data, '/');
  if (slash) ty_text_append(&out->folder, out->target.data, slash + 1 - out->target.data);
  else ty_text_add(&out->folder, "./");
  return out->folder.failed ? ty_out_of_memory() : TY_OK;
}

// Creates the temporary file under a name that is free, or gives that name to the one that is open.
static ty_status name_scratch(ty_output *out) {
  static atomic_uint serial;
  char unnamed[48];
  snprintf(unnamed, sizeof unnamed, DESCRIPTORS "/%d", out->descriptor);
  for (int error = EEXIST;;) {
    ty_text_free(&out->scratch);
    if (error != EEXIST) return ty_system_error(error);
    ty_text_printf(&out->scratch, "%s.tycho-%d-%u.tmp", out->folder.data, (int)getpid(), serial++);
    const char *name = out->scratch.data;
    if (out->scratch.failed) errno = ENOMEM;
    else if (out->descriptor >= 0) {
      if (linkat(AT_FDCWD, unnamed, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0) return TY_OK;
    } else if ((out->descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) >= 0)
      return TY_OK;
    error = errno;
  }
}

ty_status ty_output_open(const char *path, ty_output *out) {
  struct rlimit limit;
  struct stat old;
  *out = (ty_output){.descriptor = -1};
  out->limit = getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
  TY_TRY(find_target(path, out));
  bool exists = stat(out->target.data, &old) == 0;
  if (exists && !S_ISREG(old.st_mode))
    return TY_INVALID("it is a %s", S_ISDIR(old.st_mode) ? "folder" : "device or a pipe");
  if (exists && access(out->target.data, W_OK) != 0) return ty_system_error(errno);
  if (access(out->folder.data, F_OK) != 0 && errno == ENOENT)
    return ty_fail(TY_NOT_FOUND, "there is no folder %s", out->folder.data);
  // A file without a name leaves nothing behind if the process is killed. Not all systems have
  // them.
  if (access(DESCRIPTORS, F_OK) == 0)
    out->descriptor = open(out->folder.data, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (out->descriptor < 0) TY_TRY(name_scratch(out));
  if (exists) fchmod(out->descriptor, old.st_mode & 0777);
  return TY_OK;
}

void ty_output_write(ty_output *out, const void *data, size_t size) {
  // Past its limit, the process would get a signal that ends it.
  if (!out->error && out->size + size > out->limit) out->error = EFBIG;
  for (size_t done = 0; done < size && !out->error;) {
    ssize_t count = write(out->descriptor, (const char *)data + done, size - done);
    if (count > 0) done += count;
    else if (count == 0 || errno != EINTR) out->error = count ? errno : ENOSPC;
  }
  out->size += size;
}

// The data must be on the disk before the name is, or a power cut could leave an empty file.
static ty_status commit(ty_output *out) {
  if (out->error) return ty_system_error(out->error);
  if (fsync(out->descriptor) != 0 && errno != EINVAL) return ty_system_error(errno);
  if (!out->scratch.data) TY_TRY(name_scratch(out));
  if (rename(out->scratch.data, out->target.data) != 0) return ty_system_error(errno);
  int folder = open(out->folder.data, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder >= 0) {
    fsync(folder);
    close(folder);
  }
  return TY_OK;
}

ty_status ty_output_finish(ty_output *out, ty_status status) {
  if (!status) status = commit(out);
  if (out->descriptor >= 0) close(out->descriptor);
  if (status && out->scratch.data) unlink(out->scratch.data);
  ty_text_free(&out->target);
  ty_text_free(&out->folder);
  ty_text_free(&out->scratch);
  return status;
}
