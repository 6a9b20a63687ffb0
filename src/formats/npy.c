#include "src/formats/npy.h"

#include <inttypes.h>
#include <stdlib.h>

#include "src/formats/elements.h"

enum { MAGIC_SIZE = sizeof TY_NPY_MAGIC - 1, LARGEST_HEADER = 1 << 20, HEADER_STEP = 64 };

typedef struct header {
  char *next;
  bool big_endian, fortran_order, has_dtype, has_order, has_shape;
  bool is_unsupported; // it is valid, but no tensor can hold what it describes
  ty_type type;
} header;

static bool take(header *h, const char *token) {
  h->next += strspn(h->next, " \t\r\n");
  if (strncmp(h->next, token, strlen(token)) != 0) return false;
  h->next += strlen(token);
  return true;
}

// NULL if no string comes next.
static const char *take_string(header *h) {
  if (!take(h, "'") && !take(h, "\"")) return NULL;
  char *start = h->next, *end = strchr(start, start[-1]);
  if (!end) return NULL;
  *end = 0;
  h->next = end + 1;
  return start;
}

static ty_status damaged(const char *wanted) {
  return TY_INVALID("its header is damaged: it lacks %s", wanted);
}

static ty_status parse_descr(header *h) {
  h->is_unsupported = take(h, "[");
  if (h->is_unsupported)
    return ty_hint(ty_fail(TY_UNIMPLEMENTED, "it holds records, which a tensor cannot"),
                   "save each field as an array of its own");
  const char *descr = take_string(h);
  if (!descr || !*descr) return damaged("a dtype");
  const char *code = descr + (strchr("<>|=", *descr) != NULL);
  h->big_endian = *descr == '>';
  h->has_dtype = ty_dtype_find(TY_NUMPY_NAMES, code, &h->type.dtype);
  if (h->has_dtype) return TY_OK;
  h->is_unsupported = true;
  if (*code == 'O')
    return ty_hint(TY_INVALID("it holds pickled Python objects, and loading those would run code"),
                   "save arrays of numbers, with allow_pickle=False");
  const char *what = *code == 'c'                   ? "complex numbers"
                     : *code == 'U' || *code == 'S' ? "strings"
                     : *code == 'M' || *code == 'm' ? "dates or durations"
                                                    : "elements";
  return ty_fail(TY_UNIMPLEMENTED, "it holds %s of the type '%.20s', for which there is no dtype",
                 what, descr);
}

static void parse_order(header *h) {
  h->fortran_order = take(h, "True");
  h->has_order = h->fortran_order || take(h, "False");
}

static ty_status parse_shape(header *h) {
  if (!take(h, "(")) return damaged("a shape");
  h->has_shape = true;
  for (h->type.rank = 0; !take(h, ")");) {
    size_t digits = strspn(h->next, "0123456789");
    if (digits == 0 || digits > 18) return damaged("a valid shape");
    h->is_unsupported = h->type.rank == TY_MAX_RANK;
    if (h->is_unsupported)
      return TY_INVALID("it has more than the %d axes that a tensor may have", TY_MAX_RANK);
    h->type.shape[h->type.rank++] = strtoll(h->next, &h->next, 10);
    take(h, "L"); // from Python 2
    take(h, ",");
  }
  return TY_OK;
}

static ty_status parse_header(header *h) {
  if (!take(h, "{")) return damaged("a dictionary");
  for (; !take(h, "}"); take(h, ",")) {
    const char *key = take_string(h);
    if (!key || !take(h, ":")) return damaged("the end of its dictionary");
    if (strcmp(key, "descr") == 0) TY_TRY(parse_descr(h));
    else if (strcmp(key, "shape") == 0) TY_TRY(parse_shape(h));
    else if (strcmp(key, "fortran_order") == 0) parse_order(h);
    else return TY_INVALID("its header is damaged: it has the unknown key '%.40s'", key);
  }
  return h->has_dtype && h->has_order && h->has_shape
             ? TY_OK
             : damaged("one of descr, fortran_order and shape");
}

