// Copying a program, so that passes or users can change the copy.
#include "src/ir/text.h"

typedef struct cloner {
  ty_program *copy;
  ty_value **values; // by id
  TY_VEC(ty_value *) operands;
  TY_VEC(ty_type) types;
} cloner;

static ty_status adopt(cloner *c, ty_value *copy, const ty_value *value) {
  if (!copy) return ty_out_of_memory();
  copy->id = value->id;
  c->values[copy->id] = copy;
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
  copy->id = op->id;
  c->copy->ops.items[copy->id - 1] = copy;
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
  copy->has_place = program->has_place;
  copy->place = program->place;
  copy->without = program->without;
  copy->takes_any_kind = program->takes_any_kind;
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

void ty_program_link_derived(ty_program *program) {
  for (ty_op *op = program->body.first; op; op = ty_op_following(op)) op->next_derived = NULL;
  for (ty_op *op = program->body.first; op; op = ty_op_following(op)) {
    ty_op *served = ty_program_op(program, op->origin.op_id);
    if (served && served != op && served->origin.op_id == served->id) {
      op->next_derived = served->next_derived;
      served->next_derived = op;
    }
  }
}

// Each of these replaces a pointer into the original by one into `copy`.
static bool own_string(ty_program *copy, const char **string) {
  if (!*string) return true;
  *string = ty_intern_string(copy, *string, strlen(*string));
  return *string != NULL;
}

static bool own_stack(ty_program *copy, ty_map *owned, const ty_frame **stack) {
  if (!*stack) return true;
  uint64_t key = ty_key(*stack);
  ty_frame frame = **stack;
  *stack = ty_map_get(owned, key);
  if (*stack) return true;
  return own_stack(copy, owned, &frame.caller) && own_string(copy, &frame.file) &&
         own_string(copy, &frame.role) && own_string(copy, &frame.name) &&
         own_string(copy, &frame.source) && (*stack = ty_intern_frame(copy, &frame)) &&
         ty_map_set(owned, key, (void *)*stack);
}

static bool own_origins(ty_program *copy, ty_map *owned, ty_origin *origin) {
  for (ty_origin *next; origin; origin->next = next, origin = next) {
    next = origin->next ? ty_arena_copy(&copy->arena, origin->next, sizeof *next) : NULL;
    if ((origin->next && !next) || !own_stack(copy, owned, &origin->stack) ||
        !own_string(copy, &origin->layer) || !own_string(copy, &origin->call))
      return false;
  }
  return true;
}

// The copies that passes work on have no names inside blocks.
static bool own_inner_names(ty_program *copy, ty_value *const *values, ty_value *const *originals,
                            int count) {
  for (int i = 0; i < count; i++) {
    const char *name = originals[i]->name;
    if (!name || !values[i]->block->owner) continue;
    if (!own_string(copy, &name) || !ty_map_add(&copy->names, ty_hash_string(0, name), values[i]))
      return false;
    values[i]->name = name;
  }
  return true;
}

// The value of a constant has the type of its data, whose parts are not copied with it.
static bool own_constant_type(ty_program *copy, ty_op *op) {
  if (!ty_op_is(op, TY_OP_constant)) return true;
  ty_type *type = &op->out[0]->tensor.type;
  if (type->kind != TY_ARRAY || type->element != TY_TUPLE) return true;
  type->tuple.types =
      ty_arena_copy(&copy->arena, type->tuple.types, type->tuple.count * sizeof *type);
  ((ty_tensor *)TY_ATTR(op, constant, value).tensor)->type = *type;
  return type->tuple.types;
}

static bool own_ops(ty_program *copy, ty_map *owned, const ty_program *program) {
  for (ty_op *op = copy->body.first; op; op = ty_op_following(op)) {
    const ty_op *original = ty_program_op(program, op->id);
    if (!own_origins(copy, owned, &op->origin) || !own_constant_type(copy, op) ||
        !own_inner_names(copy, op->out, original->out, op->n_out))
      return false;
    for (int i = 0; i < op->n_blocks; i++)
      if (!own_inner_names(copy, op->blocks[i]->args, original->blocks[i]->args,
                           op->blocks[i]->n_args))
        return false;
  }
  return true;
}

static bool own_tables(ty_program *copy, const ty_program *program) {
  for (size_t i = 0; i < copy->symbols.count; i++)
    if (!own_string(copy, &copy->symbols.items[i])) return false;
  for (size_t i = 0; i < program->built.capacity; i++) {
    ty_map_entry entry = program->built.entries[i];
    if (!entry.value) continue;
    ty_built *built = ty_arena_copy(&copy->arena, entry.value, sizeof *built);
    if (!built || !own_string(copy, &built->name) || !own_string(copy, &built->text) ||
        !ty_map_set(&copy->built, entry.key, built))
      return false;
  }
  for (size_t i = 0; i < program->labels.capacity; i++) {
    const char *label = program->labels.entries[i].value;
    if (label && !(own_string(copy, &label) &&
                   ty_map_set(&copy->labels, program->labels.entries[i].key, (void *)label)))
      return false;
  }
  return true;
}

ty_status ty_program_duplicate(ty_program *program, ty_program **result) {
  TY_TRY(ty_program_clone(program, result));
  ty_program *copy = *result;
  ty_map owned = {0};
  bool is_whole = copy && own_ops(copy, &owned, program) && own_tables(copy, program);
  ty_map_free(&owned);
  if (!is_whole) {
    ty_program_release(copy);
    *result = NULL;
    return ty_out_of_memory();
  }
  copy->source = program->source ? ty_program_retain(program->source) : NULL;
  ty_program_release(program);
  ty_program_link_derived(copy);
  return TY_OK;
}
