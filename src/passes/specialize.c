// Fits a program to one demand: cuts it at fed values, chooses its results, and turns the versions
// of each variable into plain values and one `store`.
#include "src/ops/table.h"
#include "src/passes/passes.h"

static ty_status cut(ty_program *program, const char *name) {
  ty_value *value = ty_program_value(program, name);
  const ty_type *type = ty_type_of(value);
  if (type->kind != TY_DENSE)
    return ty_error_locate(TY_INVALID("'%s' cannot be fed: it is %s", name, TY_SHOW(type)),
                           value->def);
  if (type->holds)
    return ty_error_locate(
        TY_INVALID("'%s' cannot be fed: it is a size, which follows from the other feeds", name),
        value->def);
  ty_op *input = ty_insert_input(&program->body, value->def, type, &value->def->origin);
  if (!input) return ty_out_of_memory();
  ty_value_replace(value, input->out[0]);
  value->name = ""; // no user's name is empty, so it gives way to the input
  return ty_value_set_name(input->out[0], name);
}

static ty_status fetch(ty_program *program, const ty_demand *demand) {
  ty_op *old = program->body.last;
  ty_value **values = TY_NEW(&program->arena, ty_value *, demand->n_fetches);
  if (!values) return ty_out_of_memory();
  for (size_t i = 0; i < demand->n_fetches; i++)
    values[i] = ty_program_value(program, demand->fetches[i]);
  ty_args args = {old->def, values, (int)demand->n_fetches, NULL};
  if (!ty_op_insert(&program->body, NULL, &args, NULL, 0, &old->origin)) return ty_out_of_memory();
  ty_op_erase(old);
  return TY_OK;
}

// Every assignment in the body becomes a store at the end, in the order of the program. One in a
// branch or a loop has reached the body as a result of that op.
static ty_status replace_assignments(ty_context *context, ty_block *block) {
  for (ty_op *op = block->first, *next; op; op = next) {
    next = op->next;
    if (!ty_op_is(op, TY_OP_assign)) continue;
    ty_args args = {ty_op_def_of(TY_OP_store), &op->in[1], 1, op->attrs};
    if (!block->owner && !ty_op_insert(block, block->last, &args, NULL, 0, &op->origin))
      return ty_out_of_memory();
    ty_value_replace(op->out[0], op->in[1]);
    ty_op_erase(op);
  }
  return TY_OK;
}

// Marks, by id, the values that the results depend on. Collectives are always needed, since other
// ranks wait for them.
static bool *find_needed(const ty_program *program) {
  bool *needed = ty_alloc_zeroed(program->n_values, sizeof *needed);
  for (const ty_op *op = program->body.last; op && needed; op = op->previous) {
    bool is_needed = !op->next || ty_has_collective(op);
    for (int i = 0; i < op->n_out; i++) is_needed |= needed[op->out[i]->id];
    for (int i = 0; i < op->n_in && is_needed; i++) needed[op->in[i]->id] = true;
    for (int i = 0; i < op->n_out && is_needed; i++) needed[op->out[i]->id] = true;
  }
  return needed;
}

// Keeps the last store to each variable. A run that fetches writes only the random state, as its
// own random ops leave it, so that the next run gets new samples.
static ty_status choose_stores(ty_context *context, ty_program *program, const bool *needed) {
  ty_map written = {0};
  ty_status status = TY_OK;
  for (ty_op *op = program->body.last->previous, *previous; ty_op_is(op, TY_OP_store) && !status;
       op = previous) {
    previous = op->previous;
    void *variable = ty_op_variable(op);
    bool wanted = !needed || (variable == context->random && needed[op->in[0]->id]);
    if (!wanted || ty_map_get(&written, ty_key(variable))) ty_op_erase(op);
    else if (!ty_map_set(&written, ty_key(variable), op)) status = ty_out_of_memory();
  }
  ty_map_free(&written);
  return status;
}

// A check stays unless it would need an input that is not fed. `available` begins as the values
// that the results need.
static void drop_unfed(ty_program *program, const ty_demand *demand, bool *available) {
  for (size_t i = 0; i < demand->n_fed; i++) {
    const ty_value *fed = ty_program_value(program, demand->fed[i]);
    if (fed) available[fed->id] = true;
  }
  for (const ty_op *op = program->body.first; op; op = op->next) {
    bool computable = !ty_op_is(op, TY_OP_input);
    for (int i = 0; i < op->n_in; i++) computable &= available[op->in[i]->id];
    for (int i = 0; i < op->n_out; i++) available[op->out[i]->id] |= computable;
  }
  for (ty_op *op = program->body.last, *previous; op; op = previous) {
    previous = op->previous;
    bool computable = true;
    for (int i = 0; i < op->n_in; i++) computable &= available[op->in[i]->id];
    if (!computable) ty_op_erase(op);
  }
}

ty_status ty_specialize(ty_context *context, ty_program *program, const ty_demand *demand) {
  for (size_t i = 0; i < demand->n_cuts; i++) TY_TRY(cut(program, demand->cuts[i]));
  if (demand->fetches) TY_TRY(fetch(program, demand));
  TY_TRY(ty_run_pass(replace_assignments, context, &program->body));
  TY_TRY(ty_run_pass(ty_close_blocks, context, &program->body));
  bool *needed = demand->fetches ? find_needed(program) : NULL;
  ty_status status =
      demand->fetches && !needed ? ty_out_of_memory() : choose_stores(context, program, needed);
  if (needed && !status) drop_unfed(program, demand, needed);
  ty_free(needed);
  return status;
}

static ty_status pin(ty_value *value) {
  const char *name = value->name;
  ty_op *op = ty_op_insert(value->block, value->def->next,
                           &(ty_args){ty_op_def_of(TY_OP_identity), &value, 1, NULL},
                           ty_type_of(value), 1, &value->def->origin);
  if (!op) return ty_out_of_memory();
  ty_value_replace(value, op->out[0]);
  ty_op_set_operand(op, 0, value);
  value->name = NULL;
  return ty_value_set_name(op->out[0], name);
}

ty_status ty_pin_names(ty_program *program) {
  for (ty_op *op = program->body.first; op; op = op->next) {
    if (ty_op_is(op, TY_OP_input) || ty_op_is(op, TY_OP_variable) || ty_is_pin(op)) continue;
    for (int i = 0; i < op->n_out; i++)
      if (op->out[i]->name && ty_type_of(op->out[i])->kind == TY_DENSE) TY_TRY(pin(op->out[i]));
  }
  return TY_OK;
}
