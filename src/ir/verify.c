// The verifier: every op has an origin, sees its operands, and has the types that inference gives.
#include "src/ir/ir.h"

typedef struct verifier {
  const ty_program *program;
  const ty_value **visible; // by id
  TY_VEC(ty_tensor *) operands;
  ty_arena arena;
} verifier;

#define BROKEN(...) ty_fail(TY_INTERNAL, __VA_ARGS__)

static ty_status check_operands(verifier *v, const ty_op *op) {
  int required = 0;
  for (const ty_param *param = op->def->params; param->name; param++)
    required += param->type == TY_PARAM_TENSOR && param->form == TY_REQUIRED;
  if (op->n_in < required) return BROKEN("it has %d operands and needs %d", op->n_in, required);
  v->operands.count = 0;
  for (int i = 0; i < op->n_in; i++) {
    ty_value *value = op->in[i];
    if (value->id >= v->program->n_values || v->visible[value->id] != value)
      return BROKEN("operand %d does not dominate its use", i + 1);
    if (op->uses[i].op != op || *op->uses[i].link != &op->uses[i])
      return BROKEN("operand %d does not list this use", i + 1);
    if (!TY_VEC_PUSH(&v->operands, &value->tensor)) return ty_out_of_memory();
  }
  return TY_OK;
}

static ty_status check_types(verifier *v, const ty_op *op) {
  if (op->n_out != ty_result_count(op->def)) return BROKEN("it has %d results", op->n_out);
  ty_tensor results[TY_MAX_RESULTS] = {0}, *out[TY_MAX_RESULTS];
  for (int i = 0; i < TY_MAX_RESULTS; i++) out[i] = &results[i];
  ty_call call = {.in = v->operands.items,
                  .n_in = op->n_in,
                  .out = out,
                  .n_out = op->n_out,
                  .attrs = op->attrs,
                  .arena = &v->arena};
  TY_TRY(op->def->infer(&call));
  for (int i = 0; i < op->n_out; i++)
    if (!ty_types_agree(&results[i].type, ty_type_of(op->out[i])))
      return BROKEN("result %d is %s, but its operands give %s", i + 1,
                    TY_SHOW(ty_type_of(op->out[i])), TY_SHOW(&results[i].type));
  return TY_OK;
}

static bool types_match(ty_value *const *a, int count, ty_value *const *b, int b_count) {
  for (int i = 0; i < count && i < b_count; i++)
    if (!ty_types_agree(ty_type_of(a[i]), ty_type_of(b[i]))) return false;
  return count == b_count;
}

static ty_status check_block(verifier *v, const ty_block *block);

// A block takes its owner's operands, less the predicate of a branch, and yields its results,
// after the predicate of a loop.
static ty_status check_nested(verifier *v, const ty_op *op) {
  for (int i = 0; i < op->n_blocks; i++) {
    const ty_block *block = op->blocks[i];
    TY_TRY(check_block(v, block));
    int taken = ty_op_is(op, "if"), given = ty_op_is(op, "while") && i == 0;
    if (!types_match(block->args, block->n_args, op->in + taken, op->n_in - taken) ||
        !types_match(block->last->in + given, block->last->n_in - given, op->out, op->n_out))
      return BROKEN("its block has other types than its operands and results");
  }
  return TY_OK;
}

static ty_status check_op(verifier *v, const ty_op *op) {
  if (op->origin.op_id <= 0) return BROKEN("it has no origin");
  if (ty_op_is(op, "yield") && op->next) return BROKEN("it does not end its block");
  TY_TRY(check_operands(v, op));
  return op->n_blocks ? check_nested(v, op) : check_types(v, op);
}

static void set_visible(verifier *v, ty_value *const *values, int count, bool visible) {
  for (int i = 0; i < count; i++) v->visible[values[i]->id] = visible ? values[i] : NULL;
}

static ty_status check_block(verifier *v, const ty_block *block) {
  if (!ty_op_is(block->last, "yield")) return BROKEN("a block does not end with yield");
  set_visible(v, block->args, block->n_args, true);
  for (const ty_op *op = block->first; op; op = op->next) {
    TY_TRY(ty_error_place(check_op(v, op), op));
    set_visible(v, op->out, op->n_out, true);
  }
  set_visible(v, block->args, block->n_args, false);
  for (const ty_op *op = block->first; op; op = op->next) set_visible(v, op->out, op->n_out, false);
  return TY_OK;
}

ty_status ty_program_verify(const ty_program *program) {
  verifier v = {.program = program,
                .visible = ty_alloc_zeroed(program->n_values, sizeof(ty_value *))};
  ty_status status = v.visible ? check_block(&v, &program->body) : ty_out_of_memory();
  ty_free(v.visible);
  TY_VEC_FREE(&v.operands);
  ty_arena_free(&v.arena);
  return status;
}
