#include "src/runtime/code_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "src/base/map.h"

enum { DAY = 24 * 60 * 60, MOST_ENTRIES = 4096, LARGEST_LIBRARY = 64 << 20, PIECE = 16384 };

#define DRAFT "draft-"

static bool is_private(const struct stat *status) {
  return status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

// It may be a symbolic link, but only one of the user's own.
static bool make_private_folder(const char *path) {
  struct stat status;
  mkdir(path, S_IRWXU);
  return lstat(path, &status) == 0 && status.st_uid == geteuid() && stat(path, &status) == 0 &&
         S_ISDIR(status.st_mode) && is_private(&status);
}

// Whether nobody else can rename the user's entries. Many systems give each user a group, and let
// that write.
static bool keeps_entries(const char *path) {
  struct stat status;
  if (stat(path, &status) != 0 || (status.st_uid != geteuid() && status.st_uid != 0)) return false;
  mode_t strangers = status.st_gid == getegid() ? S_IWOTH : S_IWOTH | S_IWGRP;
  return !(status.st_mode & strangers) || status.st_mode & S_ISVTX;
}

// Another user must not be able to write the folder, or to replace it.
void ty_code_cache_open(ty_code_cache *cache) {
  const char *base = getenv("XDG_CACHE_HOME"), *rest = "";
  if (!base || *base != '/') {
    base = getenv("HOME");
    rest = "/.cache";
  }
  char *folder = cache->folder;
  int length = base && *base == '/' ? snprintf(folder, TY_CACHE_FOLDER, "%s%s", base, rest) : 0;
  bool is_safe = length > 0 && length < TY_CACHE_FOLDER - 32;
  if (is_safe) {
    mkdir(folder, S_IRWXU);
    is_safe = keeps_entries(folder);
  }
  for (int i = 0; i < 2 && is_safe; i++) {
    length += snprintf(folder + length, TY_CACHE_FOLDER - length, i ? "/kernels" : "/tycho");
    is_safe = make_private_folder(folder);
  }
  if (!is_safe) *folder = '\0';
}

static bool checksum(int file, off_t size, uint64_t *sum) {
  char piece[PIECE];
  *sum = (uint64_t)size;
  for (off_t at = 0; at < size; at += PIECE) {
    ssize_t wanted = size - at < PIECE ? size - at : PIECE;
    if (pread(file, piece, wanted, at) != wanted) return false;
    *sum = ty_hash_bytes(*sum, piece, wanted);
  }
  return true;
}

bool ty_code_cache_find(const ty_code_cache *cache, const char *name, char path[TY_CACHE_PATH]) {
  snprintf(path, TY_CACHE_PATH, "%s/%s.so", cache->folder, name);
  int file = *cache->folder ? open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK) : -1;
  if (file < 0) return false;
  struct stat status;
  uint64_t sum, stated;
  off_t size = fstat(file, &status) == 0 && S_ISREG(status.st_mode) && is_private(&status)
                   ? status.st_size - (off_t)sizeof stated
                   : 0;
  bool is_whole = size > 0 && size < LARGEST_LIBRARY && checksum(file, size, &sum) &&
                  pread(file, &stated, sizeof stated, size) == sizeof stated && sum == stated;
  if (is_whole) futimens(file, NULL); // for pruning
  close(file);
  return is_whole;
}

static bool make_draft_in(const char *parent, const char *prefix, ty_draft *draft) {
  if (!parent || *parent != '/' || strlen(parent) >= TY_CACHE_FOLDER) return false;
  snprintf(draft->folder, sizeof draft->folder, "%s/%sXXXXXX", parent, prefix);
  if (!mkdtemp(draft->folder)) return false;
  snprintf(draft->library, sizeof draft->library, "%s/kernels.so", draft->folder);
  return true;
}

bool ty_draft_open(const ty_code_cache *cache, ty_draft *draft) {
  return make_draft_in(cache->folder, DRAFT, draft) ||
         make_draft_in(getenv("TMPDIR"), "tycho-", draft) || make_draft_in("/tmp", "tycho-", draft);
}

