// Freed buffers that wait to be used again. The heap that owns a pool locks it.
//
// A pool hands out the buffer that was freed last, which is mapped and may still be in the
// processor's cache. A device's pool hands out the lowest address instead, so that each training
// step meets the same addresses. Both give up the buffer that has waited longest.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ty_buffer;

enum {
  TY_SMALL_BUFFER = 256, // up to here, size classes are powers of two
  TY_CLASSES_PER_DOUBLING = 8,
  TY_SIZE_CLASSES = 64 * TY_CLASSES_PER_DOUBLING,
};

// The part of a buffer that belongs to the pool.
typedef struct ty_pool_links {
  struct ty_buffer *older, *newer; // among all in the pool
  struct ty_buffer *left, *right;  // in the tree of its size class, whose root is handed out next
  struct ty_buffer **parent_link;  // the pointer to it in that tree
  uint64_t freed_at;
} ty_pool_links;

typedef struct ty_size_class {
  struct ty_buffer *root;
  size_t dropped;      // buffers evicted for lack of space, and not requested since
  uint64_t dropped_at; // when the last of them was
} ty_size_class;

typedef struct ty_buffer_pool {
  bool prefers_low_addresses;
  size_t bytes, count;
  size_t shortfall; // bytes that were evicted and soon needed again; they raise the bound
  uint64_t now;     // time is measured in bytes asked for
  struct ty_buffer *oldest, *newest;
  ty_size_class classes[TY_SIZE_CLASSES];
} ty_buffer_pool;

// The capacity of a buffer for `bytes`, which is at most an eighth more unless it is small.
size_t ty_buffer_capacity(size_t bytes);

// NULL if the pool has none of that capacity.
struct ty_buffer *ty_buffer_pool_take(ty_buffer_pool *pool, size_t capacity);
void ty_buffer_pool_put(ty_buffer_pool *pool, struct ty_buffer *buffer);

// Each of these removes a buffer for the caller to destroy, or gives NULL.
struct ty_buffer *ty_buffer_pool_take_oldest(ty_buffer_pool *pool);
// A buffer that is stale, or beyond the bound that suits a heap with these bytes in use.
struct ty_buffer *ty_buffer_pool_take_surplus(ty_buffer_pool *pool, size_t live, size_t peak);
