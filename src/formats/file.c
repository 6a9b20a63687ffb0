#include "src/formats/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/vec.h"

enum {
  SMALLEST_MAPPED = 64 << 10, // a process may have only some 65,000 mappings
  LARGEST_READ = 1 << 30,     // a pipe may never end
};

ty_status ty_system_error(int number) {
  bool is_full = number == ENOSPC || number == EDQUOT || number == EFBIG || number == ENOMEM;
  ty_error_kind kind = number == ENOENT ? TY_NOT_FOUND
                       : is_full        ? TY_RESOURCE_EXHAUSTED
                                        : TY_EXTERNAL;
  return ty_fail(kind, "%s", strerror(number));
}

typedef struct region {
  void *start;
  size_t size;
} region;

static void unmap(ty_buffer *mapping) {
  const region *mapped = mapping->data;
  munmap(mapped->start, mapped->size);
}

static ty_status map(ty_heap *heap, int descriptor, size_t size, ty_file *file) {
  void *start =
      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
  if (start == MAP_FAILED) return ty_prefix(ty_system_error(errno), "it cannot be mapped: ");
  ty_status status = ty_buffer_new(heap, sizeof(region), &file->mapping);
  if (status) {
    munmap(start, size);
    return status;
  }
  *(region *)file->mapping->data = (region){start, size};
  file->mapping->finalize = unmap;
  file->bytes = start;
  file->size = size;
  return TY_OK;
}

static ty_status read_to_end(int descriptor, ty_file *file) {
  for (size_t capacity = 0;;) {
    if (file->size > LARGEST_READ)
      return ty_hint(ty_fail(TY_RESOURCE_EXHAUSTED, "a pipe may bring at most 1 GiB"),
                     "write the data to a file first");
    if (file->size == capacity &&
        !ty_vec_grow((void *)&file->bytes, &capacity, file->size + SMALLEST_MAPPED, 1))
      return ty_out_of_memory();
    ssize_t count = read(descriptor, (void *)(file->bytes + file->size), capacity - file->size);
    if (count == 0) return TY_OK;
    if (count > 0) file->size += count;
    else if (errno != EINTR) return ty_system_error(errno);
  }
}

static ty_status take_bytes(ty_heap *heap, int descriptor, ty_file *file) {
  struct stat info;
  if (fstat(descriptor, &info) != 0 || fcntl(descriptor, F_SETFL, 0) != 0)
    return ty_system_error(errno);
  if (S_ISDIR(info.st_mode)) return TY_INVALID("it is a folder");
  if (S_ISCHR(info.st_mode) || S_ISBLK(info.st_mode)) return TY_INVALID("it is a device");
  return S_ISREG(info.st_mode) && info.st_size >= SMALLEST_MAPPED
             ? map(heap, descriptor, info.st_size, file)
             : read_to_end(descriptor, file);
}

ty_status ty_file_open(ty_heap *heap, const char *path, ty_file *file) {
  *file = (ty_file){0};
  // Opening a pipe that has no writer would otherwise wait for ever.
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (descriptor < 0) return ty_system_error(errno);
  ty_status status = take_bytes(heap, descriptor, file);
  close(descriptor);
  return status;
}

void ty_file_close(ty_file *file) {
  if (file->mapping) ty_buffer_release(file->mapping);
  else ty_free((void *)file->bytes);
  *file = (ty_file){0};
}

static void release_mapping(ty_buffer *window) { ty_buffer_release(*(ty_buffer **)window->data); }

// Each tensor gets a buffer of its own, which only holds the mapping. So its count of references
// tells whether it may be overwritten, and its packed forms are its own.
static ty_status share(ty_heap *heap, const ty_file *file, size_t offset, ty_tensor *tensor) {
  TY_TRY(ty_buffer_new(heap, sizeof(ty_buffer *), &tensor->buffer));
  *(ty_buffer **)tensor->buffer->data = ty_buffer_retain(file->mapping);
  tensor->buffer->finalize = release_mapping;
  tensor->data = (void *)(file->bytes + offset);
  ty_tensor_set_contiguous_strides(tensor);
  return TY_OK;
}

// Pages that were copied would count against the process a second time until the file is closed.
static void drop_pages(const ty_file *file, size_t offset, size_t size) {
  size_t page = sysconf(_SC_PAGESIZE), first = TY_ROUND_UP(offset, page);
  size_t end = (offset + size) / page * page;
  if (file->mapping && first < end)
    madvise((void *)(file->bytes + first), end - first, MADV_DONTNEED);
}

ty_status ty_file_tensor(ty_heap *heap, const ty_file *file, uint64_t offset, ty_tensor *tensor) {
  TY_TRY(ty_check_extent(&tensor->type));
  size_t size = ty_bytes(&tensor->type);
  if (offset > file->size || size > file->size - offset)
    return TY_INVALID("the file is cut off: its %zu bytes cannot hold %s after the first %" PRIu64,
                      file->size, TY_SHOW(&tensor->type), offset);
  bool is_bool = tensor->type.dtype == TY_BOOL;
  if (file->mapping && size && !is_bool && offset % ty_dtype_size(tensor->type.dtype) == 0)
    return share(heap, file, offset, tensor);
  TY_TRY(ty_tensor_allocate(heap, tensor));
  unsigned char *data = memcpy(tensor->data, file->bytes + offset, size);
  for (size_t i = 0; i < size && is_bool; i++) data[i] = data[i] != 0;
  drop_pages(file, offset, size);
  return TY_OK;
}
