#include "src/tensor/type.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "src/base/alloc.h"

ty_type ty_dense_type(ty_dtype dtype, int rank, const int64_t *shape) {
  assert(rank >= 0 && rank <= TY_MAX_RANK);
  ty_type type = {.dtype = dtype, .rank = rank};
  for (int i = 0; i < rank; i++) type.shape[i] = shape[i];
  return type;
}

ty_type ty_array_type(const ty_type *element) {
  ty_type array = *element;
  array.element = ty_leaf_kind(element);
  array.kind = TY_ARRAY;
  array.depth++;
  return array;
}

ty_type ty_element_type(const ty_type *array) {
  ty_type element = *array;
  if (--element.depth == 0) {
    element.kind = element.element;
    element.element = TY_DENSE;
  }
  return element;
}

int64_t ty_size_product(const ty_type *type, int from, int to) {
  assert(from >= 0 && to <= type->rank);
  uint64_t product = 1;
  for (int i = from; i < to; i++) {
    if (type->shape[i] < 0) return TY_UNKNOWN;
    product *= (uint64_t)type->shape[i];
  }
  return (int64_t)product;
}

int64_t ty_padded_numel(const ty_type *type) {
  ty_type padded = *type;
  if (type->layout && type->shape[1] > 0)
    padded.shape[1] = TY_ROUND_UP(type->shape[1], ty_layout_block(type->layout));
  return ty_numel(&padded);
}

bool ty_type_is_static(const ty_type *type) {
  for (int i = 0; i < type->rank; i++)
    if (type->shape[i] < 0) return false;
  return true;
}

bool ty_same_shape(const ty_type *a, const ty_type *b) {
  if (a->rank != b->rank) return false;
  for (int i = 0; i < a->rank; i++)
    if (a->shape[i] != b->shape[i] || a->shape[i] == TY_UNKNOWN) return false;
  return true;
}

bool ty_shapes_agree(const ty_type *a, const ty_type *b) {
  if (a->rank != b->rank) return false;
  for (int i = 0; i < a->rank; i++)
    if (!ty_sizes_agree(a->shape[i], b->shape[i])) return false;
  return true;
}

static bool compare(const ty_type *a, const ty_type *b,
                    bool (*shapes_match)(const ty_type *, const ty_type *)) {
  if (a->kind != b->kind) return false;
  if (a->kind != TY_TUPLE)
    return a->dtype == b->dtype && a->depth == b->depth && a->element == b->element &&
           shapes_match(a, b);
  if (a->tuple.count != b->tuple.count) return false;
  for (int64_t i = 0; i < a->tuple.count; i++)
    if (!compare(&a->tuple.types[i], &b->tuple.types[i], shapes_match)) return false;
  return true;
}

bool ty_same_type(const ty_type *a, const ty_type *b) { return compare(a, b, ty_same_shape); }

bool ty_types_agree(const ty_type *a, const ty_type *b) { return compare(a, b, ty_shapes_agree); }

ty_status ty_check_extent(const ty_type *type) {
  int64_t extent = 16; // twice the widest element, for strides that run backwards
  extent *= ty_layout_block(type->layout);
  for (int i = 0; i < type->rank; i++)
    if (__builtin_mul_overflow(extent, TY_MAX(type->shape[i], 1), &extent))
      return ty_fail(TY_RESOURCE_EXHAUSTED, "%s is too large: its size in bytes overflows",
                     TY_SHOW(type));
  return TY_OK;
}

// A symbol beside a number above 1 must turn out to be that number or 1.
static int64_t broadcast_size(int64_t a, int64_t b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  return a < 0 && b < 0 ? TY_UNKNOWN : TY_MAX(a, b);
}

bool ty_broadcast(ty_type *result, const ty_type *other) {
  int missing = other->rank - result->rank;
  if (missing > 0) {
    for (int i = other->rank - 1; i >= 0; i--)
      result->shape[i] = i >= missing ? result->shape[i - missing] : 1;
    result->rank = other->rank;
  }
  int64_t *tail = result->shape + (result->rank - other->rank);
  for (int i = 0; i < other->rank; i++) {
    if (tail[i] != 1 && other->shape[i] != 1 && !ty_sizes_agree(tail[i], other->shape[i]))
      return false;
    tail[i] = broadcast_size(tail[i], other->shape[i]);
  }
  return true;
}

uint64_t ty_broadcast_axes(const ty_type *from, const ty_type *to) {
  uint64_t axes = 0;
  for (int axis = 0, own = from->rank - to->rank; axis < to->rank; axis++, own++)
    if (own < 0 || from->shape[own] != to->shape[axis]) axes |= 1ULL << axis;
  return axes;
}

const char *ty_kind_name(ty_kind kind) {
  static const char *const names[TY_KIND_COUNT] = {"dense", "coo", "csr", "rows", "array", "tuple"};
  return names[kind];
}

const char *ty_layout_name(ty_layout layout) {
  static const char *const names[TY_LAYOUT_COUNT] = {"plain", "nChw8c", "nChw16c"};
  return names[layout];
}

bool ty_layout_parse(const char *name, size_t length, ty_layout *layout) {
  for (int each = 0; each < TY_LAYOUT_COUNT; each++) {
    const char *known = ty_layout_name(each);
    if (strlen(known) != length || memcmp(known, name, length) != 0) continue;
    *layout = each;
    return true;
  }
  return false;
}

static void write_symbol(ty_text *out, const char *name) {
  if (name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")])
    ty_text_quote(out, name);
  else ty_text_add(out, name);
}

static void write_size(ty_text *out, int64_t size, const char *const *symbols) {
  if (size >= 0) ty_text_printf(out, "%" PRId64, size);
  else if (size == TY_UNKNOWN || !symbols) ty_text_add(out, "?");
  else if (symbols[ty_symbol_index(size)]) write_symbol(out, symbols[ty_symbol_index(size)]);
  else ty_text_printf(out, "?%zu", ty_symbol_index(size) + 1);
}

void ty_type_write(ty_text *out, const ty_type *type, const char *const *symbols) {
  if (type->kind != TY_DENSE) ty_text_printf(out, "%s<", ty_kind_name(type->kind));
  if (type->kind == TY_TUPLE) {
    for (int64_t i = 0; i < type->tuple.count; i++) {
      if (i) ty_text_add(out, ", ");
      ty_type_write(out, &type->tuple.types[i], symbols);
    }
  } else if (type->kind == TY_ARRAY) {
    ty_type element = ty_element_type(type);
    ty_type_write(out, &element, symbols);
  } else {
    ty_text_printf(out, "%s[", ty_dtype_name(type->dtype));
    for (int i = 0; i < type->rank; i++) {
      if (i) ty_text_add(out, ", ");
      write_size(out, type->shape[i], symbols);
    }
    ty_text_add(out, "]");
    if (type->layout) ty_text_printf(out, "{%s}", ty_layout_name(type->layout));
  }
  if (type->kind != TY_DENSE) ty_text_add(out, ">");
}

ty_phrase ty_show_type(const ty_type *type) {
  ty_text text = {0};
  ty_phrase shown;
  ty_type plain = *type; // a message reads the same on every backend
  plain.layout = TY_PLAIN;
  ty_type_write(&text, &plain, NULL);
  snprintf(shown.text, sizeof shown.text, "%s", ty_text_string(&text));
  ty_text_free(&text);
  return shown;
}
