// From the bytes of an ONNX file to messages. protobuf-c recurses as deep as its input nests, and
// allocates what that asks for; so the input is walked first, and the allocator has a budget.
#include "src/formats/onnx.h"

#ifdef TY_HAVE_ONNX
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/formats/file.h"

// A packed integer of one byte unpacks to eight.
enum { MOST_FIELDS = 1 << 22, GROWTH = 9, SPARE_BYTES = 256 << 20 };

typedef struct walk {
  const uint8_t *first, *at;
  int64_t fields;
  ty_text *locations; // if not NULL, it gets those of external data
} walk;

static ty_status damaged(const walk *w) {
  return TY_INVALID("it is damaged, or not an ONNX file: no field can be read at byte %td",
                    w->at - w->first);
}

static ty_status overrun(const walk *w, const uint8_t *end, int level) {
  if (level > 1) return damaged(w);
  return TY_INVALID("it is cut off, or not an ONNX file: a field runs past its %td bytes",
                    end - w->first);
}

static ty_status read_varint(walk *w, const uint8_t *end, int level, uint64_t *value) {
  *value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    if (w->at == end) return overrun(w, end, level);
    *value |= (uint64_t)(*w->at & 0x7F) << shift;
    if (!(*w->at++ & 0x80)) return TY_OK;
  }
  return damaged(w);
}

// Leaves the walk before the `length` bytes that remain of the field.
static ty_status read_field(walk *w, const uint8_t *end, int level, uint64_t *key,
                            uint64_t *length) {
  uint64_t value;
  TY_TRY(read_varint(w, end, level, key));
  if (*key >> 3 == 0 || *key > UINT32_MAX) return damaged(w);
  switch (*key & 7) {
  case PROTOBUF_C_WIRE_TYPE_VARINT: return read_varint(w, end, level, &value);
  case PROTOBUF_C_WIRE_TYPE_64BIT: *length = 8; break;
  case PROTOBUF_C_WIRE_TYPE_32BIT: *length = 4; break;
  case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED: TY_TRY(read_varint(w, end, level, length)); break;
  default: return damaged(w);
  }
  return *length > (uint64_t)(end - w->at) ? overrun(w, end, level) : TY_OK;
}

// With the walk at an entry of a tensor's external data.
static ty_status note_location(walk w, const uint8_t *end, int level) {
  enum { KEY = 1, VALUE };
  ProtobufCBinaryData parts[VALUE + 1] = {0};
  for (uint64_t key = 0, length = 0; w.at < end; w.at += length, length = 0) {
    TY_TRY(read_field(&w, end, level, &key, &length));
    if (key >> 3 <= VALUE) parts[key >> 3] = (ProtobufCBinaryData){length, (uint8_t *)w.at};
  }
  if (parts[KEY].len != strlen("location") || !parts[VALUE].len ||
      memcmp(parts[KEY].data, "location", parts[KEY].len) != 0)
    return TY_OK;
  ty_text_append(w.locations, (const char *)parts[VALUE].data, parts[VALUE].len);
  ty_text_add(w.locations, "\n");
  return TY_OK;
}

static ty_status check_message(walk *w, const ProtobufCMessageDescriptor *kind, const uint8_t *end,
                               int level) {
  if (level > TY_ONNX_MOST_LEVELS)
    return ty_fail(TY_RESOURCE_EXHAUSTED, "its messages are nested over %d deep",
                   TY_ONNX_MOST_LEVELS);
  while (w->at < end) {
    if (++w->fields > MOST_FIELDS)
      return ty_fail(TY_RESOURCE_EXHAUSTED, "it has over %d fields", MOST_FIELDS);
    uint64_t key = 0, length = 0;
    TY_TRY(read_field(w, end, level, &key, &length));
    const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(kind, key >> 3);
    if (w->locations && field && strcmp(field->name, "external_data") == 0)
      TY_TRY(note_location(*w, w->at + length, level + 1));
    if (!field || field->type != PROTOBUF_C_TYPE_MESSAGE) w->at += length;
    else TY_TRY(check_message(w, field->descriptor, w->at + length, level + 1));
  }
  return TY_OK;
}

void ty_onnx_list_external(const void *bytes, size_t size, ty_text *locations) {
  walk w = {.first = bytes, .at = bytes, .locations = locations};
  ty_error_free(check_message(&w, &onnx__model_proto__descriptor, w.first + size, 1));
}

static void *allocate(void *owner, size_t bytes) {
  ty_onnx_reader *reader = owner;
  void *memory = bytes < reader->room ? ty_arena_alloc(&reader->arena, bytes + 1) : NULL;
  reader->room = memory ? reader->room - bytes : 0;
  return memory;
}

static void leave_to_arena(void *owner, void *memory) {}

ty_status ty_onnx_unpack(ty_onnx_reader *reader, const ProtobufCMessageDescriptor *kind,
                         const void *bytes, size_t size, ProtobufCMessage **message) {
  walk w = {.first = bytes, .at = bytes};
  TY_TRY(check_message(&w, kind, w.first + size, 1));
  reader->room = GROWTH * size + SPARE_BYTES;
  ProtobufCAllocator allocator = {allocate, leave_to_arena, reader};
  *message = protobuf_c_message_unpack(kind, &allocator, size, bytes);
  if (*message) return TY_OK;
  if (!reader->room)
    return ty_fail(TY_RESOURCE_EXHAUSTED, "its %zu bytes take too much memory to unpack", size);
  return TY_INVALID("it is damaged, or not an ONNX file: its fields are not those of a %s",
                    kind->short_name);
}

ty_status ty_onnx_open(const char *path, int *file, int64_t *size, uint64_t *identity) {
  struct stat info;
  *file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (*file < 0)
    return ty_fail(errno == ENOENT ? TY_NOT_FOUND : TY_EXTERNAL, "%s", strerror(errno));
  if (fstat(*file, &info) != 0 || !S_ISREG(info.st_mode)) {
    close(*file);
    return TY_INVALID("it is not a regular file");
  }
  *size = info.st_size;
  *identity = ty_hash_mix(info.st_dev, info.st_ino);
  return TY_OK;
}

static ty_status unpack_whole(ty_onnx_reader *reader, const ProtobufCMessageDescriptor *kind,
                              ty_file *file, ProtobufCMessage **message) {
  if (!file->size) return TY_INVALID("the file is empty");
  if (file->size > INT32_MAX)
    return ty_hint(ty_fail(TY_RESOURCE_EXHAUSTED, "it is over the 2 GiB that an ONNX file can be"),
                   "a larger model keeps its weights as external data");
  TY_TRY(ty_file_hold(file, file->size));
  return ty_onnx_unpack(reader, kind, file->bytes, file->size, message);
}

ty_status ty_onnx_unpack_file(ty_onnx_reader *reader, const ProtobufCMessageDescriptor *kind,
                              const char *path, ProtobufCMessage **message) {
  struct stat info;
  if (stat(path, &info) == 0 && !S_ISREG(info.st_mode))
    return TY_INVALID("it is not a regular file");
  ty_file file;
  reader->path = path;
  ty_status status = ty_file_open(path, &file);
  return ty_file_close(&file, status ? status : unpack_whole(reader, kind, &file, message));
}

void ty_onnx_close(ty_onnx_reader *reader) {
  ty_arena_free(&reader->arena);
  ty_map_free(&reader->data_files);
  *reader = (ty_onnx_reader){0};
}
#else
void ty_onnx_list_external(const void *bytes, size_t size, ty_text *locations) {}
#endif
