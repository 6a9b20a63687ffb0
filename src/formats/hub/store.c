#include "src/formats/hub/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/alloc.h"

enum { OPEN_FLAGS = O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW };

static ty_status cannot(const char *verb, const char *path) {
  bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
  return ty_hint(ty_fail(full ? TY_RESOURCE_EXHAUSTED : TY_EXTERNAL, "cannot %s %s: %s", verb, path,
                         strerror(errno)),
                 "set HF_HUB_CACHE to keep the cache elsewhere");
}

ty_status ty_make_folders_of(const char *path) {
  char *folder = ty_strdup(path);
  if (!folder) return ty_out_of_memory();
  ty_status status = TY_OK;
  for (char *slash = folder; !status && (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = '\0';
    if (mkdir(folder, 0777) != 0 && errno != EEXIST) status = cannot("make", folder);
  }
  ty_free(folder);
  return status;
}

// Its last owner may have removed the file between our opening and our locking it.
static bool still_named(int file, const char *path) {
  struct stat opened, named;
  return fstat(file, &opened) == 0 && stat(path, &named) == 0 && opened.st_ino == named.st_ino;
}

ty_status ty_partial_lock(ty_partial *partial, const char *path, ty_lock *outcome) {
  TY_TRY(ty_make_folders_of(path));
  *outcome = TY_LOCK_NONE;
  int lock = open(path, OPEN_FLAGS, 0666);
  if (lock < 0) return TY_OK;
  if (flock(lock, LOCK_EX | LOCK_NB) == 0)
    *outcome = still_named(lock, path) ? TY_LOCK_HELD : TY_LOCK_BUSY;
  else if (errno == EWOULDBLOCK) *outcome = TY_LOCK_BUSY;
  if (*outcome == TY_LOCK_HELD) partial->lock = lock;
  else close(lock);
  return TY_OK;
}

static ty_status open_private(ty_partial *partial, const char *path) {
  partial->is_private = true;
  for (int number = 1; partial->file < 0; number++) {
    partial->path.length = 0;
    ty_text_printf(&partial->path, "%s.%d.incomplete", path, number);
    if (partial->path.failed) return ty_out_of_memory();
    partial->file = open(partial->path.data, OPEN_FLAGS | O_EXCL, 0666);
    if (partial->file < 0 && errno != EEXIST) return cannot("write", partial->path.data);
  }
  return TY_OK;
}

ty_status ty_partial_open(ty_partial *partial, const char *path) {
  TY_TRY(ty_make_folders_of(path));
  if (partial->lock >= 0) partial->file = open(path, OPEN_FLAGS, 0666);
  if (partial->file < 0) return open_private(partial, path);
  ty_text_add(&partial->path, path);
  if (partial->path.failed) return ty_out_of_memory();
  partial->size = lseek(partial->file, 0, SEEK_END);
  return partial->size < 0 ? cannot("write", path) : TY_OK;
}

// By offset: where a lock is granted to all who ask, two writers then only repeat each other.
ty_status ty_partial_append(ty_partial *partial, const void *data, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t written = pwrite(partial->file, (const char *)data + done, size - done, partial->size);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return cannot("write", partial->path.data);
    done += (size_t)written;
    partial->size += written;
  }
  return TY_OK;
}

ty_status ty_partial_clear(ty_partial *partial) {
  if (partial->size && ftruncate(partial->file, 0) != 0) return cannot("write", partial->path.data);
  partial->size = 0;
  return TY_OK;
}

ty_status ty_partial_keep(ty_partial *partial, const char *path) {
  if (fsync(partial->file) != 0 || rename(partial->path.data, path) != 0)
    return cannot("write", path);
  close(partial->file);
  partial->file = -1;
  return TY_OK;
}

void ty_partial_close(ty_partial *partial) {
  if (partial->file >= 0) {
    if (partial->path.length && (partial->is_private || !partial->size)) unlink(partial->path.data);
    close(partial->file);
  }
  if (partial->lock >= 0) close(partial->lock);
  ty_text_free(&partial->path);
  *partial = TY_NO_PARTIAL;
}

ty_status ty_link_blob(const char *blob, const char *target, const char *path) {
  TY_TRY(ty_make_folders_of(path));
  if (access(path, F_OK) != 0) unlink(path); // a link whose blob is gone
  if (symlink(target, path) == 0 || errno == EEXIST) return TY_OK;
  bool has_no_links = errno == EPERM || errno == EOPNOTSUPP || errno == ENOSYS;
  return has_no_links && rename(blob, path) == 0 ? TY_OK : cannot("write", path);
}
