#include "src/runtime/paging.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "src/base/permission.h"

enum {
  SMALL_CACHE = 8 << 20,
  SMALL_WEIGHT = 128 << 10,
  SPARE_DISK = 1 << 30, // bytes that are left to others
};

typedef struct pages {
  char *start;
  size_t size;
} pages;

// The whole pages among these bytes.
static pages pages_in(void *data, size_t bytes) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)data % page;
  return (pages){(char *)data + skipped, bytes < skipped ? 0 : (bytes - skipped) / page * page};
}

static bool has_note(const ty_buffer *buffer, unsigned notes) { return buffer->notes & notes; }

static bool is_cache_small(const ty_runtime *runtime) {
  return ty_heap_cache(runtime->heap)->bytes <= SMALL_CACHE;
}

static bool is_loaded(const ty_buffer *buffer) {
  return has_note(buffer, TY_IS_LOADED | TY_IS_IN_FILE);
}

bool ty_is_worth_a_form(const ty_runtime *runtime, const ty_tensor *weight) {
  return !is_loaded(weight->buffer) || !has_note(weight->buffer, TY_IS_READ_IN_PLACE) ||
         is_cache_small(runtime);
}

// A file system in memory would gain nothing, and a write past the limit ends the process.
static bool has_disk(int file, size_t bytes) {
  struct statfs system;
  struct rlimit limit;
  return fstatfs(file, &system) == 0 && system.f_type != TMPFS_MAGIC &&
         system.f_bavail * system.f_bsize > bytes + SPARE_DISK &&
         getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes <= limit.rlim_cur;
}

static bool write_all(int file, pages all) {
  for (ssize_t count = 0; all.size; all.start += count, all.size -= count) {
    count = write(file, all.start, all.size);
    if (count <= 0) return false;
  }
  return true;
}

// The last step is atomic, so other threads may go on reading.
static bool move_to_file(pages all) {
  const char *folder = getenv("TMPDIR");
  int file = open(folder && *folder ? folder : "/var/tmp", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC,
                  S_IRUSR | S_IWUSR);
  if (file < 0) return false;
  void *copy = has_disk(file, all.size) && write_all(file, all)
                   ? mmap(NULL, all.size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0)
                   : MAP_FAILED;
  close(file);
  if (copy == MAP_FAILED) return false;
  if (mremap(copy, all.size, all.size, MREMAP_MAYMOVE | MREMAP_FIXED, all.start) != MAP_FAILED)
    return true;
  munmap(copy, all.size);
  return false;
}

// Gives the buffer ordinary memory again, which deletes the file.
static void leave_file(ty_buffer *buffer) {
  pages all = pages_in(buffer->data, buffer->used);
  (void)mmap(all.start, all.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
             -1, 0);
  (void)madvise(all.start, all.size, MADV_HUGEPAGE);
}

// From its first element to its last, whatever lies between.
static pages pages_of(const ty_tensor *x) {
  int64_t low = 0, high = 0, item = ty_dtype_size(x->type.dtype);
  for (int axis = 0; axis < x->type.rank; axis++)
    *(x->strides[axis] < 0 ? &low : &high) += x->strides[axis] * (x->type.shape[axis] - 1);
  return pages_in((char *)x->data + low * item, (high - low + 1) * item);
}

static bool is_large(const ty_tensor *x) {
  return x->buffer && x->type.kind == TY_DENSE && !x->type.place &&
         ty_bytes(&x->type) >= SMALL_WEIGHT;
}

static void release_pages(const ty_tensor *x) {
  pages all = pages_of(x);
  if (has_note(x->buffer, TY_IS_IN_FILE)) (void)madvise(all.start, all.size, MADV_DONTNEED);
}

void ty_note_conversion(const ty_tensor *source, const ty_tensor *result) {
  if (!is_large(source) || !is_large(result) || !is_loaded(source->buffer) ||
      result->buffer == source->buffer)
    return;
  ty_buffer_note(result->buffer, TY_IS_LOADED);
  release_pages(source);
}

void ty_page_out(const ty_runtime *runtime, const ty_tensor *weight) {
  if (!is_large(weight) || is_cache_small(runtime)) return;
  ty_buffer *buffer = weight->buffer;
  unsigned loaded = TY_IS_LOADED;
  // Taking the note claims the buffer, which two steps of a run may have packed side by side.
  if (runtime->pages_out && !(runtime->denied & TYCHO_ALLOW_FILES) &&
      buffer->heap == runtime->heap && atomic_compare_exchange_strong(&buffer->notes, &loaded, 0) &&
      move_to_file(pages_in(buffer->data, buffer->used))) {
    buffer->finalize = leave_file;
    ty_buffer_note(buffer, TY_IS_IN_FILE);
  }
  release_pages(weight);
}
