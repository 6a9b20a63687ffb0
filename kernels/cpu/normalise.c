// softmax, log_softmax and layer_norm, which each normalise one axis.
#include <math.h>

#include "kernels/cpu/moves.h"
#include "kernels/cpu/rows.h"

enum { LONGEST_SHORT_ROW = 24 };

typedef struct job {
  const ty_call *call;
  int64_t width, inner, strip; // the axis has `width` elements, which lie `inner` apart
  bool logarithm;
  double empty;
} job;

static void run_rows(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const ty_tensor *in = j->call->in[0];
  const ty_row_loops *loops = ty_row_loops_for(j->call->runtime->isa, in->type.dtype);
  int64_t bytes = j->width * ty_dtype_size(in->type.dtype);
  loops->softmax((char *)j->call->out[0]->data + begin * bytes,
                 (const char *)in->data + begin * bytes, end - begin, j->width, j->logarithm,
                 j->empty);
}

// A short row would leave most of a vector empty, so a block of them is turned into columns.
static void run_short_rows(void *arg, int64_t begin, int64_t end, int worker) {
  enum { BLOCK = 64 };
  const job *j = arg;
  const ty_tensor *in = j->call->in[0];
  const ty_row_loops *loops = ty_row_loops_for(j->call->runtime->isa, in->type.dtype);
  const ty_moves *moves = TY_SIMD_PICK(ty_moves, j->call->runtime->isa);
  _Alignas(TY_ALIGNMENT) char block[LONGEST_SHORT_ROW * BLOCK * sizeof(double)];
  int64_t item = ty_dtype_size(in->type.dtype), bytes = j->width * item;
  for (int64_t row = begin; row < end; row += BLOCK) {
    int64_t count = TY_MIN(BLOCK, end - row);
    moves->matrix(block, (const char *)in->data + row * bytes,
                  &(ty_move_shape){j->width, count, item, {BLOCK * item, item}, {item, bytes}});
    loops->softmax_columns(block, block, j->width, BLOCK, count, j->logarithm, j->empty);
    moves->matrix((char *)j->call->out[0]->data + row * bytes, block,
                  &(ty_move_shape){count, j->width, item, {bytes, item}, {item, BLOCK * item}});
  }
}

static void run_columns(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const ty_tensor *in = j->call->in[0];
  const ty_row_loops *loops = ty_row_loops_for(j->call->runtime->isa, in->type.dtype);
  for (int64_t i = begin, strips = TY_CEIL_DIV(j->inner, j->strip); i < end; i++) {
    int64_t left = i % strips * j->strip;
    int64_t at = (i / strips * j->width * j->inner + left) * ty_dtype_size(in->type.dtype);
    loops->softmax_columns((char *)j->call->out[0]->data + at, (const char *)in->data + at,
                           j->width, j->inner, TY_MIN(j->strip, j->inner - left), j->logarithm,
                           j->empty);
  }
}

static ty_status run(const ty_call *call, bool logarithm) {
  const ty_type *type = &call->in[0]->type;
  if (!ty_numel(type)) return TY_OK;
  int axis = (int)TY_ATTR(call, softmax, axis).i;
  int64_t outer = ty_size_product(type, 0, axis),
          inner = ty_size_product(type, axis + 1, type->rank);
  job j = {call,      type->shape[axis],
           inner,     TY_MIN(ty_strip_for(outer, inner), inner),
           logarithm, !logarithm && TY_ATTR(call, softmax, empty_is_nan).i ? NAN : 0};
  ty_parallel(call->runtime->threads, outer * TY_CEIL_DIV(inner, j.strip),
              ty_grain(4 * j.width * j.strip + 32),
              inner > 1                      ? run_columns
              : j.width <= LONGEST_SHORT_ROW ? run_short_rows
                                             : run_rows,
              &j);
  return TY_OK;
}

static ty_status run_softmax(ty_call *call) { return run(call, false); }
static ty_status run_log_softmax(ty_call *call) { return run(call, true); }

static void normalise_rows(void *arg, int64_t begin, int64_t end, int worker) {
  const ty_call *call = arg;
  const ty_type *type = &call->in[0]->type;
  ty_row_norm norm = {call->n_in > 1 ? call->in[1]->data : NULL,
                      call->n_in > 2 ? call->in[2]->data : NULL, type->shape[type->rank - 1],
                      TY_ATTR(call, layer_norm, eps).f, TY_ATTR(call, layer_norm, formula).i};
  int64_t at = begin * norm.width * ty_dtype_size(type->dtype);
  ty_row_loops_for(call->runtime->isa, type->dtype)
      ->layer_norm((char *)call->out[0]->data + at, (const char *)call->in[0]->data + at,
                   end - begin, &norm);
}

static ty_status run_layer_norm(ty_call *call) {
  const ty_type *type = &call->in[0]->type;
  int64_t width = type->shape[type->rank - 1];
  if (width)
    ty_parallel(call->runtime->threads, ty_numel(type) / width,
                ty_grain_among(call->runtime->threads, ty_numel(type) / width, 2 * width + 32),
                normalise_rows, call);
  return TY_OK;
}

const ty_kernel ty_cpu_normalise_kernels[] = {
    {TY_OP_softmax, TY_FLOATS, .run = run_softmax},
    {TY_OP_log_softmax, TY_FLOATS, .run = run_log_softmax},
    {TY_OP_layer_norm, TY_FLOATS, .run = run_layer_norm},
    {0},
};
