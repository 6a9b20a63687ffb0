// Reference-counted blocks of memory, and the heap that recycles them.
#pragma once

#include <assert.h>
#include <stdatomic.h>

#include "src/base/status.h"
#include "src/tensor/buffer_pool.h"
#include "src/tensor/cache.h"
#include "src/tensor/place.h"

// The memory of one place: its limit, its pool of freed buffers and its cache. A heap lives until
// its owner and all its buffers are gone.
typedef struct ty_heap ty_heap;

typedef struct ty_heap_usage {
  size_t live, peak, pooled; // bytes
  size_t cached;             // the part of `live` that the cache could give back
  size_t allocated;          // bytes ever handed out
} ty_heap_usage;

// What has been overwritten in a buffer; see src/build/overwrite.h.
typedef struct ty_history {
  int lenient;           // references whose holders allow writes
  int outdated;          // those of them that hold an earlier revision
  uint64_t revision;     // counts the writes that were made while there were such holders
  struct ty_patch *undo; // the latest first; kept while some holder is outdated
} ty_history;

// What decides whether a buffer's pages may leave the process; see src/runtime/paging.h.
enum {
  TY_IS_LOADED = 1,  // it holds what was read from a file, or a conversion of that
  TY_IS_IN_FILE = 2, // its pages can be read again from a file
  TY_IS_READ_IN_PLACE = 4,
};

typedef struct ty_buffer {
  atomic_int references;
  atomic_uint notes;
  void *data;
  size_t capacity;
  // The data lies in this many runs, which begin `pitch` bytes apart; see src/build/append.h.
  size_t runs, pitch;
  atomic_size_t used; // bytes from the start of each run that some value may see
  ty_history history;
  ty_heap *heap;
  // Releases what the data refers to, for a buffer that holds other values.
  void (*finalize)(struct ty_buffer *buffer);
  ty_derived derived; // other forms of the data, such as packed weights
  ty_pool_links pooled;
} ty_buffer;

ty_heap *ty_heap_new(void);
void ty_heap_close(ty_heap *heap);
ty_heap_usage ty_heap_measure(ty_heap *heap);

// Bounds the bytes that are live and pooled together. 0 leaves only the machine's own bound.
void ty_heap_set_limit(ty_heap *heap, size_t bytes);
size_t ty_heap_limit(const ty_heap *heap);

ty_cache *ty_heap_cache(ty_heap *heap);
// The most that the cache may hold, beside what else is in use now.
size_t ty_heap_cache_bound(ty_heap *heap);
// A further bound, for this heap and for each of its devices.
void ty_heap_set_cache_limit(ty_heap *heap, size_t bytes);
size_t ty_heap_cache_limit(const ty_heap *heap);

// The source of the memory of a device.
typedef struct ty_allocator {
  void *(*allocate)(struct ty_allocator *allocator, size_t bytes);
  void (*release)(struct ty_allocator *allocator, void *memory);
  void (*close)(struct ty_allocator *allocator); // once its heap and all the buffers are gone
} ty_allocator;

// Gives the host's heap one for a device, which is closed with it. False when memory runs out.
bool ty_heap_add_place(ty_heap *heap, ty_place place, ty_allocator *allocator, size_t limit);
// NULL if there is none.
ty_heap *ty_heap_at(ty_heap *heap, ty_place place);
// The bytes in use, in all places.
size_t ty_heap_live(ty_heap *heap);

// Uninitialised. Large ones are aligned to TY_ALIGNMENT, and all to 16.
ty_status ty_buffer_new(ty_heap *heap, size_t bytes, ty_buffer **buffer);
void ty_buffer_release(ty_buffer *buffer);

static inline ty_buffer *ty_buffer_retain(ty_buffer *buffer) {
  assert(!buffer || buffer->references > 0);
  if (buffer) atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
  return buffer;
}

static inline void ty_buffer_note(ty_buffer *buffer, unsigned note) {
  if (!(atomic_load_explicit(&buffer->notes, memory_order_relaxed) & note)) buffer->notes |= note;
}

// Must be called for every write to a buffer that already had data.
static inline void ty_buffer_will_change(ty_buffer *buffer) {
  atomic_store_explicit(&buffer->notes, 0, memory_order_relaxed);
  if (buffer->derived.first) ty_cache_clear(&buffer->derived);
}
