#include "src/tensor/buffer.h"

#include <sched.h>
#include <sys/sysinfo.h>

#include "src/base/alloc.h"
#include "src/base/room.h"
#include "src/tensor/host_memory.h"

enum {
  SMALL = 256, // buffers up to this size share one allocation with their header
  STEPS = 8,   // size classes between one power of two and the next
  CLASS_COUNT = 64 * STEPS,
  POOL_FLOOR = 32 << 20, // the pool may hold this much, or twice the bytes that are live
  SMALL_POOL = 4096,     // small buffers kept
  POOL_SHARE_OF_CAP = 8,
  MAX_DERIVED = 4,
};

// Under the address sanitizer nothing is recycled, so that it sees every use after release.
#ifdef __SANITIZE_ADDRESS__
#define RECYCLES false
#else
#define RECYCLES true
#endif

struct ty_heap {
  atomic_bool locked;
  bool closed;
  size_t limit, buffers, small_count;
  size_t most_pooled; // under a cap on address space, which other libraries need too; else 0
  ty_heap_usage usage;
  ty_allocator *allocator; // NULL for the host's memory
  ty_heap *devices[TY_PLACE_COUNT];
  ty_buffer *free[CLASS_COUNT];
};

static void lock(ty_heap *heap) {
  while (atomic_exchange_explicit(&heap->locked, true, memory_order_acquire)) sched_yield();
}

static void unlock(ty_heap *heap) {
  atomic_store_explicit(&heap->locked, false, memory_order_release);
}

// Rounds `bytes` up to the capacity of its class.
static int size_class(size_t *bytes) {
  if (*bytes <= SMALL) {
    int doublings = *bytes <= 32 ? 0 : 59 - __builtin_clzll(*bytes - 1);
    *bytes = (size_t)32 << doublings;
    return doublings;
  }
  int power = 63 - __builtin_clzll(*bytes - 1);
  size_t step = ((size_t)1 << power) / STEPS;
  *bytes = TY_ROUND_UP(*bytes, step);
  return power * STEPS + (int)(*bytes / step) - STEPS - 1;
}

static void destroy(ty_buffer *buffer) {
  ty_allocator *allocator = buffer->heap->allocator;
  if (allocator) allocator->release(allocator, buffer->data);
  else if (buffer->capacity > SMALL) ty_free(buffer->data);
  ty_free(buffer);
}

static ty_buffer *create(ty_allocator *allocator, size_t capacity) {
  bool is_inline = capacity <= SMALL && !allocator;
  size_t header = TY_ROUND_UP(sizeof(ty_buffer), 16);
  ty_buffer *buffer = ty_alloc(header + (is_inline ? capacity : 0));
  if (!buffer) return NULL;
  buffer->data = is_inline   ? (char *)buffer + header
                 : allocator ? allocator->allocate(allocator, capacity)
                             : ty_alloc_aligned(capacity);
  if (buffer->data) return buffer;
  ty_free(buffer);
  return NULL;
}

// Joins two skew heaps, which have the lowest address at the root.
static ty_buffer *merge(ty_buffer *a, ty_buffer *b) {
  ty_buffer *root, **link = &root;
  while (a && b) {
    ty_buffer *lower = (uintptr_t)a->data < (uintptr_t)b->data ? a : b;
    if (lower == b) b = a;
    a = lower->other;
    lower->other = lower->next;
    *link = lower;
    link = &lower->next;
  }
  *link = a ? a : b;
  return root;
}

static ty_buffer *take_pooled(ty_heap *heap, int size) {
  ty_buffer *buffer = heap->free[size];
  if (!buffer) return NULL;
  heap->free[size] = heap->allocator ? merge(buffer->next, buffer->other) : buffer->next;
  heap->usage.pooled -= buffer->capacity;
  heap->small_count -= buffer->capacity <= SMALL;
  return buffer;
}

// Frees pooled buffers, the largest first, until at most `bytes` remain.
static void shrink(ty_heap *heap, size_t bytes) {
  for (int size = CLASS_COUNT - 1; size >= 0 && heap->usage.pooled > bytes; size--)
    while (heap->free[size] && heap->usage.pooled > bytes) destroy(take_pooled(heap, size));
}

// The system would promise more than it has, and kill the process when the pages are touched.
static size_t machine_memory(void) {
  struct sysinfo machine;
  size_t cap = ty_address_cap();
  size_t all =
      sysinfo(&machine) ? SIZE_MAX / 4 : (machine.totalram + machine.totalswap) * machine.mem_unit;
  return TY_MIN(all, cap);
}

ty_heap *ty_heap_new(void) {
  ty_heap *heap = ty_alloc_zeroed(1, sizeof *heap);
  if (!heap) return NULL;
  size_t cap = ty_address_cap();
  heap->limit = machine_memory();
  heap->most_pooled = cap == SIZE_MAX ? 0 : cap / POOL_SHARE_OF_CAP;
  return heap;
}

static size_t room(const ty_heap *heap) {
  return heap->limit - TY_MIN(heap->usage.live, heap->limit);
}

void ty_heap_set_limit(ty_heap *heap, size_t bytes) {
  size_t most = machine_memory();
  lock(heap);
  heap->limit = bytes && bytes < most ? bytes : most;
  shrink(heap, room(heap));
  unlock(heap);
}

size_t ty_heap_limit(const ty_heap *heap) { return heap->limit; }

static void unlock_or_free(ty_heap *heap) {
  if (!heap->closed || heap->buffers) {
    unlock(heap);
    return;
  }
  if (heap->allocator) heap->allocator->close(heap->allocator);
  ty_free(heap);
}

