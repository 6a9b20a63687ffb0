// From the bytes of an ONNX file to messages. protobuf-c recurses as deep as its input nests,
// allocates what that asks for, and copies all of it. So the file is walked first, and protobuf-c
// gets an outline of it without the elements of tensors, and an allocator that has a budget.
#include "src/formats/onnx.h"

#ifdef TY_HAVE_ONNX
#include <inttypes.h>
#include <sys/stat.h>

// A packed integer of one byte unpacks to eight.
enum { MOST_FIELDS = 1 << 22, GROWTH = 9, SPARE_BYTES = 256 << 20 };
enum { WINDOW = 8192, LENGTH_BYTES = 5 };

typedef struct walk {
  const ty_file *file;
  uint64_t at;
  int64_t fields;
  ty_text outline;
  ty_text *locations; // if not NULL, it gets those of external data
  ty_onnx_range seen; // the part of the file that is in the window
  uint8_t window[WINDOW];
} walk;

// A field whose key has been read, and `length` bytes of which remain. A varint has none left.
typedef struct field {
  uint64_t key, length, varint;
} field;

static ty_status damaged(const walk *w) {
  return TY_INVALID("it is damaged, or not an ONNX file: no field can be read at byte %" PRIu64,
                    w->at);
}

static ty_status overrun(const walk *w, uint64_t end, int level) {
  if (level > 1) return damaged(w);
  return TY_INVALID("it is cut off, or not an ONNX file: a field runs past its %" PRIu64 " bytes",
                    end);
}

// Moves the window, if the next byte lies outside it.
static ty_status look_ahead(walk *w) {
  if (w->at - w->seen.offset < w->seen.size) return TY_OK;
  w->seen = (ty_onnx_range){w->at, TY_MIN(WINDOW, w->file->size - w->at)};
  return ty_file_read(w->file, w->at, w->window, w->seen.size);
}

static ty_status copy_bytes(walk *w, uint64_t length, ty_text *to) {
  for (uint64_t end = w->at + length, count; w->at < end; w->at += count) {
    TY_TRY(look_ahead(w));
    count = TY_MIN(end, w->seen.offset + w->seen.size) - w->at;
    ty_text_append(to, (const char *)w->window + (w->at - w->seen.offset), count);
  }
  return TY_OK;
}

static ty_status read_varint(walk *w, uint64_t end, int level, uint64_t *value) {
  *value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    if (w->at == end) return overrun(w, end, level);
    TY_TRY(look_ahead(w));
    uint8_t byte = w->window[w->at++ - w->seen.offset];
    *value |= (uint64_t)(byte & 0x7F) << shift;
    if (!(byte & 0x80)) return TY_OK;
  }
  return damaged(w);
}

// In at least `width` bytes. Gives their number.
static size_t encode_varint(char *bytes, uint64_t value, size_t width) {
  size_t count = 0;
  for (; value >= 0x80 || count + 1 < width; value >>= 7) bytes[count++] = (char)(value | 0x80);
  bytes[count] = (char)value;
  return count + 1;
}

static void put_varint(walk *w, uint64_t value, size_t width) {
  char bytes[10];
  ty_text_append(&w->outline, bytes, encode_varint(bytes, value, width));
}

static ty_status read_field(walk *w, uint64_t end, int level, field *f) {
  *f = (field){0};
  TY_TRY(read_varint(w, end, level, &f->key));
  if (f->key >> 3 == 0 || f->key > UINT32_MAX) return damaged(w);
  switch (f->key & 7) {
  case PROTOBUF_C_WIRE_TYPE_VARINT: return read_varint(w, end, level, &f->varint);
  case PROTOBUF_C_WIRE_TYPE_64BIT: f->length = 8; break;
  case PROTOBUF_C_WIRE_TYPE_32BIT: f->length = 4; break;
  case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED: TY_TRY(read_varint(w, end, level, &f->length)); break;
  default: return damaged(w);
  }
  return f->length > end - w->at ? overrun(w, end, level) : TY_OK;
}

// With the walk at an entry of a tensor's external data.
static ty_status note_location(walk *w, uint64_t end, int level) {
  enum { KEY = 1, VALUE };
  ty_text parts[VALUE + 1] = {0}; // the first takes other fields
  ty_status status = TY_OK;
  for (field f; w->at < end && !status;) {
    status = read_field(w, end, level, &f);
    if (!status) status = copy_bytes(w, f.length, &parts[f.key >> 3 <= VALUE ? f.key >> 3 : 0]);
  }
  if (!status && parts[VALUE].length && strcmp(ty_text_string(&parts[KEY]), "location") == 0) {
    ty_text_append(w->locations, parts[VALUE].data, parts[VALUE].length);
    ty_text_add(w->locations, "\n");
  }
  for (int i = 0; i <= VALUE; i++) ty_text_free(&parts[i]);
  return status;
}

// For the fields of a tensor that hold its elements as they lie in memory; 0 for any other.
static uint64_t element_size(const ProtobufCMessageDescriptor *kind,
                             const ProtobufCFieldDescriptor *known) {
  if (!known || kind != &onnx__tensor_proto__descriptor) return 0;
  if (known->type == PROTOBUF_C_TYPE_FLOAT) return sizeof(float);
  if (known->type == PROTOBUF_C_TYPE_DOUBLE) return sizeof(double);
  return known->offset == offsetof(Onnx__TensorProto, raw_data);
}

