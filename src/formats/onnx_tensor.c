// The data of ONNX's tensors, which is raw bytes, a list of numbers, or a part of another file.
#include "src/formats/onnx.h"

#ifdef TY_HAVE_ONNX
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

// Tensors may share external data, but a small file must not expand into a large amount of memory.
enum { MOST_READS_OF_A_FILE = 4 };

bool ty_onnx_dtype(int64_t code, ty_dtype *dtype) {
  for (int i = 0; i < TY_DTYPE_COUNT && code; i++) {
    if (ty_dtypes[i].onnx != code) continue;
    *dtype = i;
    return true;
  }
  return false;
}

static ty_status read_type(const Onnx__TensorProto *proto, ty_type *type) {
  if (!ty_onnx_dtype(proto->data_type, &type->dtype))
    return ty_fail(TY_UNIMPLEMENTED, "there is no dtype for element type %d", proto->data_type);
  if (proto->segment) return ty_fail(TY_UNIMPLEMENTED, "it is stored in segments");
  if (proto->n_dims > TY_MAX_RANK)
    return ty_fail(TY_UNIMPLEMENTED, "it has %zu axes, and a tensor has at most %d", proto->n_dims,
                   TY_MAX_RANK);
  for (type->rank = 0; type->rank < proto->n_dims; type->rank++) {
    type->shape[type->rank] = proto->dims[type->rank];
    if (type->shape[type->rank] < 0)
      return TY_INVALID("it has the size %" PRId64, proto->dims[type->rank]);
  }
  return ty_check_extent(type);
}

static ty_status check_length(const ty_type *type, int64_t needed, int64_t given,
                              const char *unit) {
  if (needed == given) return TY_OK;
  return TY_INVALID("%s needs %" PRId64 " %s, but it has %" PRId64, TY_SHOW(type), needed, unit,
                    given);
}

static ty_onnx_range range_at(const void *list, size_t index) {
  ty_onnx_range range;
  memcpy(&range, (const char *)list + index * sizeof range, sizeof range);
  return range;
}

// `list` has `bytes` of ty_onnx_range. A message counts them in units of this size.
static ty_status read_ranges(ty_file *file, const void *list, size_t bytes, int64_t unit,
                             ty_heap *heap, ty_tensor *tensor) {
  size_t count = bytes / sizeof(ty_onnx_range);
  int64_t given = 0;
  for (size_t i = 0; i < count; i++) given += (int64_t)range_at(list, i).size;
  TY_TRY(check_length(&tensor->type, ty_bytes(&tensor->type) / unit, given / unit,
                      unit == 1 ? "bytes" : "elements"));
  TY_TRY(ty_tensor_allocate(heap, tensor));
  if (count == 1) return ty_file_fill(file, range_at(list, 0).offset, tensor);
  for (size_t i = 0, done = 0; i < count; done += range_at(list, i++).size)
    TY_TRY(ty_file_read(file, range_at(list, i).offset, (char *)tensor->data + done,
                        range_at(list, i).size));
  return TY_OK;
}

// The list that holds the elements of a dtype. A half is in that of i32, as its bits.
typedef struct element_list {
  const void *entries;
  size_t count, entry_size;
} element_list;

static element_list list_of(const Onnx__TensorProto *proto, ty_dtype dtype) {
  switch (dtype) {
  case TY_F32: return (element_list){proto->float_data, proto->n_float_data, 4};
  case TY_F64: return (element_list){proto->double_data, proto->n_double_data, 8};
  case TY_I64: return (element_list){proto->int64_data, proto->n_int64_data, 8};
  case TY_U32:
  case TY_U64: return (element_list){proto->uint64_data, proto->n_uint64_data, 8};
  default: return (element_list){proto->int32_data, proto->n_int32_data, 4};
  }
}

// An element is the low bytes of its entry.
static ty_status read_list(ty_file *file, const Onnx__TensorProto *proto, ty_heap *heap,
                           ty_tensor *tensor) {
  ty_dtype dtype = tensor->type.dtype;
  element_list list = list_of(proto, dtype);
  size_t size = ty_dtype_size(dtype);
  if (dtype == TY_F32 || dtype == TY_F64)
    return read_ranges(file, list.entries, list.count * size, (int64_t)size, heap, tensor);
  TY_TRY(check_length(&tensor->type, ty_numel(&tensor->type), (int64_t)list.count, "elements"));
  TY_TRY(ty_tensor_allocate(heap, tensor));
  uint8_t *data = tensor->data;
  for (size_t i = 0; i < list.count; i++) {
    memcpy(data + i * size, (const char *)list.entries + i * list.entry_size, size);
    if (dtype == TY_BOOL) data[i] = data[i] != 0;
  }
  return TY_OK;
}

static const char *external_entry(const Onnx__TensorProto *proto, const char *key) {
  for (size_t i = 0; i < proto->n_external_data; i++)
    if (proto->external_data[i]->key && strcmp(proto->external_data[i]->key, key) == 0)
      return proto->external_data[i]->value;
  return NULL;
}

static ty_status external_number(const Onnx__TensorProto *proto, const char *key, int64_t *number) {
  const char *text = external_entry(proto, key);
  if (!text) return TY_OK;
  size_t digits = strspn(text, "0123456789");
  if (!digits || digits > 18 || text[digits])
    return TY_INVALID("the %s '%.40s' is not a number of bytes", key, text);
  *number = strtoll(text, NULL, 10);
  return TY_OK;
}

// The length of a path up to and with its last slash.
static int folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (int)(slash - path) + 1 : 0;
}

