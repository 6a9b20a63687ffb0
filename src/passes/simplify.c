// Replaces single ops with something cheaper that gives the same bits: folds constants, shortens
// chains of views, and takes each run-time size from the first value that has it.
#include "src/ops/compose.h"
#include "src/passes/passes.h"

enum { LARGEST_FOLDED = 1024, MOST_FOLDED_OPERANDS = 8 };

typedef struct source {
  ty_value *value;
  int axis;
} source;

// A fault is left for the run to find, which reports it in its turn.
static ty_value *fold(ty_builder *b, const ty_op *op) {
  const ty_type *type = ty_type_of(op->out[0]);
  if (!op->n_in || op->n_in > MOST_FOLDED_OPERANDS || op->n_out > 1 ||
      op->def->traits & TY_ANY_KIND || !op->def->infer || ty_numel(type) < 0 ||
      (ty_numel(type) > LARGEST_FOLDED && !op->def->view))
    return NULL;
  ty_tensor *in[MOST_FOLDED_OPERANDS], result = {0};
  for (int i = 0; i < op->n_in; i++)
    if (!(in[i] = &op->in[i]->tensor)->data) return NULL;
  ty_call call = {in,
                  (ty_tensor *[]){&result},
                  op->n_in,
                  1,
                  op->attrs,
                  &b->context->runtime,
                  .arena = &b->scratch};
  ty_error_free(ty_evaluate(op->def, &call));
  return result.data ? ty_lift(b, ty_adopt(b, result)) : NULL;
}

static ty_value *shorten_permute(ty_builder *b, const ty_op *op) {
  const ty_op *inner = ty_op_is(op->in[0]->def, "permute") ? op->in[0]->def : NULL;
  ty_ints outer = op->attrs[0].ints;
  int64_t order[TY_MAX_RANK];
  bool moves = false;
  for (int i = 0; i < outer.count; i++) {
    order[i] = inner ? inner->attrs[0].ints.at[outer.at[i]] : outer.at[i];
    moves |= order[i] != i;
  }
  if (!moves) return (inner ? inner : op)->in[0];
  return inner ? EMIT("permute", (inner->in[0]), {.ints = {outer.count, order}}) : NULL;
}

static ty_value *replacement(ty_builder *b, const ty_op *op, const source *sources) {
  ty_value *folded = fold(b, op);
  if (folded) return folded;
  if (ty_op_is(op, "tuple_pick") && ty_op_is(op->in[0]->def, "tuple"))
    return op->in[0]->def->in[op->attrs[0].i - 1];
  if (ty_op_is(op, "permute")) return shorten_permute(b, op);
  bool only_shapes = ty_op_is(op, "detach") || ty_op_is(op, "identity") ||
                     ty_op_is(op, "reshape") || ty_op_is(op, "expand") || ty_op_is(op, "sum_to");
  if (only_shapes && ty_same_type(ty_type_of(op->in[0]), ty_type_of(op->out[0]))) return op->in[0];
  if (ty_op_is(op, "size") && ty_type_of(op->out[0])->holds) {
    const source *first = &sources[ty_symbol_index(ty_type_of(op->out[0])->holds)];
    if (first->value && first->value != op->in[0]) return ty_size(b, first->value, first->axis);
  }
  return NULL;
}

static void note_symbols(ty_value *value, source *sources) {
  const ty_type *type = ty_type_of(value);
  for (int axis = 0; axis < type->rank && type->kind == TY_DENSE; axis++)
    if (ty_is_symbol(type->shape[axis]) && !sources[ty_symbol_index(type->shape[axis])].value)
      sources[ty_symbol_index(type->shape[axis])] = (source){value, axis};
}

ty_status ty_simplify(ty_context *context, ty_block *block) {
  ty_program *program = block->program;
  source *sources = ty_alloc_zeroed(program->symbols.count, sizeof *sources);
  if (!sources) return ty_out_of_memory();
  ty_recording recording = {.program = program, .block = block, .is_closed = true};
  ty_status status = TY_OK;
  for (int i = 0; i < block->n_args; i++) note_symbols(block->args[i], sources);
  for (ty_op *op = block->first; op && !status; op = op->next) {
    if (!op->n_out || !op->out[0]->uses) continue;
    ty_builder b;
    ty_builder_begin(&b, context, &recording);
    recording.before = op;
    b.origin = op->origin;
    ty_value *better = replacement(&b, op, sources);
    if (better) ty_value_replace(op->out[0], better);
    else note_symbols(op->out[0], sources);
    status = ty_builder_finish(&b);
  }
  ty_map_free(&recording.constants);
  ty_free(sources);
  return status;
}
