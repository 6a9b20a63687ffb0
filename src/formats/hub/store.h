// Putting files into the hub's cache, which other processes share. lua/tycho/hub/cache.lua has its
// layout. Each function makes the folders that its path needs.
#pragma once

#include "src/base/status.h"

// A file that is being downloaded, and the lock that keeps others from doing the same.
typedef struct ty_partial {
  int file, lock; // -1 for none
  int64_t size;
  bool is_private;
  ty_text path;
} ty_partial;

#define TY_NO_PARTIAL ((ty_partial){.file = -1, .lock = -1})

// TY_LOCK_NONE is for a file system without locks, or a lock that is not this user's to take.
typedef enum ty_lock { TY_LOCK_HELD, TY_LOCK_BUSY, TY_LOCK_NONE } ty_lock;

// It does not wait.
ty_status ty_partial_lock(ty_partial *partial, const char *path, ty_lock *outcome);
// With the lock it goes on with what is at `path`. Without, it begins a private file beside that.
ty_status ty_partial_open(ty_partial *partial, const char *path);
ty_status ty_partial_append(ty_partial *partial, const void *data, size_t size);
ty_status ty_partial_clear(ty_partial *partial);
// Gives the file its real name.
ty_status ty_partial_keep(ty_partial *partial, const char *path);
// A file that was not kept stays for the next attempt, unless it is private or empty.
void ty_partial_close(ty_partial *partial);

ty_status ty_make_folders_of(const char *path);
// Makes `path` a link with the text `target`, which leads to `blob`. On a file system without links
// the blob moves there.
ty_status ty_link_blob(const char *blob, const char *target, const char *path);
