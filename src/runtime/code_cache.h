// The cache of generated code: a folder of shared libraries that only its owner can write.
//
// A library gets its name by a link once it is whole, so processes need no lock. It ends with a
// checksum, so a damaged one is passed over instead of loaded.
#pragma once

#include "src/base/text.h"

enum { TY_CACHE_NAME = 40, TY_CACHE_FOLDER = 1024, TY_CACHE_PATH = TY_CACHE_FOLDER + 128 };

typedef struct ty_code_cache {
  char folder[TY_CACHE_FOLDER]; // empty if there is none that is safe to use
} ty_code_cache;

void ty_code_cache_open(ty_code_cache *cache);
// Gives the path of a whole library of this name.
bool ty_code_cache_find(const ty_code_cache *cache, const char *name, char path[TY_CACHE_PATH]);
// Removes what has long been unused, once there is much of it, and what crashes left behind.
void ty_code_cache_prune(const ty_code_cache *cache);

// A private folder to build a library in: inside the cache, or failing that a temporary one.
typedef struct ty_draft {
  char folder[TY_CACHE_FOLDER + 32], library[TY_CACHE_PATH];
} ty_draft;

bool ty_draft_open(const ty_code_cache *cache, ty_draft *draft);
// Adds the checksum.
bool ty_draft_seal(const ty_draft *draft);
void ty_code_cache_keep(const ty_code_cache *cache, const ty_draft *draft, const char *name);
void ty_draft_close(const ty_draft *draft);

// The same for code that a driver loads from memory. One binary may go by many names.
bool ty_code_cache_read(const ty_code_cache *cache, const char *name, ty_text *binary);
void ty_code_cache_write(const ty_code_cache *cache, const char *const *names, int count,
                         const ty_text *binary);
