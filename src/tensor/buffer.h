// Counted blocks of memory, and the heap that recycles them.
#pragma once

#include <stdatomic.h>

#include "src/base/status.h"
#include "src/tensor/place.h"

// Keeps freed buffers, up to a bound, and hands out the most recent first: it is still in the
// cache, and its pages are mapped. A device's hands out the lowest address first, so that a step
// meets the same addresses again. The heap lives until its owner and all its buffers are gone.
typedef struct ty_heap ty_heap;

typedef struct ty_heap_usage {
  size_t live, peak, pooled; // bytes
  size_t allocated;          // bytes ever handed out
} ty_heap_usage;

typedef struct ty_buffer {
  atomic_int references;
  void *data;
  size_t capacity;
  atomic_size_t used; // bytes from the start that some value may see
  ty_heap *heap;
  // Releases what the data refers to, for a buffer that holds other values.
  void (*finalize)(struct ty_buffer *buffer);
  // Other forms of the data, such as packed weights, linked through `next`.
  _Atomic(struct ty_buffer *) derived;
  struct ty_buffer *next;
  union {
    uint64_t derived_key;
    struct ty_buffer *other; // in a device's pool, the second child beside `next`
  };
} ty_buffer;

ty_heap *ty_heap_new(void);
void ty_heap_close(ty_heap *heap);
ty_heap_usage ty_heap_measure(ty_heap *heap);
// Whether half of the limit would be free with `bytes` more in use. Nothing takes back a derived
// form, so one that only saves time is kept only then.
bool ty_heap_can_spare(ty_heap *heap, size_t bytes);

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

// Claims the spare bytes from `used` up to `wanted`, if nobody else has. The caller may then write
// them, whoever else holds the buffer.
bool ty_buffer_extend(ty_buffer *buffer, size_t used, size_t wanted);

static inline ty_buffer *ty_buffer_retain(ty_buffer *buffer) {
  if (buffer) atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
  return buffer;
}

// The derived form under `key`, or NULL. It lasts until the buffer is written or released.
ty_buffer *ty_buffer_derived(ty_buffer *buffer, uint64_t key);
bool ty_buffer_has_room_for_derived(ty_buffer *buffer);
// Takes the caller's reference to `form`.
void ty_buffer_attach(ty_buffer *buffer, uint64_t key, ty_buffer *form);
// Every write to a buffer that was already filled must be announced. Only its one holder may do so,
// since another could be using a form.
void ty_buffer_will_change(ty_buffer *buffer);