bool ty_heap_add_place(ty_heap *heap, ty_place place, ty_allocator *allocator, size_t limit) {
  ty_heap *own = heap->devices[place] = ty_alloc_zeroed(1, sizeof *own);
  if (own) own->allocator = allocator, own->limit = limit;
  return own;
}

ty_heap *ty_heap_at(ty_heap *heap, ty_place place) { return place ? heap->devices[place] : heap; }

size_t ty_heap_live(ty_heap *heap) {
  size_t live = ty_heap_measure(heap).live;
  for (int place = 0; place < TY_PLACE_COUNT; place++)
    if (heap->devices[place]) live += ty_heap_measure(heap->devices[place]).live;
  return live;
}

void ty_heap_close(ty_heap *heap) {
  if (!heap) return;
  for (int place = 0; place < TY_PLACE_COUNT; place++) ty_heap_close(heap->devices[place]);
  lock(heap);
  heap->closed = true;
  shrink(heap, 0);
  unlock_or_free(heap);
}

ty_heap_usage ty_heap_measure(ty_heap *heap) {
  lock(heap);
  ty_heap_usage usage = heap->usage;
  unlock(heap);
  return usage;
}

bool ty_heap_can_spare(ty_heap *heap, size_t bytes) {
  return ty_heap_measure(heap).live + bytes <= heap->limit / 2;
}

static ty_buffer *obtain(ty_heap *heap, size_t bytes) {
  if (bytes > room(heap)) return NULL;
  int size = size_class(&bytes);
  if (bytes > room(heap)) return NULL;
  ty_buffer *buffer = take_pooled(heap, size);
  if (!buffer) shrink(heap, room(heap) - bytes);
  if (!buffer) buffer = create(heap->allocator, bytes);
  if (!buffer) {
    shrink(heap, 0);
    if (!(buffer = create(heap->allocator, bytes))) return NULL;
  }
  *buffer = (ty_buffer){.references = 1, .data = buffer->data, .capacity = bytes, .heap = heap};
  heap->buffers++;
  heap->usage.live += bytes;
  heap->usage.allocated += bytes;
  heap->usage.peak = TY_MAX(heap->usage.peak, heap->usage.live);
  return buffer;
}

ty_status ty_buffer_new(ty_heap *heap, size_t bytes, ty_buffer **buffer) {
  lock(heap);
  *buffer = obtain(heap, bytes);
  size_t live = heap->usage.live;
  unlock(heap);
  if (*buffer) return atomic_init(&(*buffer)->used, bytes), TY_OK;
  return ty_fail(TY_RESOURCE_EXHAUSTED, "cannot allocate %s%s: %s are in use, of %s",
                 ty_show_bytes((double)bytes).text, heap->allocator ? " on the device" : "",
                 ty_show_bytes((double)live).text, ty_show_bytes((double)heap->limit).text);
}

bool ty_buffer_extend(ty_buffer *buffer, size_t used, size_t wanted) {
  return !buffer->finalize && wanted <= buffer->capacity &&
         atomic_compare_exchange_strong(&buffer->used, &used, wanted);
}

static void recycle(ty_heap *heap, ty_buffer *buffer) {
  size_t capacity = buffer->capacity, bound = TY_MAX(POOL_FLOOR, 2 * heap->usage.live);
  if (heap->most_pooled && !heap->allocator) bound = TY_MIN(bound, heap->most_pooled);
  bool small = capacity <= SMALL;
  heap->buffers--;
  heap->usage.live -= capacity;
  if (!RECYCLES || heap->closed || capacity > bound || (small && heap->small_count >= SMALL_POOL)) {
    destroy(buffer);
    return;
  }
  if (heap->usage.pooled + capacity > bound) shrink(heap, bound - capacity);
  ty_buffer **list = &heap->free[size_class(&capacity)];
  buffer->next = heap->allocator ? NULL : *list;
  buffer->other = NULL;
  *list = heap->allocator ? merge(*list, buffer) : buffer;
  heap->usage.pooled += capacity;
  heap->small_count += small;
}

void ty_buffer_release(ty_buffer *buffer) {
  if (!buffer) return;
  // The last holder needs no atomic write: nobody else can reach the buffer.
  if (atomic_load_explicit(&buffer->references, memory_order_acquire) != 1 &&
      atomic_fetch_sub_explicit(&buffer->references, 1, memory_order_acq_rel) != 1)
    return;
  if (buffer->finalize) buffer->finalize(buffer);
  ty_buffer_will_change(buffer);
  ty_heap *heap = buffer->heap;
  lock(heap);
  recycle(heap, buffer);
  unlock_or_free(heap);
}

ty_buffer *ty_buffer_derived(ty_buffer *buffer, uint64_t key) {
  ty_buffer *form = atomic_load(&buffer->derived);
  while (form && form->derived_key != key) form = form->next;
  return form;
}

bool ty_buffer_has_room_for_derived(ty_buffer *buffer) {
  int count = 0;
  for (ty_buffer *form = atomic_load(&buffer->derived); form; form = form->next) count++;
  return count < MAX_DERIVED;
}

void ty_buffer_attach(ty_buffer *buffer, uint64_t key, ty_buffer *form) {
  form->derived_key = key;
  form->next = atomic_load(&buffer->derived);
  while (!atomic_compare_exchange_weak(&buffer->derived, &form->next, form)) {
  }
}

void ty_buffer_will_change(ty_buffer *buffer) {
  if (!atomic_load_explicit(&buffer->derived, memory_order_relaxed)) return;
  for (ty_buffer *form = atomic_exchange(&buffer->derived, NULL), *next; form; form = next) {
    next = form->next;
    ty_buffer_release(form);
  }
}