static bool resolve_beside(const char *path, const char *name, char resolved[PATH_MAX]) {
  char joined[PATH_MAX];
  errno = ENAMETOOLONG;
  return snprintf(joined, sizeof joined, "%.*s%s", folder_length(path), path, name) < PATH_MAX &&
         realpath(joined, resolved);
}

static bool lies_beside(const char *resolved, const char *path) {
  char folder[PATH_MAX];
  if (!resolve_beside(path, ".", folder)) return false;
  size_t length = strlen(folder);
  return strncmp(resolved, folder, length) == 0 && (length == 1 || resolved[length] == '/');
}

static bool climbs(const char *location) {
  for (const char *dots = location; (dots = strstr(dots, "..")); dots++)
    if ((dots == location || dots[-1] == '/') && (!dots[2] || dots[2] == '/')) return true;
  return false;
}

static bool is_blob_of(const char *resolved, const char *folder, const char *folder_end) {
  size_t length = (size_t)(folder_end - folder);
  return strncmp(resolved, folder, length) == 0 && strncmp(resolved + length, "/blobs/", 7) == 0;
}

// In the hub's cache, CACHE/REPOSITORY/snapshots has links to the blobs of either folder above it.
static bool lies_in_same_cache(const char *resolved, const char *model) {
  char folder[PATH_MAX];
  if (!resolve_beside(model, ".", folder)) return false;
  for (const char *at = folder; (at = strstr(at, "/models--")); at++) {
    const char *end = strchr(at + 1, '/');
    if (end && strncmp(end, "/snapshots/", 11) == 0 &&
        (is_blob_of(resolved, folder, at) || is_blob_of(resolved, folder, end)))
      return true;
  }
  return false;
}

// A link may also lead to the folder that the model itself is a link into.
static ty_status locate(const char *model, const char *location, char resolved[PATH_MAX]) {
  char target[PATH_MAX];
  if (location[0] != '/' && !climbs(location)) {
    if (!resolve_beside(model, location, resolved))
      return ty_fail(errno == ENOENT ? TY_NOT_FOUND : TY_EXTERNAL, "%s", strerror(errno));
    if (lies_beside(resolved, model) || lies_in_same_cache(resolved, model) ||
        (realpath(model, target) && lies_beside(resolved, target)))
      return TY_OK;
  }
  return TY_INVALID("it lies outside the model's folder");
}

static ty_status charge(ty_onnx_reader *reader, uint64_t identity, int64_t size, int64_t bytes) {
  if (!ty_map_get(&reader->data_files, identity)) {
    if (!ty_map_set(&reader->data_files, identity, reader)) return ty_out_of_memory();
    reader->data_credit += MOST_READS_OF_A_FILE * (size < 1LL << 40 ? size : 1LL << 40);
  }
  reader->data_credit -= bytes;
  if (reader->data_credit >= 0) return TY_OK;
  return ty_fail(TY_RESOURCE_EXHAUSTED, "the tensors take over %d times the bytes of their files",
                 MOST_READS_OF_A_FILE);
}

static ty_status read_part(ty_onnx_reader *reader, const char *path, int64_t offset, ty_file *file,
                           ty_heap *heap, ty_tensor *tensor) {
  uint64_t identity = 0;
  TY_TRY(ty_onnx_open(path, reader->file.threads, file, &identity));
  int64_t bytes = ty_bytes(&tensor->type), size = (int64_t)file->size;
  if (bytes > size - offset)
    return TY_INVALID("the file is cut off: it has %" PRId64 " bytes, and the tensor takes %" PRId64
                      " from byte %" PRId64,
                      size, bytes, offset);
  TY_TRY(charge(reader, identity, size, bytes));
  return ty_file_tensor(heap, file, offset, tensor);
}

static ty_status read_external(ty_onnx_reader *reader, const Onnx__TensorProto *proto,
                               const char *location, ty_heap *heap, ty_tensor *tensor) {
  int64_t bytes = ty_bytes(&tensor->type), offset = 0, length = bytes;
  char resolved[PATH_MAX];
  ty_file file;
  TY_TRY(external_number(proto, "offset", &offset));
  TY_TRY(external_number(proto, "length", &length));
  TY_TRY(check_length(&tensor->type, bytes, length, "bytes"));
  TY_TRY(locate(reader->path, location, resolved));
  return ty_file_close(&file, read_part(reader, resolved, offset, &file, heap, tensor));
}

static ty_status read_data(ty_onnx_reader *reader, const Onnx__TensorProto *proto, ty_heap *heap,
                           ty_tensor *tensor) {
  if (proto->data_location != ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL)
    return proto->has_raw_data ? read_ranges(&reader->file, proto->raw_data.data,
                                             proto->raw_data.len, 1, heap, tensor)
                               : read_list(&reader->file, proto, heap, tensor);
  const char *location = external_entry(proto, "location");
  if (!location || !*location || !reader->path)
    return TY_INVALID("its external data has no location");
  return ty_prefix(read_external(reader, proto, location, heap, tensor),
                   "external data '%.200s': ", location);
}

ty_status ty_onnx_read_tensor(ty_onnx_reader *reader, const Onnx__TensorProto *proto, ty_heap *heap,
                              ty_tensor *tensor) {
  *tensor = (ty_tensor){0};
  ty_status status = read_type(proto, &tensor->type);
  if (!status) status = read_data(reader, proto, heap, tensor);
  return proto->name && *proto->name ? ty_prefix(status, "tensor '%.200s': ", proto->name)
                                     : ty_prefix(status, "a tensor: ");
}
#endif
