// Buffers that are kept only because computing them again takes time: packed and dequantized
// weights, and copies on a device. Each heap bounds them and may take one back at any time, so a
// user holds its own reference while it reads one. Any thread may call these functions.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ty_buffer;
struct ty_heap;

// The cached buffers that derive from one thing. It must not move, and be cleared before it goes.
typedef struct ty_derived {
  _Atomic(struct ty_cache_entry *) first; // the most recently used
} ty_derived;

// The part of a heap that lists its cached buffers.
typedef struct ty_cache {
  struct ty_cache_entry *oldest, *newest; // by their last use
  atomic_size_t bytes;
  size_t refused; // bytes that were refused since the last eviction
} ty_cache;

// A new reference to the buffer under `key`, or NULL.
struct ty_buffer *ty_cache_find(ty_derived *derived, uint64_t key);
// Whether a buffer of `bytes` may now be added. Older buffers may be evicted for it.
bool ty_cache_make_room(struct ty_heap *heap, ty_derived *derived, size_t bytes);
// After ty_cache_make_room. The cache takes a reference of its own.
void ty_cache_add(ty_derived *derived, uint64_t key, struct ty_buffer *buffer);
// Both of those, for a buffer that had to be made in any case. False if it is refused.
bool ty_cache_offer(ty_derived *derived, uint64_t key, struct ty_buffer *buffer);
void ty_cache_clear(ty_derived *derived);

// Drops the least recently used buffer. False if the cache is empty.
bool ty_cache_drop_oldest(ty_cache *cache);