static ty_status outline_elements(walk *w, field f, uint64_t size) {
  bool is_packed = (f.key & 7) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
  if (is_packed ? f.length % size : f.length != size) return damaged(w);
  ty_onnx_range range = {w->at, f.length};
  put_varint(w, f.key >> 3 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, 1);
  put_varint(w, sizeof range, 1);
  ty_text_append(&w->outline, (const char *)&range, sizeof range);
  w->at += f.length;
  return TY_OK;
}

static ty_status outline_plain(walk *w, field f) {
  put_varint(w, f.key, 1);
  if ((f.key & 7) == PROTOBUF_C_WIRE_TYPE_VARINT) put_varint(w, f.varint, 1);
  if ((f.key & 7) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) put_varint(w, f.length, 1);
  return copy_bytes(w, f.length, &w->outline);
}

static ty_status outline_message(walk *w, const ProtobufCMessageDescriptor *kind, uint64_t end,
                                 int level);

// Its length is known only afterwards, so that has a fixed width.
static ty_status outline_nested(walk *w, const ProtobufCMessageDescriptor *kind, field f,
                                int level) {
  if ((f.key & 7) != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) return outline_plain(w, f);
  put_varint(w, f.key, 1);
  put_varint(w, 0, LENGTH_BYTES);
  size_t start = w->outline.length;
  TY_TRY(outline_message(w, kind, w->at + f.length, level));
  if (w->outline.failed) return ty_out_of_memory();
  encode_varint(w->outline.data + start - LENGTH_BYTES, w->outline.length - start, LENGTH_BYTES);
  return TY_OK;
}

static ty_status outline_message(walk *w, const ProtobufCMessageDescriptor *kind, uint64_t end,
                                 int level) {
  if (level > TY_ONNX_MOST_LEVELS)
    return ty_fail(TY_RESOURCE_EXHAUSTED, "its messages are nested over %d deep",
                   TY_ONNX_MOST_LEVELS);
  for (field f; w->at < end;) {
    if (++w->fields > MOST_FIELDS)
      return ty_fail(TY_RESOURCE_EXHAUSTED, "it has over %d fields", MOST_FIELDS);
    TY_TRY(read_field(w, end, level, &f));
    const ProtobufCFieldDescriptor *known =
        protobuf_c_message_descriptor_get_field(kind, f.key >> 3);
    uint64_t size = element_size(kind, known);
    if (size) TY_TRY(outline_elements(w, f, size));
    else if (!known || known->type != PROTOBUF_C_TYPE_MESSAGE) TY_TRY(outline_plain(w, f));
    else if (w->locations && strcmp(known->name, "external_data") == 0)
      TY_TRY(note_location(w, w->at + f.length, level + 1));
    else TY_TRY(outline_nested(w, known->descriptor, f, level + 1));
  }
  return w->outline.failed ? ty_out_of_memory() : TY_OK;
}

static ty_status outline_file(walk *w, const ProtobufCMessageDescriptor *kind) {
  if (w->file->size <= INT32_MAX) return outline_message(w, kind, w->file->size, 1);
  return ty_hint(ty_fail(TY_RESOURCE_EXHAUSTED, "it is over the 2 GiB that an ONNX file can be"),
                 "a larger model keeps its weights as external data");
}

void ty_onnx_list_external(const ty_file *file, ty_text *locations) {
  walk w = {file, .locations = locations};
  ty_error_free(outline_file(&w, &onnx__model_proto__descriptor));
  ty_text_free(&w.outline);
}

static void *allocate(void *owner, size_t bytes) {
  ty_onnx_reader *reader = owner;
  void *memory = bytes < reader->room ? ty_arena_alloc(&reader->arena, bytes + 1) : NULL;
  reader->room = memory ? reader->room - bytes : 0;
  return memory;
}

static void leave_to_arena(void *owner, void *memory) {}

ty_status ty_onnx_unpack(ty_onnx_reader *reader, const ProtobufCMessageDescriptor *kind,
                         ProtobufCMessage **message) {
  size_t size = reader->file.size;
  if (!size && reader->path) return TY_INVALID("the file is empty");
  walk w = {&reader->file};
  ty_status status = outline_file(&w, kind);
  reader->room = GROWTH * size + SPARE_BYTES;
  ProtobufCAllocator allocator = {allocate, leave_to_arena, reader};
  if (!status)
    *message = protobuf_c_message_unpack(kind, &allocator, w.outline.length,
                                         (const uint8_t *)w.outline.data);
  ty_text_free(&w.outline);
  if (status || *message) return status;
  if (!reader->room)
    return ty_fail(TY_RESOURCE_EXHAUSTED, "its %zu bytes take too much memory to unpack", size);
  return TY_INVALID("it is damaged, or not an ONNX file: its fields are not those of a %s",
                    kind->short_name);
}

ty_status ty_onnx_open(const char *path, int threads, ty_file *file, uint64_t *identity) {
  struct stat info = {0};
  *file = (ty_file){.descriptor = -1};
  if (stat(path, &info) == 0 && !S_ISREG(info.st_mode))
    return TY_INVALID("it is not a regular file");
  if (identity) *identity = ty_hash_mix(info.st_dev, info.st_ino);
  return ty_file_open(path, threads, file);
}

ty_status ty_onnx_close(ty_onnx_reader *reader, ty_status status) {
  status = ty_file_close(&reader->file, status);
  ty_arena_free(&reader->arena);
  ty_map_free(&reader->data_files);
  *reader = TY_ONNX_READER;
  return status;
}
#else
void ty_onnx_list_external(const ty_file *file, ty_text *locations) {}
#endif
