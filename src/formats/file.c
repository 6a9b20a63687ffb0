#include "src/formats/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/base/pool.h"

enum {
  FIRST_HELD = 64 << 10,    // a smaller file is never mapped: a process may have only some 65,000
  LARGEST_READ = 1 << 30,   // a pipe may never end
  PIECE = 2 << 20,          // of a read that threads share; it is a huge page
  LEAST_SHARED = 256 << 10, // bytes that are worth waking a thread for
};

ty_status ty_system_error(int number) {
  bool is_full = number == ENOSPC || number == EDQUOT || number == EFBIG || number == ENOMEM;
  ty_error_kind kind = number == ENOENT ? TY_NOT_FOUND
                       : is_full        ? TY_RESOURCE_EXHAUSTED
                                        : TY_EXTERNAL;
  return ty_fail(kind, "%s", strerror(number));
}

static ty_status changed(void) {
  return ty_hint(ty_fail(TY_EXTERNAL, "the file changed while it was being read"),
                 "load it again once it has been written");
}

static int64_t written_at(const struct stat *info) {
  return (int64_t)((uint64_t)info->st_mtim.tv_sec * 1000000000 + info->st_mtim.tv_nsec);
}

typedef struct reading {
  const ty_file *file;
  ty_queued_read whole;
  atomic_int error; // an `errno`, or -1 if the file has become shorter
} reading;

static void read_range(reading *r, uint64_t offset, char *to, size_t size) {
  if (size && offset + size <= r->file->held) {
    memcpy(to, r->file->bytes + offset, size);
    return;
  }
  for (size_t done = 0; done < size && !r->error;) {
    ssize_t count = pread(r->file->descriptor, to + done, size - done, (off_t)(offset + done));
    if (count > 0) done += count;
    else if (count == 0 || errno != EINTR) r->error = count ? errno : -1;
  }
}

static void read_piece(void *arg, int64_t begin, int64_t end, int worker) {
  reading *r = arg;
  read_range(r, r->whole.offset + begin, (char *)r->whole.to + begin, end - begin);
}

static void read_queued(void *arg, int64_t begin, int64_t end, int worker) {
  reading *r = arg;
  for (const ty_queued_read *q = r->file->queue.items + begin; begin < end; begin++, q++)
    read_range(r, q->offset, q->to, q->size);
}

static ty_status outcome_of(const reading *r) {
  return !r->error ? TY_OK : r->error < 0 ? changed() : ty_system_error(r->error);
}

ty_status ty_file_read(const ty_file *file, uint64_t offset, void *to, size_t size) {
  reading r = {file, {offset, to, size}};
  ty_parallel(file->threads, (int64_t)size,
              size / PIECE < (size_t)file->threads ? LEAST_SHARED : PIECE, read_piece, &r);
  return outcome_of(&r);
}

ty_status ty_file_fill(ty_file *file, uint64_t offset, const ty_tensor *tensor) {
  ty_queued_read read = {offset, tensor->data, ty_bytes(&tensor->type), tensor->buffer};
  bool is_bool = tensor->type.dtype == TY_BOOL;
  ty_buffer_note(tensor->buffer, TY_IS_LOADED);
  if (!is_bool && read.size / PIECE < 4 * (size_t)file->threads) {
    if (!TY_VEC_PUSH(&file->queue, read)) return ty_out_of_memory();
    ty_buffer_retain(read.buffer);
    return TY_OK;
  }
  unsigned char *data = tensor->data;
  TY_TRY(ty_file_read(file, offset, data, read.size));
  for (size_t i = 0; i < read.size && is_bool; i++) data[i] = data[i] != 0;
  return TY_OK;
}

static ty_status finish_queue(ty_file *file, ty_status status) {
  reading r = {file};
  size_t bytes = 0;
  for (size_t i = 0; i < file->queue.count; i++) bytes += file->queue.items[i].size;
  if (!status)
    ty_parallel(bytes < LEAST_SHARED ? 1 : file->threads, (int64_t)file->queue.count, 1,
                read_queued, &r);
  while (file->queue.count) ty_buffer_release(TY_VEC_POP(&file->queue).buffer);
  TY_VEC_FREE(&file->queue);
  return status ? status : outcome_of(&r);
}

ty_status ty_file_hold(ty_file *file, size_t size) {
  if (size <= file->held) return TY_OK;
  unsigned char *bytes = ty_realloc((void *)file->bytes, size);
  if (!bytes) return ty_out_of_memory();
  file->bytes = bytes;
  TY_TRY(ty_file_read(file, file->held, bytes + file->held, size - file->held));
  file->held = size;
  return TY_OK;
}

static ty_status read_to_end(ty_file *file) {
  for (size_t capacity = 0;; file->held = file->size) {
    if (file->size > LARGEST_READ)
      return ty_hint(ty_fail(TY_RESOURCE_EXHAUSTED, "a pipe may bring at most 1 GiB"),
                     "write the data to a file first");
    if (file->size == capacity &&
        !ty_vec_grow((void *)&file->bytes, &capacity, file->size + FIRST_HELD, 1))
      return ty_out_of_memory();
    ssize_t count =
        read(file->descriptor, (void *)(file->bytes + file->size), capacity - file->size);
    if (count == 0) return TY_OK;
    if (count > 0) file->size += count;
    else if (errno != EINTR) return ty_system_error(errno);
  }
}

