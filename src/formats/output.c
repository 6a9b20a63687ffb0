#include "src/formats/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/base/map.h"
#include "src/base/pool.h"
#include "src/formats/file.h"

#define DESCRIPTORS "/proc/self/fd"
#define ACCESS_LIST "system.posix_acl_access"

enum { MOST_LINKS = 40, PIECE = 8 << 20 };

// Also a link to a file that does not exist yet. The system is asked first, since it may forbid
// following one.
static ty_status follow_links(const char *path, ty_text *target) {
  struct stat info;
  if (stat(path, &info) != 0 && errno != ENOENT) return ty_system_error(errno);
  ty_text_add(target, path);
  for (int links = 0; !target->failed; links++) {
    char next[PATH_MAX];
    ssize_t length = readlink(target->data, next, sizeof next);
    if (length <= 0) return TY_OK;
    if (links == MOST_LINKS) return ty_system_error(ELOOP);
    const char *slash = strrchr(target->data, '/');
    target->length = slash && *next != '/' ? slash + 1 - target->data : 0;
    ty_text_append(target, next, length);
  }
  return ty_out_of_memory();
}

static ty_status find_target(const char *path, ty_output *out) {
  TY_TRY(follow_links(path, &out->target));
  const char *slash = strrchr(out->target.data, '/');
  if (slash) ty_text_append(&out->folder, out->target.data, slash + 1 - out->target.data);
  else ty_text_add(&out->folder, "./");
  return out->folder.failed ? ty_out_of_memory() : TY_OK;
}

static bool has_name(int descriptor, const char *name) {
  struct stat own, named;
  return fstat(descriptor, &own) == 0 && lstat(name, &named) == 0 && own.st_dev == named.st_dev &&
         own.st_ino == named.st_ino;
}

// A writer holds a lock on its temporary file, so one that can be locked is that of a dead process.
static bool remove_if_abandoned(const char *name) {
  int file = open(name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return false;
  bool is_removed = flock(file, LOCK_EX | LOCK_NB) == 0 && has_name(file, name) && !unlink(name);
  close(file);
  return is_removed;
}

// Creates the temporary file under this name, or gives the name to the one that is open. Gives an
// `errno`, or 0.
static int claim(ty_output *out, const char *name) {
  if (out->descriptor >= 0) {
    char unnamed[48];
    snprintf(unnamed, sizeof unnamed, DESCRIPTORS "/%d", out->descriptor);
    flock(out->descriptor, LOCK_EX | LOCK_NB);
    return linkat(AT_FDCWD, unnamed, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0 ? 0 : errno;
  }
  int file = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) return errno;
  // Until it was locked, another writer could take it for abandoned.
  bool is_lost = flock(file, LOCK_EX | LOCK_NB) == 0 ? !has_name(file, name) : errno == EWOULDBLOCK;
  if (is_lost) close(file);
  else out->descriptor = file;
  return is_lost ? EEXIST : 0;
}

// The names are the same for each save of one file, so the next save finds what a kill has left.
// They differ between machines, whose locks a shared file system may keep apart.
static ty_status name_scratch(ty_output *out) {
  char host[256] = "";
  gethostname(host, sizeof host - 1);
  const char *slash = strrchr(out->target.data, '/');
  uint64_t digest = ty_hash_string(ty_hash_string(0, host), slash ? slash + 1 : out->target.data);
  for (int n = 1;; n++) {
    ty_text_printf(&out->scratch, "%s.tycho-%016" PRIx64 "-%d.tmp", out->folder.data, digest, n);
    int error = out->scratch.failed ? ENOMEM : claim(out, out->scratch.data);
    if (error == EEXIST && remove_if_abandoned(out->scratch.data))
      error = claim(out, out->scratch.data);
    if (!error) return TY_OK;
    ty_text_free(&out->scratch);
    if (error != EEXIST) return ty_system_error(error);
  }
}

// Extended attributes, among which is the access list. Some only root may set.
static ty_status copy_attributes(const char *from, int to) {
  fremovexattr(to, ACCESS_LIST); // which the folder may have given it
  if (listxattr(from, NULL, 0) <= 0) return TY_OK;
  char *names = ty_alloc(XATTR_LIST_MAX + XATTR_SIZE_MAX);
  if (!names) return ty_out_of_memory();
  char *value = names + XATTR_LIST_MAX;
  ssize_t length = listxattr(from, names, XATTR_LIST_MAX);
  for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1) {
    ssize_t size = getxattr(from, names + at, value, XATTR_SIZE_MAX);
    if (size >= 0) fsetxattr(to, names + at, value, size, 0);
  }
  ty_free(names);
  return TY_OK;
}

