// Which ops an engine may be offered, and the shapes inside an `engine` op.
#include "src/lower/engine.h"

enum { NO_SIZES = INT32_MAX };

// Besides element-wise ones. Absent are draws, since the stream is Tycho's; `scatter`, since ONNX
// does not say which repeat stays; and ops whose shapes depend on data.
static const struct {
  ty_op_id id;
  int first_size;
  bool is_guarded;
} possible[] = {
    {TY_OP_identity, NO_SIZES},
    {TY_OP_detach, NO_SIZES},
    {TY_OP_size, NO_SIZES},
    {TY_OP_permute, NO_SIZES},
    {TY_OP_concat, NO_SIZES},
    {TY_OP_iota, 0},
    {TY_OP_check_shape, 1},
    {TY_OP_reshape, 1},
    {TY_OP_expand, 1},
    {TY_OP_sum_to, 1},
    {TY_OP_slice, 1},
    {TY_OP_put_slice, 2},
    {TY_OP_convolve_to_image, 2},
    {TY_OP_take, NO_SIZES, true},
    {TY_OP_sparse_take, NO_SIZES, true},
    {TY_OP_gather, NO_SIZES, true},
    {TY_OP_index_add, NO_SIZES, true},
    {TY_OP_scatter_add, NO_SIZES, true},
    {TY_OP_sum, NO_SIZES},
    {TY_OP_prod, NO_SIZES},
    {TY_OP_max, NO_SIZES},
    {TY_OP_min, NO_SIZES},
    {TY_OP_argmax, NO_SIZES},
    {TY_OP_argmin, NO_SIZES},
    {TY_OP_cumsum, NO_SIZES},
    {TY_OP_ranking, NO_SIZES},
    {TY_OP_matmul, NO_SIZES},
    {TY_OP_softmax, NO_SIZES},
    {TY_OP_log_softmax, NO_SIZES},
    {TY_OP_layer_norm, NO_SIZES},
    {TY_OP_attention, NO_SIZES},
    {TY_OP_convolve, NO_SIZES},
    {TY_OP_max_pool2d, NO_SIZES},
    {TY_OP_avg_pool2d, NO_SIZES},
};

static bool are_dense(ty_value *const *values, int count) {
  for (int i = 0; i < count; i++)
    if (ty_type_of(values[i])->kind != TY_DENSE) return false;
  return true;
}

// The second result of `attention` is for its gradient, and has no ONNX form.
static bool gives_one(const ty_op *op) {
  for (int i = 1; i < op->n_out; i++)
    if (op->out[i]->uses) return false;
  return op->n_out > 0;
}

static bool has_ceil_mode(const ty_op *op) {
  const ty_attr *attr = op->attrs;
  for (const ty_param *param = op->def->params; param->name; attr += !ty_is_operand(param++))
    if (strcmp(param->name, "ceil_mode") == 0) return attr->i;
  return false;
}

// ONNX leaves open what becomes of a float that no integer holds, and runtimes disagree on how to
// average a window that hangs over the edge.
static bool means_otherwise(const ty_op *op) {
  if (ty_op_is(op, TY_OP_avg_pool2d)) return has_ceil_mode(op);
  return ty_op_is(op, TY_OP_cast) && ty_is_float(ty_type_of(op->in[0])->dtype) &&
         ty_is_integer(ty_type_of(op->out[0])->dtype);
}

ty_engine_terms ty_engine_terms_of(const ty_op *op) {
  if (!op->n_in || !gives_one(op) || op->n_blocks || !are_dense(op->in, op->n_in) ||
      !are_dense(op->out, op->n_out) || means_otherwise(op))
    return (ty_engine_terms){0};
  if (op->def->traits & TY_ELEMENTWISE) {
    bool divides = ty_op_is(op, TY_OP_idiv) || ty_op_is(op, TY_OP_mod);
    return (ty_engine_terms){true, divides && !ty_is_float(ty_type_of(op->out[0])->dtype),
                             NO_SIZES};
  }
  for (size_t i = 0; i < TY_COUNT(possible); i++)
    if (ty_op_is(op, possible[i].id))
      return (ty_engine_terms){true, possible[i].is_guarded, possible[i].first_size};
  return (ty_engine_terms){0};
}

