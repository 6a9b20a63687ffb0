#include "src/tensor/buffer.h"

#include <sched.h>
#include <sys/sysinfo.h>

#include "src/base/alloc.h"
#include "src/base/room.h"

enum { POOL_SHARE_OF_CAP = 8 };

// Under the address sanitizer nothing is recycled, so that it sees every use after release.
#ifdef __SANITIZE_ADDRESS__
#define RECYCLES false
#else
#define RECYCLES true
#endif

struct ty_heap {
  atomic_bool locked;
  bool closed;
  size_t limit, cache_limit;
  size_t pool_limit; // for a cap on address space, which other libraries need too
  size_t buffers;    // that are in use
  size_t live, peak, allocated;
  ty_allocator *allocator; // NULL for the host's memory
  ty_heap *devices[TY_PLACE_COUNT];
  ty_cache cache;
  ty_buffer_pool pool;
};

static void lock(ty_heap *heap) {
  while (atomic_exchange_explicit(&heap->locked, true, memory_order_acquire)) sched_yield();
}

static void unlock(ty_heap *heap) {
  atomic_store_explicit(&heap->locked, false, memory_order_release);
}

// A small buffer of the host's shares one allocation with its header.
static bool is_inline(const ty_allocator *allocator, size_t capacity) {
  return !allocator && capacity <= TY_SMALL_BUFFER;
}

static void destroy(ty_buffer *buffer) {
  ty_allocator *allocator = buffer->heap->allocator;
  if (allocator) allocator->release(allocator, buffer->data);
  else if (!is_inline(allocator, buffer->capacity)) ty_free(buffer->data);
  ty_free(buffer);
}

static ty_buffer *create(ty_allocator *allocator, size_t capacity) {
  size_t header = TY_ROUND_UP(sizeof(ty_buffer), 16);
  ty_buffer *buffer = ty_alloc(header + (is_inline(allocator, capacity) ? capacity : 0));
  if (!buffer) return NULL;
  if (allocator) buffer->data = allocator->allocate(allocator, capacity);
  else if (is_inline(allocator, capacity)) buffer->data = (char *)buffer + header;
  else buffer->data = ty_alloc_aligned(capacity);
  if (buffer->data) return buffer;
  ty_free(buffer);
  return NULL;
}

static void shrink_pool(ty_heap *heap, size_t bytes) {
  while (heap->pool.bytes > bytes) destroy(ty_buffer_pool_take_oldest(&heap->pool));
}

static void trim_pool(ty_heap *heap) {
  shrink_pool(heap, heap->pool_limit);
  ty_buffer *surplus;
  while ((surplus = ty_buffer_pool_take_surplus(&heap->pool, heap->live, heap->peak)))
    destroy(surplus);
}

// The system would overcommit, and kill the process when the pages are touched.
static size_t machine_memory(void) {
  struct sysinfo machine;
  size_t cap = ty_address_cap();
  size_t all =
      sysinfo(&machine) ? SIZE_MAX / 4 : (machine.totalram + machine.totalswap) * machine.mem_unit;
  return TY_MIN(all, cap);
}

static ty_heap *new_heap(ty_allocator *allocator, size_t limit) {
  ty_heap *heap = ty_alloc_zeroed(1, sizeof *heap);
  if (!heap) return NULL;
  heap->allocator = allocator;
  heap->limit = limit;
  heap->cache_limit = PTRDIFF_MAX;
  heap->pool_limit = allocator ? SIZE_MAX : ty_address_cap() / POOL_SHARE_OF_CAP;
  heap->pool.prefers_low_addresses = allocator != NULL;
  return heap;
}

ty_heap *ty_heap_new(void) { return new_heap(NULL, machine_memory()); }

static size_t room(const ty_heap *heap) { return heap->limit - TY_MIN(heap->live, heap->limit); }

ty_cache *ty_heap_cache(ty_heap *heap) { return &heap->cache; }

// The cache evicts when more than this is in use. A device reports when it is full, but the host
// shares its memory with other processes.
static size_t crowded(const ty_heap *heap) {
  return heap->allocator ? heap->limit : heap->limit / 4 * 3;
}

size_t ty_heap_cache_bound(ty_heap *heap) {
  ty_heap_usage usage = ty_heap_measure(heap);
  size_t needed = usage.live - TY_MIN(usage.cached, usage.live);
  size_t spare = crowded(heap) - TY_MIN(needed, crowded(heap));
  if (!heap->allocator) spare = TY_MIN(spare, heap->limit / 4);
  return TY_MIN(spare, heap->cache_limit);
}

static void trim_cache(ty_heap *heap) {
  while (heap->cache.bytes > ty_heap_cache_bound(heap)) ty_cache_drop_oldest(&heap->cache);
}

void ty_heap_set_cache_limit(ty_heap *heap, size_t bytes) {
  heap->cache_limit = bytes;
  trim_cache(heap);
  for (int place = 0; place < TY_PLACE_COUNT; place++)
    if (heap->devices[place]) ty_heap_set_cache_limit(heap->devices[place], bytes);
}

