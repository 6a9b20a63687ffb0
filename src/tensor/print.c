// Tensors as text for people.
#include <inttypes.h>
#include <stdio.h>

#include "src/base/alloc.h"
#include "src/tensor/tensor.h"

enum { SHOWN_WHOLE = 256, EDGE = 3, DIGITS = 6, LINE_WIDTH = 80 };

typedef struct printer {
  ty_text *out; // NULL while measuring
  const ty_tensor *tensor;
  int64_t edge; // items shown at each end of a long axis
  int width;    // of the widest element
  int length;   // of all elements without padding, each with its separator
  int shown;    // items of the last axis on this line so far
} printer;

static ty_phrase show_element(ty_dtype dtype, const void *element) {
  if (ty_is_float(dtype)) return ty_show_number(ty_load_double(dtype, element), DIGITS);
  ty_whole value = ty_load_whole(dtype, element);
  if (dtype == TY_BOOL) return value.magnitude ? (ty_phrase){"true"} : (ty_phrase){"false"};
  ty_phrase shown;
  snprintf(shown.text, sizeof shown.text, "%s%" PRIu64, value.is_negative ? "-" : "",
           value.magnitude);
  return shown;
}

static void put(printer *p, const char *string) {
  if (p->out) ty_text_add(p->out, string);
}

static int items_per_line(const printer *p) {
  return (LINE_WIDTH - 2 * p->tensor->type.rank) / (p->width + 2);
}

static void separate(printer *p, int axis) {
  if (!p->out) return;
  if (axis + 1 == p->tensor->type.rank && ++p->shown < items_per_line(p)) {
    put(p, ", ");
    return;
  }
  ty_text_printf(p->out, ",\n%*s", axis + 1, "");
  p->shown = 0;
}

static void measure(printer *p, int width) {
  p->width = TY_MAX(p->width, width);
  p->length += width + 2;
}

static void write_axis(printer *p, int axis, const char *data) {
  const ty_type *type = &p->tensor->type;
  if (axis == type->rank) {
    ty_phrase shown = show_element(type->dtype, data);
    if (p->out) ty_text_printf(p->out, "%*s", p->width, shown.text);
    else measure(p, (int)strlen(shown.text));
    return;
  }
  put(p, "{");
  for (int64_t i = 0, size = type->shape[axis]; i < size; i++) {
    if (i) separate(p, axis);
    if (i == p->edge && size > 2 * p->edge) {
      put(p, "...");
      separate(p, axis);
      i = size - p->edge;
    }
    write_axis(p, axis + 1, data + i * p->tensor->strides[axis] * ty_dtype_size(type->dtype));
  }
  put(p, "}");
}

static void write_dense(ty_text *out, const ty_tensor *tensor) {
  int64_t count = ty_numel(&tensor->type), rank = tensor->type.rank;
  printer p = {.tensor = tensor, .edge = count <= SHOWN_WHOLE ? count : rank > 3 ? 1 : EDGE};
  if (!count) {
    ty_text_add(out, " {}");
    return;
  }
  write_axis(&p, 0, tensor->data);
  // A short vector follows its type, and has nothing to be aligned with.
  bool is_short = rank <= 1 && p.length <= LINE_WIDTH;
  if (is_short) p.width = 0;
  ty_text_add(out, is_short ? " " : "\n");
  p.out = out;
  write_axis(&p, 0, tensor->data);
}

void ty_tensor_write(ty_text *out, const ty_tensor *tensor) {
  static const char *const labels[TY_KIND_COUNT][3] = {[TY_COO] = {"indices", "values"},
                                                       [TY_CSR] = {"offsets", "columns", "values"},
                                                       [TY_ROWS] = {"rows", "values"}};
  ty_kind kind = tensor->type.kind;
  ty_type_write(out, &tensor->type, NULL);
  if (kind == TY_DENSE) write_dense(out, tensor);
  if (kind == TY_ARRAY) ty_text_printf(out, " of length %" PRId64, tensor->length);
  for (int i = 0; i < 3 && labels[kind][i]; i++) {
    ty_text_printf(out, "\n%s: ", labels[kind][i]);
    ty_tensor_write(out, ty_tensor_part(tensor, i));
  }
}