bool ty_is_scalar_arithmetic(const ty_op *op) {
  return (op->def->traits & TY_ELEMENTWISE || ty_op_is(op, TY_OP_identity)) &&
         ty_type_of(op->out[0])->kind == TY_DENSE && ty_type_of(op->out[0])->rank == 0;
}

typedef struct walk {
  ty_call *outer;
  ty_runtime runtime;
  ty_tensor *values; // by serial; they have data if they are constants or known scalars
  ty_map sizes;      // by symbol
  ty_arena arena;
} walk;

// The passes, and so the model, took sizes with one symbol to be equal. A cut can make them differ.
static ty_status check_sizes(walk *w, const ty_value *value) {
  const ty_type *declared = ty_type_of(value);
  ty_type *actual = &w->values[value->serial].type;
  bool agrees = ty_shapes_agree(declared, actual);
  for (int axis = 0; axis < declared->rank && agrees; axis++) {
    if (!ty_is_symbol(declared->shape[axis])) continue;
    const int64_t *known = ty_map_get(&w->sizes, declared->shape[axis]);
    if (known) agrees = *known == actual->shape[axis];
    else if (!ty_map_set(&w->sizes, declared->shape[axis], &actual->shape[axis]))
      return ty_out_of_memory();
  }
  return agrees ? TY_OK : TY_INVALID("a value is %s, unlike what was built", TY_SHOW(actual));
}

static ty_status infer_member(walk *w, const ty_op *op) {
  ty_tensor **in = TY_NEW(&w->arena, ty_tensor *, op->n_in + op->n_out);
  if (!in) return ty_out_of_memory();
  ty_tensor **out = in + op->n_in;
  for (int i = 0; i < op->n_out; i++) out[i] = &w->values[op->out[i]->serial];
  if (!op->n_in) return w->values[op->out[0]->serial] = ty_tensor_share(&op->out[0]->tensor), TY_OK;
  bool is_known = ty_is_scalar_arithmetic(op);
  for (int i = 0; i < op->n_in; i++)
    is_known &= (in[i] = &w->values[op->in[i]->serial])->data != NULL;
  ty_call call = {in, out, op->n_in, op->n_out, op->attrs, &w->runtime, &w->arena};
  TY_TRY(is_known || ty_op_is(op, TY_OP_size) ? ty_evaluate(op->def, &call)
                                              : op->def->infer(&call));
  w->outer->guessed |= call.guessed;
  if (call.guessed) return TY_OK;
  TY_TRY(ty_check_extent(&w->values[op->out[0]->serial].type));
  return check_sizes(w, op->out[0]);
}

static ty_status infer_block(walk *w, const ty_block *block, bool *has_empty) {
  ty_call *call = w->outer;
  for (int i = 0; i < block->n_args; i++) {
    w->values[block->args[i]->serial] = ty_tensor_share(call->in[i]);
    TY_TRY(check_sizes(w, block->args[i]));
  }
  for (const ty_op *op = block->first; op->next && !call->guessed; op = op->next)
    TY_TRY(infer_member(w, op));
  for (int i = 0; i < block->n_numbered; i++) *has_empty |= ty_numel(&w->values[i].type) == 0;
  for (int i = 0; i < call->n_out && !call->guessed; i++)
    call->out[i]->type = w->values[block->last->in[i]->serial].type;
  return TY_OK;
}

ty_status ty_engine_infer(const ty_op *op, ty_call *call, bool *has_empty) {
  const ty_block *block = op->blocks[0];
  walk w = {call, *call->runtime, ty_alloc_zeroed(block->n_numbered, sizeof(ty_tensor))};
  if (!w.values) return ty_out_of_memory();
  w.runtime.native = NULL;
  call->guessed = *has_empty = false;
  ty_status status = infer_block(&w, block, has_empty);
  for (int i = 0; i < block->n_numbered; i++) ty_tensor_release(&w.values[i]);
  ty_free(w.values);
  ty_map_free(&w.sizes);
  ty_arena_free(&w.arena);
  return status;
}

void ty_engine_backend_destroy(ty_hosted *backend) { ty_free(backend); }

ty_engine_backend *ty_engine_backend_of(const ty_program *program, const char *backend) {
  for (; program && backend; program = program->source)
    for (size_t i = 0; i < program->hosted.count; i++) {
      ty_engine_backend *held = (ty_engine_backend *)program->hosted.items[i];
      if (held->hosted.destroy == ty_engine_backend_destroy && held->kernel.backend == backend)
        return held;
    }
  return NULL;
}