bool ty_draft_seal(const ty_draft *draft) {
  int file = open(draft->library, O_RDWR | O_CLOEXEC);
  if (file < 0) return false;
  off_t size = lseek(file, 0, SEEK_END);
  uint64_t sum;
  bool is_sealed = size > 0 && fchmod(file, S_IRWXU) == 0 && checksum(file, size, &sum) &&
                   pwrite(file, &sum, sizeof sum, size) == sizeof sum;
  return close(file) == 0 && is_sealed;
}

// The rename replaces a damaged library, and leaves alone any process that has loaded the old one.
void ty_code_cache_keep(const ty_code_cache *cache, const ty_draft *draft, const char *name) {
  char spare[TY_CACHE_PATH], path[TY_CACHE_PATH];
  snprintf(spare, sizeof spare, "%s/%s", draft->folder, name);
  snprintf(path, sizeof path, "%s/%s.so", cache->folder, name);
  if (*cache->folder && link(draft->library, spare) == 0) rename(spare, path);
}

static void remove_folder(int parent, const char *name) {
  int handle = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
  if (handle < 0) return;
  DIR *folder = fdopendir(handle);
  for (const struct dirent *entry; folder && (entry = readdir(folder));)
    unlinkat(handle, entry->d_name, 0);
  if (folder) closedir(folder);
  else close(handle);
  unlinkat(parent, name, AT_REMOVEDIR);
}

void ty_draft_close(const ty_draft *draft) { remove_folder(AT_FDCWD, draft->folder); }

bool ty_code_cache_read(const ty_code_cache *cache, const char *name, ty_text *binary) {
  char path[TY_CACHE_PATH], piece[PIECE];
  int file =
      ty_code_cache_find(cache, name, path) ? open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW) : -1;
  if (file < 0) return false;
  ssize_t count;
  while ((count = read(file, piece, PIECE)) > 0) ty_text_append(binary, piece, count);
  close(file);
  if (count < 0 || binary->failed || binary->length <= sizeof(uint64_t)) return false;
  binary->length -= sizeof(uint64_t); // drops the checksum
  binary->data[binary->length] = '\0';
  return true;
}

void ty_code_cache_write(const ty_code_cache *cache, const char *const *names, int count,
                         const ty_text *binary) {
  ty_draft draft;
  if (!*cache->folder || !ty_draft_open(cache, &draft)) return;
  int file = open(draft.library, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRWXU);
  bool is_whole = file >= 0 && write(file, binary->data, binary->length) == (ssize_t)binary->length;
  if (file >= 0) is_whole &= close(file) == 0;
  is_whole = is_whole && ty_draft_seal(&draft);
  for (int i = 0; i < count && is_whole; i++) ty_code_cache_keep(cache, &draft, names[i]);
  ty_draft_close(&draft);
}

// Gives the number of entries that are left.
static int remove_older(DIR *folder, time_t age) {
  int left = 0;
  time_t now = time(NULL);
  rewinddir(folder);
  for (const struct dirent *entry; (entry = readdir(folder));) {
    struct stat status;
    if (fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
    bool is_draft = strncmp(entry->d_name, DRAFT, strlen(DRAFT)) == 0;
    if (is_draft && now - status.st_mtime > DAY) remove_folder(dirfd(folder), entry->d_name);
    else if (S_ISREG(status.st_mode) && now - status.st_mtime > age)
      unlinkat(dirfd(folder), entry->d_name, 0);
    else left++;
  }
  return left;
}

void ty_code_cache_prune(const ty_code_cache *cache) {
  DIR *folder = *cache->folder ? opendir(cache->folder) : NULL;
  if (!folder) return;
  for (time_t age = 90L * DAY; age && remove_older(folder, age) > MOST_ENTRIES;) age /= 4;
  closedir(folder);
}
