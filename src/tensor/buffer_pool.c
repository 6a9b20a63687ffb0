#include "src/tensor/buffer_pool.h"

#include <assert.h>

#include "src/base/alloc.h"
#include "src/tensor/buffer.h"

enum {
  LEAST_BOUND = 32 << 20,
  STALE_AFTER = 16, // times the bound, in bytes asked for; this pays for mapping a buffer again
};

size_t ty_buffer_capacity(size_t bytes) {
  if (bytes <= 32) return 32;
  size_t below = (size_t)1 << (63 - __builtin_clzll(bytes - 1));
  size_t step = bytes <= TY_SMALL_BUFFER ? below : below / TY_CLASSES_PER_DOUBLING;
  return (bytes + step - 1) & ~(step - 1);
}

// The exponent of the capacity, and the three bits after its first.
static ty_size_class *class_of(ty_buffer_pool *pool, size_t capacity) {
  assert(capacity == ty_buffer_capacity(capacity));
  int exponent = 63 - __builtin_clzll(capacity);
  size_t fraction = (capacity >> (exponent - 3)) % TY_CLASSES_PER_DOUBLING;
  return &pool->classes[(size_t)exponent * TY_CLASSES_PER_DOUBLING + fraction];
}

static void set_link(ty_buffer **link, ty_buffer *buffer) {
  *link = buffer;
  if (buffer) buffer->pooled.parent_link = link;
}

// Joins two skew heaps, each with its lowest address at the root, into `link`.
static void merge(ty_buffer **link, ty_buffer *a, ty_buffer *b) {
  while (a && b) {
    ty_buffer *lower = (uintptr_t)a->data < (uintptr_t)b->data ? a : b;
    if (lower == b) b = a;
    a = lower->pooled.right;
    set_link(&lower->pooled.right, lower->pooled.left);
    set_link(link, lower);
    link = &lower->pooled.left;
  }
  set_link(link, a ? a : b);
}

static ty_buffer *remove_buffer(ty_buffer_pool *pool, ty_buffer *buffer) {
  const ty_pool_links *links = &buffer->pooled;
  assert(*links->parent_link == buffer && pool->bytes >= buffer->capacity);
  merge(links->parent_link, links->left, links->right);
  if (links->older) links->older->pooled.newer = links->newer;
  else pool->oldest = links->newer;
  if (links->newer) links->newer->pooled.older = links->older;
  else pool->newest = links->older;
  pool->bytes -= buffer->capacity;
  pool->count--;
  return buffer;
}

void ty_buffer_pool_put(ty_buffer_pool *pool, ty_buffer *buffer) {
  buffer->pooled = (ty_pool_links){.older = pool->newest, .freed_at = pool->now};
  if (pool->newest) pool->newest->pooled.newer = buffer;
  else pool->oldest = buffer;
  pool->newest = buffer;
  pool->bytes += buffer->capacity;
  pool->count++;

  ty_buffer **root = &class_of(pool, buffer->capacity)->root;
  if (pool->prefers_low_addresses) {
    merge(root, *root, buffer);
  } else { // the tree has no right branches, and so is a stack
    set_link(&buffer->pooled.left, *root);
    set_link(root, buffer);
  }
}

static bool is_long_ago(const ty_buffer_pool *pool, uint64_t time, size_t bound) {
  return (pool->now - time) / STALE_AFTER > bound;
}

ty_buffer *ty_buffer_pool_take(ty_buffer_pool *pool, size_t capacity) {
  ty_size_class *size = class_of(pool, capacity);
  if (!size->root && size->dropped) {
    if (is_long_ago(pool, size->dropped_at, LEAST_BOUND + pool->shortfall + capacity)) {
      size->dropped = 0;
    } else {
      size->dropped--;
      pool->shortfall += capacity;
    }
  }
  pool->now += TY_MAX(capacity, TY_SMALL_BUFFER);
  return size->root ? remove_buffer(pool, size->root) : NULL;
}

ty_buffer *ty_buffer_pool_take_oldest(ty_buffer_pool *pool) {
  return pool->oldest ? remove_buffer(pool, pool->oldest) : NULL;
}

// What is freed once goes back to the system, beyond twice the bytes in use. What a loop needs in
// each iteration stays, as long as the heap holds at most twice its peak.
ty_buffer *ty_buffer_pool_take_surplus(ty_buffer_pool *pool, size_t live, size_t peak) {
  ty_buffer *oldest = pool->oldest;
  if (!oldest) return NULL;
  assert(live <= peak);
  pool->shortfall = TY_MIN(pool->shortfall, 2 * peak);
  size_t usual = TY_MAX(LEAST_BOUND, 2 * live);
  size_t extended = TY_MIN(usual + pool->shortfall, 2 * peak - live);
  size_t bound = TY_MAX(usual, extended);
  if (is_long_ago(pool, oldest->pooled.freed_at, bound)) {
    pool->shortfall -= TY_MIN(pool->shortfall, oldest->capacity);
    return remove_buffer(pool, oldest);
  }
  if (pool->bytes + pool->count * sizeof(ty_buffer) <= bound) return NULL;
  ty_size_class *size = class_of(pool, oldest->capacity);
  size->dropped++;
  size->dropped_at = pool->now;
  return remove_buffer(pool, oldest);
}
