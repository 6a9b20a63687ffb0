#include "src/base/map.h"

#include <assert.h>
#include <string.h>

#include "src/base/alloc.h"

static ty_map_entry *probe(const ty_map *map, uint64_t key, ty_map_match match,
                           const void *wanted) {
  assert(map->count < map->capacity && !(map->capacity & (map->capacity - 1)));
  size_t mask = map->capacity - 1;
  for (size_t i = ty_hash_mix(0, key) & mask;; i = (i + 1) & mask) {
    ty_map_entry *entry = &map->entries[i];
    if (!entry->value) return entry;
    if (entry->key == key && (!match || match(entry->value, wanted))) return entry;
  }
}

static bool never(const void *value, const void *wanted) { return false; }

static bool make_room(ty_map *map) {
  if (map->count * 2 < map->capacity) return true;
  ty_map grown = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16};
  grown.entries = ty_alloc_zeroed(grown.capacity, sizeof *grown.entries);
  if (!grown.entries) return false;
  for (size_t i = 0; i < map->capacity; i++)
    if (map->entries[i].value) *probe(&grown, map->entries[i].key, never, NULL) = map->entries[i];
  ty_free(map->entries);
  *map = grown;
  return true;
}

static bool insert(ty_map *map, uint64_t key, void *value, ty_map_match match) {
  if (!(!match && ty_map_get(map, key)) && !make_room(map)) return false;
  ty_map_entry *entry = probe(map, key, match, NULL);
  map->count += !entry->value;
  *entry = (ty_map_entry){key, value};
  return true;
}

void *ty_map_find(const ty_map *map, uint64_t key, ty_map_match match, const void *wanted) {
  return map->capacity ? probe(map, key, match, wanted)->value : NULL;
}

void *ty_map_get(const ty_map *map, uint64_t key) { return ty_map_find(map, key, NULL, NULL); }

bool ty_map_set(ty_map *map, uint64_t key, void *value) { return insert(map, key, value, NULL); }

bool ty_map_add(ty_map *map, uint64_t key, void *value) { return insert(map, key, value, never); }

void ty_map_free(ty_map *map) {
  ty_free(map->entries);
  *map = (ty_map){0};
}

uint64_t ty_hash_bytes(uint64_t hash, const void *data, size_t size) {
  const unsigned char *bytes = data;
  uint64_t word;
  for (; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
    memcpy(&word, bytes, sizeof word);
    hash = ty_hash_mix(hash, word);
  }
  for (word = 1; size; size--) word = word << 8 | *bytes++;
  return ty_hash_mix(hash, word);
}

uint64_t ty_hash_string(uint64_t hash, const char *text) {
  return ty_hash_bytes(hash, text, strlen(text));
}
