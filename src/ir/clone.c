// Copying a program, so that passes can change the copy.
#include "src/ir/ir.h"

typedef struct cloner {
  ty_program *copy;
  ty_value **values; // by id
  TY_VEC(ty_value *) operands;
  TY_VEC(ty_type) types;
} cloner;

static ty_status adopt(cloner *c, ty_value *copy, const ty_value *value) {
  if (!copy) return ty_out_of_memory();
  c->values[copy->id = value->id] = copy;
  return value->name && !value->block->owner ? ty_value_set_name(copy, value->name) : TY_OK;
}

static ty_op *clone_op(cloner *c, ty_block *into, const ty_op *op) {
  c->operands.count = c->types.count = 0;
  for (int i = 0; i < op->n_in; i++)
    if (!TY_VEC_PUSH(&c->operands, c->values[op->in[i]->id])) return NULL;
  for (int i = 0; i < op->n_out; i++)
    if (!TY_VEC_PUSH(&c->types, *ty_type_of(op->out[i]))) return NULL;
  ty_args args = {op->def, c->operands.items, op->n_in, op->attrs};
  ty_op *copy = ty_op_insert(into, NULL, &args, c->types.items, op->n_out, &op->origin);
  if (!copy) return NULL;
  c->copy->ops.count--; // it takes the id of its original instead of a new one
  c->copy->ops.items[(copy->id = op->id) - 1] = copy;
  copy->kernel = op->kernel;
  return copy;
}

static ty_status clone_block(cloner *c, ty_block *into, const ty_block *block) {
  if (!into) return ty_out_of_memory();
  for (int i = 0; i < block->n_args; i++)
    TY_TRY(adopt(c, ty_block_add_arg(into, ty_type_of(block->args[i])), block->args[i]));
  for (const ty_op *op = block->first; op; op = op->next) {
    ty_op *copy = clone_op(c, into, op);
    if (!copy) return ty_out_of_memory();
    for (int i = 0; i < op->n_out; i++) TY_TRY(adopt(c, copy->out[i], op->out[i]));
    for (int i = 0; i < op->n_blocks; i++)
      TY_TRY(clone_block(c, ty_op_add_block(copy), op->blocks[i]));
  }
  return TY_OK;
}

static ty_status clone_into(cloner *c, ty_program *program) {
  ty_program *copy = c->copy;
  if (!copy || !c->values || !TY_VEC_RESERVE(&copy->ops, program->ops.count + 1))
    return ty_out_of_memory();
  copy->source = ty_program_retain(program);
  copy->backend = program->backend;
  copy->ops.count = program->ops.count;
  memset(copy->ops.items, 0, copy->ops.count * sizeof(ty_op *));
  for (size_t i = 0; i < program->symbols.count; i++)
    if (!TY_VEC_PUSH(&copy->symbols, program->symbols.items[i])) return ty_out_of_memory();
  TY_TRY(clone_block(c, &copy->body, &program->body));
  copy->n_values = program->n_values;
  return TY_OK;
}

ty_status ty_program_clone(ty_program *program, ty_program **copy) {
  cloner c = {.copy = ty_program_new(),
              .values = ty_alloc_zeroed(program->n_values, sizeof(ty_value *))};
  ty_status status = clone_into(&c, program);
  ty_free(c.values);
  TY_VEC_FREE(&c.operands);
  TY_VEC_FREE(&c.types);
  if (status) ty_program_release(c.copy);
  *copy = status ? NULL : c.copy;
  return status;
}
