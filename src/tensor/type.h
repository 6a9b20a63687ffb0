// The type of a value, the same in the IR and at run time: a kind, a dtype and a shape.
#pragma once

#include "src/base/status.h"
#include "src/tensor/dtype.h"
#include "src/tensor/place.h"

enum { TY_MAX_RANK = 8 };

typedef enum __attribute__((packed)) ty_kind {
  TY_DENSE,
  TY_COO,   // parts: indices [sparse axes, n], values [n]
  TY_CSR,   // parts: offsets [rows + 1], columns [n], values [n]
  TY_ROWS,  // parts: rows [n], values [n, ...]
  TY_ARRAY, // a list of values of one type; dtype and shape are the elements'
  TY_TUPLE, // a list of values of any types; it has no dtype or shape
  TY_KIND_COUNT
} ty_kind;

// How the elements of a dense tensor lie in memory. Only the values of a lowered program have other
// layouts than the plain one. A blocked layout is for `[batch, channels]` and one to three more
// axes: channels are gathered in blocks, which are the innermost axis, and zeros fill the last
// block. Strides mean nothing in it.
typedef enum __attribute__((packed)) ty_layout {
  TY_PLAIN,
  TY_NCHW8C,
  TY_NCHW16C,
  TY_LAYOUT_COUNT
} ty_layout;

#define TY_LAYOUT_BIT(layout) (1U << (layout))
#define TY_ANY_LAYOUT (TY_LAYOUT_BIT(TY_LAYOUT_COUNT) - 1)

// The channels in a block.
static inline int64_t ty_layout_block(ty_layout layout) { return layout ? 4 << layout : 1; }
const char *ty_layout_name(ty_layout layout);
// From the first `length` bytes of `name`. False if they name no layout.
bool ty_layout_parse(const char *name, size_t length, ty_layout *layout);

// A size is a number from 0 up, TY_UNKNOWN, or a symbol of a program. Two sizes with the same
// symbol are equal; symbols have no other algebra.
enum { TY_UNKNOWN = -1 };
static inline bool ty_is_symbol(int64_t size) { return size < TY_UNKNOWN; }
static inline int64_t ty_symbol_size(size_t index) { return -2 - (int64_t)index; }
static inline size_t ty_symbol_index(int64_t size) { return (size_t)(-2 - size); }
// False only if the two are sure to differ.
static inline bool ty_sizes_agree(int64_t a, int64_t b) { return a == b || a < 0 || b < 0; }

typedef struct ty_type {
  ty_kind kind;
  ty_dtype dtype;
  uint8_t rank;
  uint8_t depth;    // of an array: 1, or more for arrays of arrays
  ty_kind element;  // of an array: the kind of what is innermost
  ty_layout layout; // no comparison of types looks at it
  ty_place place;   // nor at this. Of a value that is not dense: where its tensors are wanted
  int32_t holds;    // of an i64 scalar in a program: the symbol that is its value, or 0
  union {
    int64_t shape[TY_MAX_RANK];
    struct {
      const struct ty_type *types;
      int64_t count;
    } tuple;
  };
} ty_type;

static inline bool ty_can_be_blocked(const ty_type *type) {
  return type->kind == TY_DENSE && type->rank >= 3 && type->rank <= 5;
}

ty_type ty_dense_type(ty_dtype dtype, int rank, const int64_t *shape);
static inline ty_type ty_scalar_type(ty_dtype dtype) { return (ty_type){.dtype = dtype}; }
ty_type ty_array_type(const ty_type *element);
ty_type ty_element_type(const ty_type *array);
// The innermost kind: of the value, or of what its arrays hold.
static inline ty_kind ty_leaf_kind(const ty_type *type) {
  return type->kind == TY_ARRAY ? type->element : type->kind;
}

// The product of the sizes of axes `from` up to `to`, or TY_UNKNOWN if one is not a number.
int64_t ty_size_product(const ty_type *type, int from, int to);
static inline int64_t ty_numel(const ty_type *type) { return ty_size_product(type, 0, type->rank); }
// The number of elements in memory, with those that fill a block.
int64_t ty_padded_numel(const ty_type *type);
static inline int64_t ty_bytes(const ty_type *type) {
  return ty_dtype_bytes(type->dtype, type->layout ? ty_padded_numel(type) : ty_numel(type));
}
bool ty_type_is_static(const ty_type *type);
bool ty_same_shape(const ty_type *a, const ty_type *b);
bool ty_same_type(const ty_type *a, const ty_type *b);
// False only if the two are sure to differ.
bool ty_shapes_agree(const ty_type *a, const ty_type *b);
bool ty_types_agree(const ty_type *a, const ty_type *b);
// Refuses a shape whose bytes overflow, so that no later arithmetic on it can.
ty_status ty_check_extent(const ty_type *type);
// Widens the shape of `result` by NumPy's rule. False if the two do not broadcast.
bool ty_broadcast(ty_type *result, const ty_type *other);
// The axes of `to`, a bit for each, along which `from` is repeated to give it.
uint64_t ty_broadcast_axes(const ty_type *from, const ty_type *to);

const char *ty_kind_name(ty_kind kind);
// "f32[64, batch]" or "f32[1, 8, 4, 4]{nChw8c}". `symbols` holds the names of symbols; without it
// they are all "?".
void ty_type_write(ty_text *out, const ty_type *type, const char *const *symbols);
ty_phrase ty_show_type(const ty_type *type);
#define TY_SHOW(type) (ty_show_type(type).text)
