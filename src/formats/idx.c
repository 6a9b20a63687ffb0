#include "src/formats/idx.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <zlib.h>

#include "src/base/alloc.h"

enum { BEST_DEFLATE_RATIO = 1032 };

static const struct element {
  uint8_t code, size;
  ty_dtype dtype;
} elements[] = {{0x08, 1, TY_U8},  {0x09, 1, TY_I8},  {0x0B, 2, TY_I32},
                {0x0C, 4, TY_I32}, {0x0D, 4, TY_F32}, {0x0E, 8, TY_F64}};

static ty_status check_stream(gzFile file) {
  int code;
  gzerror(file, &code);
  if (code == Z_OK) return TY_OK;
  if (code == Z_MEM_ERROR) return ty_out_of_memory();
  if (code == Z_ERRNO) return ty_fail(TY_EXTERNAL, "%s", strerror(errno));
  return TY_INVALID("the gzip stream is %s", code == Z_BUF_ERROR ? "cut off" : "damaged");
}

static ty_status read_exactly(gzFile file, void *to, size_t size, const char *part) {
  if (gzfread(to, 1, size, file) == size) return TY_OK;
  TY_TRY(check_stream(file));
  return TY_INVALID("the file is cut off in its %s", part);
}

static uint64_t big_endian(const unsigned char *bytes, int size) {
  uint64_t value = 0;
  for (int i = 0; i < size; i++) value = value << 8 | bytes[i];
  return value;
}

static ty_status read_header(gzFile file, ty_type *type, int *size) {
  unsigned char bytes[4];
  TY_TRY(read_exactly(file, bytes, sizeof bytes, "header"));
  const struct element *element = elements;
  while (element < elements + TY_COUNT(elements) && element->code != bytes[2]) element++;
  if (bytes[0] || bytes[1] || element == elements + TY_COUNT(elements))
    return TY_INVALID("it is not an IDX file: it begins with the bytes %02x %02x %02x %02x",
                      bytes[0], bytes[1], bytes[2], bytes[3]);
  if (bytes[3] > TY_MAX_RANK)
    return TY_INVALID("it has %d axes, and a tensor has at most %d", bytes[3], TY_MAX_RANK);
  *type = (ty_type){.dtype = element->dtype, .rank = bytes[3]};
  *size = element->size;
  for (int axis = 0; axis < type->rank; axis++) {
    TY_TRY(read_exactly(file, bytes, sizeof bytes, "header"));
    type->shape[axis] = (int64_t)big_endian(bytes, sizeof bytes);
  }
  return ty_check_extent(type);
}

// In place, and from the end, since 16-bit elements grow.
static void decode(const ty_tensor *tensor, int size) {
  unsigned char *data = tensor->data;
  for (int64_t i = ty_numel(&tensor->type) - 1; i >= 0 && size > 1; i--) {
    uint64_t bits = big_endian(data + i * size, size);
    if (size == 8) ((uint64_t *)data)[i] = bits;
    else ((uint32_t *)data)[i] = size == 2 ? (uint32_t)(int16_t)bits : (uint32_t)bits;
  }
}

static ty_status read_stream(ty_heap *heap, gzFile file, const struct stat *info,
                             ty_tensor *tensor) {
  int size = 1;
  if (S_ISREG(info->st_mode) && info->st_size == 0) return TY_INVALID("the file is empty");
  TY_TRY(read_header(file, &tensor->type, &size));
  int64_t bytes = ty_numel(&tensor->type) * size;
  if (S_ISREG(info->st_mode) && bytes / (gzdirect(file) ? 1 : BEST_DEFLATE_RATIO) > info->st_size)
    return TY_INVALID("the file is cut off: its %" PRId64 " bytes cannot hold %s",
                      (int64_t)info->st_size, TY_SHOW(&tensor->type));
  TY_TRY(ty_tensor_allocate(heap, tensor));
  TY_TRY(read_exactly(file, tensor->data, bytes, "data"));
  if (gzgetc(file) >= 0)
    return TY_INVALID("there is more data after the %s that the header announces",
                      TY_SHOW(&tensor->type));
  decode(tensor, size);
  return check_stream(file);
}

ty_status ty_read_idx(ty_heap *heap, const char *path, ty_tensor *tensor) {
  *tensor = (ty_tensor){0};
  struct stat info;
  gzFile file = stat(path, &info) == 0 ? gzopen(path, "rbe") : NULL;
  if (!file)
    return ty_fail(errno == ENOENT ? TY_NOT_FOUND : TY_EXTERNAL, "%s: %s", path, strerror(errno));
  ty_status status =
      S_ISDIR(info.st_mode) ? TY_INVALID("it is a folder") : read_stream(heap, file, &info, tensor);
  gzclose(file);
  if (status) ty_tensor_release(tensor);
  return ty_prefix(status, "%s: ", path);
}
