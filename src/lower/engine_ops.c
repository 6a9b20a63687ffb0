// Which ops an engine may be offered, and the shapes inside an `engine` op.
#include "src/lower/engine.h"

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

ty_engine_use ty_engine_terms_of(const ty_op *op) {
  bool is_plain = op->n_in && gives_one(op) && !op->n_blocks && are_dense(op->in, op->n_in) &&
                  are_dense(op->out, op->n_out);
  return is_plain ? ty_engine_use_of(op) : TY_NOT_OFFERED;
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

// The passes, and so the model, assumed that sizes with one symbol are equal. Feeding a named value
// can make them differ.
static ty_status check_sizes(walk *w, const ty_value *value) {
  const ty_type *declared = ty_type_of(value);
  ty_type *actual = &w->values[value->slot].type;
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
  for (int i = 0; i < op->n_out; i++) out[i] = &w->values[op->out[i]->slot];
  if (!op->n_in) {
    w->values[op->out[0]->slot] = ty_tensor_share(&op->out[0]->tensor);
    return TY_OK;
  }
  bool is_known = ty_is_scalar_arithmetic(op);
  for (int i = 0; i < op->n_in; i++) {
    in[i] = &w->values[op->in[i]->slot];
    is_known &= in[i]->data != NULL;
  }
  ty_call call = {in, out, op->n_in, op->n_out, op->attrs, &w->runtime, &w->arena};
  TY_TRY(is_known || ty_op_is(op, TY_OP_size) ? ty_evaluate(op->def, &call)
                                              : op->def->infer(&call));
  w->outer->guessed |= call.guessed;
  if (call.guessed) return TY_OK;
  TY_TRY(ty_check_extent(&w->values[op->out[0]->slot].type));
  return check_sizes(w, op->out[0]);
}

static ty_status infer_block(walk *w, const ty_block *block, bool *has_empty) {
  ty_call *call = w->outer;
  for (int i = 0; i < block->n_args; i++) {
    w->values[block->args[i]->slot] = ty_tensor_share(call->in[i]);
    TY_TRY(check_sizes(w, block->args[i]));
  }
  for (const ty_op *op = block->first; op->next && !call->guessed; op = op->next)
    TY_TRY(infer_member(w, op));
  for (int i = 0; i < block->n_slots; i++) *has_empty |= ty_numel(&w->values[i].type) == 0;
  for (int i = 0; i < call->n_out && !call->guessed; i++)
    call->out[i]->type = w->values[block->last->in[i]->slot].type;
  return TY_OK;
}

ty_status ty_engine_infer(const ty_op *op, ty_call *call, bool *has_empty) {
  const ty_block *block = op->blocks[0];
  walk w = {call, *call->runtime, ty_alloc_zeroed(block->n_slots, sizeof(ty_tensor))};
  if (!w.values) return ty_out_of_memory();
  w.runtime.native = NULL;
  call->guessed = *has_empty = false;
  ty_status status = infer_block(&w, block, has_empty);
  for (int i = 0; i < block->n_slots; i++) ty_tensor_release(&w.values[i]);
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
