// The one hash map, from 64-bit keys to pointers that are not NULL. A zeroed map is ready.
// To key by content, use a hash as the key and let `ty_map_find` tell collisions apart.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct ty_map_entry {
  uint64_t key;
  void *value; // NULL in a free entry
} ty_map_entry;

typedef struct ty_map {
  ty_map_entry *entries;
  size_t count, capacity;
} ty_map;

typedef bool (*ty_map_match)(const void *value, const void *wanted);

void *ty_map_get(const ty_map *map, uint64_t key);
// The value under `key` that `match` accepts.
void *ty_map_find(const ty_map *map, uint64_t key, ty_map_match match, const void *wanted);
// `set` replaces the value under the key and `add` keeps both. False when memory runs out, which
// replacing never does.
bool ty_map_set(ty_map *map, uint64_t key, void *value);
bool ty_map_add(ty_map *map, uint64_t key, void *value);
void ty_map_free(ty_map *map);

static inline uint64_t ty_key(const void *pointer) { return (uintptr_t)pointer; }

static inline uint64_t ty_hash_mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
  return hash ^ (hash >> 29);
}

uint64_t ty_hash_bytes(uint64_t hash, const void *data, size_t size);
uint64_t ty_hash_string(uint64_t hash, const char *text);
