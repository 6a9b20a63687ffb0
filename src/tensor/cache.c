#include "src/tensor/cache.h"

#include <assert.h>
#include <pthread.h>

#include "src/base/alloc.h"
#include "src/tensor/buffer.h"

enum {
  MOST_FOR_ONE_SOURCE = 4,
  // A model reads its weights in a cycle. If they do not all fit and each replaced the oldest, none
  // would ever be found. So a full cache refuses this many bytes for each one that it replaces.
  REFUSED_PER_REPLACED = 16,
};

typedef struct ty_cache_entry {
  uint64_t key;
  ty_buffer *buffer;
  ty_derived *source;
  _Atomic(struct ty_cache_entry *) next; // of the same source
  struct ty_cache_entry *older, *newer;  // in the same heap
} entry;

// One for all heaps, since contexts share buffers and one source may have entries in several heaps.
// No buffer is released under it, because that clears what derives from the buffer.
static pthread_mutex_t entries_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock(void) { pthread_mutex_lock(&entries_lock); }
static void unlock(void) { pthread_mutex_unlock(&entries_lock); }

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(lock, unlock, unlock); }

static ty_cache *cache_of(const entry *e) { return ty_heap_cache(e->buffer->heap); }

static void link_as_newest(entry *e) {
  ty_cache *cache = cache_of(e);
  e->older = cache->newest;
  e->newer = NULL;
  if (e->older) e->older->newer = e;
  else cache->oldest = e;
  cache->newest = e;
}

static void unlink_from_heap(const entry *e) {
  ty_cache *cache = cache_of(e);
  if (e->older) e->older->newer = e->newer;
  else cache->oldest = e->newer;
  if (e->newer) e->newer->older = e->older;
  else cache->newest = e->older;
}

static void link_as_first(entry *e) {
  e->next = e->source->first;
  e->source->first = e;
}

// The source may be gone as soon as its list is empty.
static void unlink_from_source(const entry *e) {
  _Atomic(entry *) *link = &e->source->first;
  while (*link != e) link = &(*link)->next;
  *link = e->next;
}

// Takes the entry out, unlocks, and frees it. False if there is none.
static bool drop_and_unlock(entry *e) {
  if (!e) {
    unlock();
    return false;
  }
  assert(cache_of(e)->bytes >= e->buffer->capacity);
  cache_of(e)->bytes -= e->buffer->capacity;
  unlink_from_heap(e);
  unlink_from_source(e);
  unlock();
  ty_buffer_release(e->buffer);
  ty_free(e);
  return true;
}

bool ty_cache_drop_oldest(ty_cache *cache) {
  lock();
  return drop_and_unlock(cache->oldest);
}

void ty_cache_clear(ty_derived *derived) {
  while (derived->first) {
    lock();
    drop_and_unlock(derived->first);
  }
}

ty_buffer *ty_cache_find(ty_derived *derived, uint64_t key) {
  if (!derived->first) return NULL;
  lock();
  entry *e = derived->first;
  while (e && e->key != key) e = e->next;
  if (e) {
    unlink_from_heap(e);
    link_as_newest(e);
  }
  if (e && e != derived->first) {
    unlink_from_source(e);
    link_as_first(e);
  }
  ty_buffer *found = e ? ty_buffer_retain(e->buffer) : NULL;
  unlock();
  return found;
}

// The entry that must go first if `bytes` more are to fit, or NULL if they fit already.
static entry *in_the_way(const ty_cache *cache, ty_derived *derived, size_t bytes, size_t bound) {
  entry *last = derived->first;
  for (int count = 1; last && count < MOST_FOR_ONE_SOURCE; count++) last = last->next;
  if (last) return last;
  return cache->bytes + bytes > bound ? cache->oldest : NULL;
}

bool ty_cache_make_room(ty_heap *heap, ty_derived *derived, size_t bytes) {
  ty_cache *cache = ty_heap_cache(heap);
  size_t bound = ty_heap_cache_bound(heap);
  bytes = ty_buffer_capacity(bytes);
  if (bytes > bound) return false;
  lock();
  entry *first = in_the_way(cache, derived, bytes, bound);
  bool is_refused = false;
  if (first) {
    cache->refused += bytes;
    is_refused = cache->refused / REFUSED_PER_REPLACED < TY_MAX(bytes, first->buffer->capacity);
    if (!is_refused) cache->refused = 0;
  }
  if (is_refused) {
    unlock();
    return false;
  }
  while (drop_and_unlock(in_the_way(cache, derived, bytes, bound))) lock();
  return true;
}

void ty_cache_add(ty_derived *derived, uint64_t key, ty_buffer *buffer) {
  assert(derived != &buffer->derived);
  entry *e = ty_alloc(sizeof *e);
  if (!e) return;
  *e = (entry){key, ty_buffer_retain(buffer), derived};
  lock();
  link_as_newest(e);
  link_as_first(e);
  cache_of(e)->bytes += buffer->capacity;
  unlock();
}

bool ty_cache_offer(ty_derived *derived, uint64_t key, ty_buffer *buffer) {
  bool has_room = ty_cache_make_room(buffer->heap, derived, buffer->capacity);
  if (has_room) ty_cache_add(derived, key, buffer);
  return has_room;
}