// The new file gets the owner and the permissions of the old one. If it cannot have the old group,
// its own group gets no more rights than everybody has.
static ty_status inherit_access(const ty_output *out, const struct stat *old) {
  bool has_group = fchown(out->descriptor, old->st_uid, old->st_gid) == 0 ||
                   fchown(out->descriptor, (uid_t)-1, old->st_gid) == 0;
  mode_t mode = old->st_mode & 0777;
  TY_TRY(copy_attributes(out->target.data, out->descriptor));
  fchmod(out->descriptor, has_group ? mode : mode & (0707 | mode << 3));
  return TY_OK;
}

ty_status ty_output_open(const char *path, int threads, ty_output *out) {
  struct rlimit limit;
  struct stat old;
  *out = (ty_output){.descriptor = -1, .threads = threads};
  out->limit = getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
  TY_TRY(find_target(path, out));
  bool exists = out->has_old_pages = stat(path, &old) == 0;
  if (exists && !S_ISREG(old.st_mode))
    return TY_INVALID("it is a %s", S_ISDIR(old.st_mode) ? "folder" : "device or a pipe");
  if (strcmp(path, out->target.data) != 0 && ty_is_in_hub_cache(path))
    return ty_hint(
        TY_INVALID("it is a link into the hub's cache, whose files must stay as they are"),
        "save it in another folder");
  if (exists && access(out->target.data, W_OK) != 0) return ty_system_error(errno);
  if (access(out->folder.data, F_OK) != 0 && errno == ENOENT)
    return ty_fail(TY_NOT_FOUND, "there is no folder %s", out->folder.data);
  // A file without a name leaves nothing behind if the process is killed. Not all systems have
  // them.
  if (access(DESCRIPTORS, F_OK) == 0)
    out->descriptor = open(out->folder.data, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (out->descriptor < 0) TY_TRY(name_scratch(out));
  return exists ? inherit_access(out, &old) : TY_OK;
}

typedef struct writing {
  ty_output *out;
  const char *data;
  size_t size;
} writing;

// The disk takes each full piece while the next is copied, and not all of them at the commit.
static void write_pieces(const writing *w) {
  ty_output *out = w->out;
  for (size_t done = 0; done < w->size && !out->error;) {
    size_t most = TY_MIN(w->size - done, PIECE - (out->size + done) % PIECE);
    ssize_t count = write(out->descriptor, w->data + done, most);
    if (count > 0) done += count;
    else if (count == 0 || errno != EINTR) out->error = count ? errno : ENOSPC;
    off_t end = (off_t)(out->size + done);
    if (count > 0 && end % PIECE == 0)
      (void)sync_file_range(out->descriptor, end - PIECE, PIECE, SYNC_FILE_RANGE_WRITE);
  }
}

// The rename would free the old file's pages, which takes half as long as writing the new ones.
static void drop_old_pages(const char *path) {
  int old = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
  if (old < 0) return;
  (void)posix_fadvise(old, 0, 0, POSIX_FADV_DONTNEED);
  close(old);
}

static void write_and_drop(void *arg, int64_t begin, int64_t end, int worker) {
  const writing *w = arg;
  if (begin == 0) write_pieces(w);
  if (end == 2) drop_old_pages(w->out->target.data);
}

void ty_output_write(ty_output *out, const void *data, size_t size) {
  // Past its limit, the process would get a signal that ends it.
  if (!out->error && out->size + size > out->limit) out->error = EFBIG;
  if (size >= PIECE && !out->error)
    (void)fallocate(out->descriptor, FALLOC_FL_KEEP_SIZE, (off_t)out->size, (off_t)size);
  bool drops = out->has_old_pages && out->size + size >= PIECE;
  out->has_old_pages &= !drops;
  ty_parallel(out->threads, 1 + drops, 1, write_and_drop, &(writing){out, data, size});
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
  if (status && out->scratch.data) unlink(out->scratch.data); // while the lock keeps the name ours
  if (out->descriptor >= 0) close(out->descriptor);
  ty_text_free(&out->target);
  ty_text_free(&out->folder);
  ty_text_free(&out->scratch);
  return status;
}
