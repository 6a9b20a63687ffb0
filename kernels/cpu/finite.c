// Looking for NaNs and infinities.
#include <math.h>

#include "kernels/cpu/moves.h"
#include "kernels/cpu/rows.h"
#include "kernels/cpu/services.h"
#include "src/runtime/loops.h"

enum { PIECE = 1024 };

typedef struct search {
  const ty_runtime *runtime;
  const ty_tensor *x;
  ty_walk walk;
  unsigned sought;
  atomic_bool found;
} search;

static bool is_in(const search *s, const void *data, int64_t count) {
  ty_dtype dtype = s->x->type.dtype;
  double sum; // most data is finite, and a finite sum shows that at the speed of memory
  if (!ty_is_half(dtype)) {
    ty_row_loops_for(s->runtime->isa, dtype)->rows[TY_FOLD_SUM](&sum, data, 1, 0, count);
    if (isfinite(ty_load_double(dtype, &sum))) return false;
  }
  for (int64_t i = 0; i < count; i++) {
    double element = ty_load_double(dtype, (const char *)data + i * s->walk.item);
    if (s->sought & (isnan(element) ? TY_NANS : isinf(element) ? TY_INFINITIES : 0)) return true;
  }
  return false;
}

static void search_pieces(void *arg, int64_t begin, int64_t end, int worker) {
  search *s = arg;
  bool is_flat = s->walk.rank == 1 && s->walk.strides[0] == 1;
  double copy[PIECE];
  for (int64_t at = begin; at < end; at += PIECE) {
    int64_t count = TY_MIN(PIECE, end - at);
    if (!is_flat) ty_walk_read(s->runtime->isa, &s->walk, s->x->data, at, count, copy);
    if (is_in(s, is_flat ? (const char *)s->x->data + at * s->walk.item : (const char *)copy,
              count)) {
      atomic_store(&s->found, true);
      return;
    }
  }
}

bool ty_cpu_holds(const ty_runtime *runtime, const ty_tensor *x, unsigned sought) {
  int64_t item = ty_dtype_size(x->type.dtype), count = ty_bytes(&x->type) / item;
  ty_walk walk = x->type.layout ? (ty_walk){1, item, {count}, {1}} : ty_walk_over(x, &x->type);
  search s = {runtime, x, walk, sought, false};
  ty_parallel(runtime->threads, count, ty_grain_among(runtime->threads, count, 1), search_pieces,
              &s);
  return s.found;
}
