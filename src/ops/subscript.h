// Reading and replacing the part of a tensor that an index picks, by the rules of NumPy.
#pragma once

#include "src/build/compose.h"

typedef enum ty_pick_kind {
  TY_PICK_ALL,
  TY_PICK_RANGE,    // `from`, `to` and `step`, as for `ty_slice`
  TY_PICK_POSITION, // `from`; the axis goes
  TY_PICK_TENSOR,   // indices, or a mask over as many axes as it has
} ty_pick_kind;

typedef struct ty_pick {
  ty_pick_kind kind;
  ty_value *from, *to, *tensor;
  int64_t step;
} ty_pick;

// Picks for the leading axes.
typedef struct ty_index {
  int count;
  ty_pick picks[TY_MAX_RANK];
} ty_index;

static inline bool ty_is_mask(const ty_pick *pick) {
  return pick->kind == TY_PICK_TENSOR && ty_dtype_of(pick->tensor) == TY_BOOL;
}

ty_value *ty_subscript(ty_builder *b, ty_value *x, const ty_index *index);
// `value` broadcasts to the part. Only views follow the last write, so that may be deferred.
ty_value *ty_put(ty_builder *b, ty_value *x, const ty_index *index, ty_value *value);