size_t ty_heap_cache_limit(const ty_heap *heap) { return heap->cache_limit; }

void ty_heap_set_limit(ty_heap *heap, size_t bytes) {
  size_t most = machine_memory();
  lock(heap);
  heap->limit = bytes && bytes < most ? bytes : most;
  unlock(heap);
  trim_cache(heap);
  lock(heap);
  shrink_pool(heap, room(heap));
  unlock(heap);
}

size_t ty_heap_limit(const ty_heap *heap) { return heap->limit; }

static void unlock_or_free(ty_heap *heap) {
  if (!heap->closed || heap->buffers) {
    unlock(heap);
    return;
  }
  assert(!heap->live && !heap->pool.count && !heap->cache.oldest);
  if (heap->allocator) heap->allocator->close(heap->allocator);
  ty_free(heap);
}

bool ty_heap_add_place(ty_heap *heap, ty_place place, ty_allocator *allocator, size_t limit) {
  assert(place != TY_CPU && !heap->devices[place]);
  ty_heap *device = heap->devices[place] = new_heap(allocator, limit);
  if (device) device->cache_limit = heap->cache_limit;
  return device != NULL;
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
  ty_heap_set_cache_limit(heap, 0);
  for (int place = 0; place < TY_PLACE_COUNT; place++) ty_heap_close(heap->devices[place]);
  lock(heap);
  heap->closed = true;
  shrink_pool(heap, 0);
  unlock_or_free(heap);
}

ty_heap_usage ty_heap_measure(ty_heap *heap) {
  lock(heap);
  ty_heap_usage usage = {heap->live, heap->peak, heap->pool.bytes, heap->cache.bytes,
                         heap->allocated};
  unlock(heap);
  return usage;
}

// NULL if it would leave more than `most` bytes in use, or if the system has no more.
static ty_buffer *obtain(ty_heap *heap, size_t capacity, size_t most) {
  if (heap->live + capacity > most) return NULL;
  ty_buffer *buffer = ty_buffer_pool_take(&heap->pool, capacity);
  if (!buffer) {
    shrink_pool(heap, room(heap) - capacity);
    buffer = create(heap->allocator, capacity);
  }
  if (!buffer) {
    shrink_pool(heap, 0);
    buffer = create(heap->allocator, capacity);
  }
  if (!buffer) return NULL;
  *buffer = (ty_buffer){
      .references = 1, .data = buffer->data, .capacity = capacity, .runs = 1, .heap = heap};
  heap->buffers++;
  heap->live += capacity;
  heap->allocated += capacity;
  heap->peak = TY_MAX(heap->peak, heap->live);
  return buffer;
}

static ty_buffer *obtain_before_cache(ty_heap *heap, size_t capacity) {
  for (;;) {
    bool has_cached = heap->cache.bytes > 0;
    lock(heap);
    ty_buffer *buffer = obtain(heap, capacity, has_cached ? crowded(heap) : heap->limit);
    unlock(heap);
    if (buffer || !has_cached) return buffer;
    ty_cache_drop_oldest(&heap->cache);
  }
}

ty_status ty_buffer_new(ty_heap *heap, size_t bytes, ty_buffer **buffer) {
  *buffer = bytes <= heap->limit ? obtain_before_cache(heap, ty_buffer_capacity(bytes)) : NULL;
  if (!*buffer)
    return ty_fail(TY_RESOURCE_EXHAUSTED, "cannot allocate %s%s: %s are in use, of %s",
                   ty_show_bytes((double)bytes).text, heap->allocator ? " on the device" : "",
                   ty_show_bytes((double)ty_heap_measure(heap).live).text,
                   ty_show_bytes((double)heap->limit).text);
  atomic_init(&(*buffer)->used, bytes);
  return TY_OK;
}

static void recycle(ty_heap *heap, ty_buffer *buffer) {
  assert(heap->buffers > 0 && heap->live >= buffer->capacity);
  size_t capacity = buffer->capacity;
  atomic_store_explicit(&buffer->references, 0, memory_order_relaxed);
  if (RECYCLES && !heap->closed && capacity <= heap->pool_limit) {
    ty_buffer_pool_put(&heap->pool, buffer);
    trim_pool(heap); // while the buffer still counts as live, so that it can stay
  } else {
    destroy(buffer);
  }
  heap->buffers--;
  heap->live -= capacity;
}

void ty_buffer_release(ty_buffer *buffer) {
  if (!buffer) return;
  assert(buffer->references > 0);
  // The last holder needs no atomic write: nobody else can reach the buffer.
  if (atomic_load_explicit(&buffer->references, memory_order_acquire) != 1 &&
      atomic_fetch_sub_explicit(&buffer->references, 1, memory_order_acq_rel) != 1)
    return;
  if (buffer->finalize) buffer->finalize(buffer);
  if (buffer->derived.first) ty_cache_clear(&buffer->derived);
  ty_heap *heap = buffer->heap;
  lock(heap);
  recycle(heap, buffer);
  unlock_or_free(heap);
}
