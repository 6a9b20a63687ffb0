// Counts every request for memory, and refuses those that it is told to. The first requests from
// each place to an arena or to the pool of buffers count too: with other sizes, one of those would
// need a new block.
#include <errno.h>
#include <jansson.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <zlib.h>

#include "spec/c/faults/faults.h"
#include "src/base/alloc.h"
#include "src/tensor/buffer.h"

enum { RUNAWAY_BYTES = 192 << 20, MOST_FROM_A_PLACE = 2 };

static atomic_long requests, blocks, bytes;
static _Thread_local unsigned char times_seen[1 << 16];
static atomic_bool is_counting;
static long failing_at;
static bool fails_on;
static const char *stack_base;
static _Thread_local int nesting; // a request that has been granted is not asked about again

void start_failing(long at, bool persists) {
  requests = 0;
  failing_at = at, fails_on = persists;
  stack_base = __builtin_frame_address(0);
  is_counting = true;
}

long stop_failing(void) {
  is_counting = false;
  return requests;
}

long live_blocks(void) { return blocks; }

static bool refuses(void) {
  if (!is_counting || nesting) return false;
  long number = ++requests;
  if (number == failing_at && getenv("FAULTS_AT")) show_stack();
  if (!failing_at || number < failing_at || (number > failing_at && !fails_on)) return false;
  errno = ENOMEM;
  return true;
}

static void add_bytes(long more) {
  if ((bytes += more) > RUNAWAY_BYTES) give_up("runaway memory");
}

static void *taken(void *block) {
  blocks += block != NULL;
  add_bytes((long)malloc_usable_size(block));
  return block;
}

// Lua collects garbage after a refusal and asks again, which is the same request.
void *allocate_for_lua(void *unused, void *old, size_t old_size, size_t size) {
  static size_t refused_size;
  if (size) {
    bool is_again = is_counting && size == refused_size;
    refused_size = !is_again && refuses() ? size : 0;
    if (is_again || refused_size) return NULL;
  }
  void *block = size ? realloc(old, size) : (free(old), NULL);
  if (block || !size) add_bytes((long)size - (old ? (long)old_size : 0));
  return block;
}

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker's names
#define WRAP(name, parameters)                                                                     \
  __typeof__(name) __real_##name, __wrap_##name;                                                   \
  __typeof__(name parameters) __wrap_##name

WRAP(ty_alloc, (0))(size_t size) { return refuses() ? NULL : taken(__real_ty_alloc(size)); }

WRAP(ty_alloc_zeroed, (0, 0))(size_t count, size_t size) {
  return refuses() ? NULL : taken(__real_ty_alloc_zeroed(count, size));
}

WRAP(ty_alloc_aligned, (0))(size_t size) {
  return refuses() ? NULL : taken(__real_ty_alloc_aligned(size));
}

WRAP(ty_strdup, (""))(const char *text) { return refuses() ? NULL : taken(__real_ty_strdup(text)); }

WRAP(ty_realloc, (0, 0))(void *old, size_t size) {
  long old_size = (long)malloc_usable_size(old), old_blocks = old != NULL;
  void *block = refuses() ? NULL : __real_ty_realloc(old, size);
  if (!block) return NULL;
  blocks -= old_blocks;
  bytes -= old_size;
  return taken(block);
}

WRAP(ty_free, (0))(void *block) {
  blocks -= block != NULL;
  bytes -= (long)malloc_usable_size(block);
  __real_ty_free(block);
}

// A place is a caller at a depth of the stack. Loops ask again and again from the same one.
static bool is_new(const void *caller, const void *frame) {
  uint64_t key = (uint64_t)((const char *)caller - (const char *)is_new) * 4099 +
                 (uint64_t)(stack_base - (const char *)frame);
  unsigned char *times = &times_seen[key * 0x9E3779B97F4A7C15 >> 48];
  return is_counting && *times < MOST_FROM_A_PLACE && ++*times;
}

// One that lies over storage of its owner's has been given enough.
static bool is_on_heap(const ty_arena *arena) { return arena->chunks || !arena->next; }

#define GRANT(can_fail, refusal, call)                                                                       \
  if (!(can_fail) || !is_new(__builtin_return_address(0), __builtin_frame_address(0))) return call; \
  if (refuses()) return refusal;                                                                   \
  nesting++;                                                                                       \
  __typeof__(call) granted = call;                                                                 \
  nesting--;                                                                                       \
  return granted

WRAP(ty_arena_alloc, (0, 0))(ty_arena *arena, size_t size) {
  GRANT(is_on_heap(arena), NULL, __real_ty_arena_alloc(arena, size));
}

WRAP(ty_arena_copy, (0, 0, 0))(ty_arena *arena, const void *data, size_t size) {
  GRANT(is_on_heap(arena), NULL, __real_ty_arena_copy(arena, data, size));
}

WRAP(ty_arena_substring, (0, 0, 0))(ty_arena *arena, const char *text, size_t length) {
  GRANT(is_on_heap(arena), NULL, __real_ty_arena_substring(arena, text, length));
}

WRAP(ty_arena_string, (0, 0))(ty_arena *arena, const char *text) {
  GRANT(is_on_heap(arena), NULL, __real_ty_arena_string(arena, text));
}

WRAP(ty_buffer_new, (0, 0, 0))(ty_heap *heap, size_t size, ty_buffer **buffer) {
  GRANT(true, __real_ty_buffer_new(heap, SIZE_MAX, buffer), __real_ty_buffer_new(heap, size, buffer));
}

static void *allocate_for_zlib(void *unused, unsigned count, unsigned size) {
  return __wrap_ty_alloc_zeroed(count, size);
}

static void free_for_zlib(void *unused, void *block) { __wrap_ty_free(block); }

WRAP(inflateInit2_, (0, 0, 0, 0))(z_streamp stream, int window, const char *version, int size) {
  stream->zalloc = allocate_for_zlib, stream->zfree = free_for_zlib;
  return __real_inflateInit2_(stream, window, version, size);
}

WRAP(compress, (0, 0, 0, 0))(Bytef *to, uLongf *room, const Bytef *from, uLong size) {
  return refuses() ? Z_MEM_ERROR : __real_compress(to, room, from, size);
}
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

void watch_libraries(void) { json_set_alloc_funcs(__wrap_ty_alloc, __wrap_ty_free); }