ty_status ty_file_open(const char *path, int threads, ty_file *file) {
  struct stat info;
  // Opening a pipe that has no writer would otherwise wait for ever.
  *file = (ty_file){.descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY),
                    .threads = threads};
  if (file->descriptor < 0 || fstat(file->descriptor, &info) != 0 ||
      fcntl(file->descriptor, F_SETFL, 0) != 0)
    return ty_system_error(errno);
  if (S_ISDIR(info.st_mode)) return TY_INVALID("it is a folder");
  if (S_ISCHR(info.st_mode) || S_ISBLK(info.st_mode)) return TY_INVALID("it is a device");
  // The files of /proc and /sys state a size of 0 or of a page, whatever they hold.
  if (S_ISREG(info.st_mode) && info.st_size) file->written_at = written_at(&info);
  if (!S_ISREG(info.st_mode) || info.st_size <= FIRST_HELD) return read_to_end(file);
  file->size = info.st_size;
  return ty_file_hold(file, FIRST_HELD);
}

ty_status ty_file_of_bytes(const void *bytes, size_t size, ty_file *file) {
  *file = (ty_file){ty_alloc(size), size, size, .descriptor = -1, .threads = 1};
  if (!file->bytes) return ty_out_of_memory();
  memcpy((void *)file->bytes, bytes, size);
  return TY_OK;
}

ty_status ty_file_close(ty_file *file, ty_status status) {
  struct stat info;
  status = finish_queue(file, status);
  if (file->written_at && fstat(file->descriptor, &info) == 0 &&
      written_at(&info) != file->written_at) {
    ty_error_free(status);
    status = changed();
  }
  if (file->descriptor >= 0) close(file->descriptor);
  if (file->mapping) ty_buffer_release(file->mapping);
  ty_free((void *)file->bytes);
  *file = (ty_file){.descriptor = -1};
  return status;
}

typedef struct region {
  unsigned char *start;
  size_t size;
} region;

static void unmap(ty_buffer *mapping) {
  const region *mapped = mapping->data;
  munmap(mapped->start, mapped->size);
}

ty_status ty_file_map(ty_heap *heap, ty_file *file) {
  if (file->held == file->size) return TY_OK;
  void *start = mmap(NULL, file->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                     file->descriptor, 0);
  if (start == MAP_FAILED) return ty_prefix(ty_system_error(errno), "it cannot be mapped: ");
  ty_status status = ty_buffer_new(heap, sizeof(region), &file->mapping);
  if (status) {
    munmap(start, file->size);
    return status;
  }
  *(region *)file->mapping->data = (region){start, file->size};
  file->mapping->finalize = unmap;
  return TY_OK;
}

static void release_mapping(ty_buffer *window) { ty_buffer_release(*(ty_buffer **)window->data); }

// Each tensor gets a buffer of its own, which only holds the mapping. So its packed forms are its
// own. Nothing writes to a buffer that has a finalizer.
static ty_status share(ty_heap *heap, const ty_file *file, size_t offset, ty_tensor *tensor) {
  TY_TRY(ty_buffer_new(heap, sizeof(ty_buffer *), &tensor->buffer));
  *(ty_buffer **)tensor->buffer->data = ty_buffer_retain(file->mapping);
  tensor->buffer->finalize = release_mapping;
  ty_buffer_note(tensor->buffer, TY_IS_IN_FILE);
  tensor->data = ((const region *)file->mapping->data)->start + offset;
  ty_tensor_set_contiguous_strides(tensor);
  return TY_OK;
}

ty_status ty_file_tensor(ty_heap *heap, ty_file *file, uint64_t offset, ty_tensor *tensor) {
  ty_dtype dtype = tensor->type.dtype;
  if (file->mapping && ty_bytes(&tensor->type) && dtype != TY_BOOL &&
      offset % ty_dtype_size(dtype) == 0)
    return share(heap, file, offset, tensor);
  TY_TRY(ty_tensor_allocate(heap, tensor));
  return ty_file_fill(file, offset, tensor);
}

// The first variable that is set counts, as in huggingface_hub.
static const struct {
  const char *variable, *below;
} settings[] = {
    {"HF_HUB_CACHE", ""},
    {"HUGGINGFACE_HUB_CACHE", ""},
    {"HF_HOME", "/hub"},
    {"XDG_CACHE_HOME", "/huggingface/hub"},
    {"HOME", "/.cache/huggingface/hub"},
};

static bool find_cache(char resolved[PATH_MAX]) {
  for (size_t i = 0; i < TY_COUNT(settings); i++) {
    const char *value = getenv(settings[i].variable), *home = getenv("HOME");
    if (!value || !*value) continue;
    bool is_at_home = home && strncmp(value, "~/", 2) == 0;
    char cache[PATH_MAX];
    return snprintf(cache, sizeof cache, "%s%s%s", is_at_home ? home : "", value + is_at_home,
                    settings[i].below) < PATH_MAX &&
           realpath(cache, resolved);
  }
  return false;
}

// The cache's folder may hold the user's own files too, so the path must lead into a repository's.
bool ty_is_in_hub_cache(const char *path) {
  char cache[PATH_MAX], file[PATH_MAX];
  if (!find_cache(cache) || !realpath(path, file)) return false;
  size_t length = strlen(cache);
  if (strncmp(file, cache, length) != 0) return false;
  const char *inside = file + length;
  if (strncmp(inside, "/blobs/", 7) == 0) return strchr(inside + 7, '/'); // shared by repositories
  return (strncmp(inside, "/models--", 9) == 0 || strncmp(inside, "/datasets--", 11) == 0) &&
         strchr(inside + 1, '/');
}