static ty_status read_header(ty_stream *stream, header *h) {
  unsigned char bytes[MAGIC_SIZE + 2];
  TY_TRY(ty_stream_read(stream, bytes, sizeof bytes, "header"));
  if (memcmp(bytes, TY_NPY_MAGIC, MAGIC_SIZE) != 0) return TY_INVALID("it is not an .npy file");
  int version = bytes[MAGIC_SIZE], width = version == 1 ? 2 : 4;
  if (version < 1 || version > 3)
    return ty_fail(TY_UNIMPLEMENTED, "it is an .npy file of version %d, not 1 to 3", version);
  TY_TRY(ty_stream_read(stream, bytes, width, "header"));
  size_t size = ty_little_endian(bytes, width);
  if (size > LARGEST_HEADER)
    return ty_fail(TY_RESOURCE_EXHAUSTED, "its header claims %s, over the limit of %s",
                   ty_show_bytes((double)size).text, ty_show_bytes(LARGEST_HEADER).text);
  char *text = h->next = ty_alloc_zeroed(size + 1, 1);
  if (!text) return ty_out_of_memory();
  ty_status status = ty_stream_read(stream, text, size, "header");
  if (!status) status = parse_header(h);
  stream->is_unsupported = h->is_unsupported;
  ty_free(text);
  return status;
}

ty_status ty_read_npy_stream(ty_heap *heap, ty_stream *stream, ty_tensor *tensor) {
  header h = {0};
  TY_TRY(read_header(stream, &h));
  tensor->type = h.type;
  TY_TRY(ty_read_elements(heap, stream, h.big_endian, tensor));
  for (int64_t axis = 0, stride = 1; axis < h.type.rank && h.fortran_order; axis++) {
    tensor->strides[axis] = stride;
    stride *= TY_MAX(h.type.shape[axis], 1);
  }
  return TY_OK;
}

ty_status ty_read_npy(ty_heap *heap, const ty_file *file, ty_tensor *tensor) {
  ty_stream stream;
  ty_status status = ty_stream_open(&stream, TY_STORED, file, 0, file->size);
  if (!status) status = ty_read_npy_stream(heap, &stream, tensor);
  ty_stream_close(&stream);
  return status;
}

ty_status ty_npy_header(const ty_type *type, ty_text *text) {
  const ty_dtype_info *dtype = &ty_dtypes[type->dtype];
  if (!dtype->numpy)
    return ty_hint(TY_INVALID("NumPy has no dtype for %s", TY_SHOW(type)),
                   "convert it with x:to \"f32\", or save a .safetensors file");
  static const char start[] = TY_NPY_MAGIC "\1\0\0\0"; // version 1.0, and room for a length
  ty_text_append(text, start, sizeof start - 1);
  ty_text_printf(text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                 dtype->size == 1 ? '|' : '<', dtype->numpy);
  for (int axis = 0; axis < type->rank; axis++)
    ty_text_printf(text, "%s%" PRId64, axis ? ", " : "", type->shape[axis]);
  ty_text_add(text, type->rank == 1 ? ",), }" : "), }");
  ty_text_printf(text, "%*s\n", (int)(HEADER_STEP - 1 - text->length % HEADER_STEP), "");
  if (text->failed) return ty_out_of_memory();
  uint16_t length = text->length - (sizeof start - 1);
  memcpy(text->data + MAGIC_SIZE + 2, &length, sizeof length);
  return TY_OK;
}

ty_status ty_write_npy(ty_output *out, const ty_tensor *tensor) {
  ty_text text = {0};
  ty_status status = ty_npy_header(&tensor->type, &text);
  if (!status) {
    ty_output_write(out, text.data, text.length);
    ty_output_write(out, tensor->data, ty_bytes(&tensor->type));
  }
  ty_text_free(&text);
  return status;
}
