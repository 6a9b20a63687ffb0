// Making, moving and erasing ops, with their use lists kept true.
#include "src/ir/ir.h"

static void link_use(ty_op *op, int index, ty_value *value) {
  assert(value && index >= 0 && index < op->n_in);
  ty_use *use = &op->uses[index];
  *use = (ty_use){op, value->uses, &value->uses};
  if (use->next) use->next->link = &use->next;
  value->uses = use;
  op->in[index] = value;
}

static void unlink_use(ty_use *use) {
  assert(*use->link == use);
  *use->link = use->next;
  if (use->next) use->next->link = use->link;
}

static void link_op(ty_op *op, ty_block *block, ty_op *before) {
  assert(!before || before->block == block);
  op->block = block;
  op->next = before;
  op->previous = before ? before->previous : block->last;
  *(op->previous ? &op->previous->next : &block->first) = op;
  *(before ? &before->previous : &block->last) = op;
  for (int i = 0; i < op->n_out; i++) op->out[i]->block = block;
}

static void unlink_op(ty_op *op) {
  *(op->previous ? &op->previous->next : &op->block->first) = op->next;
  *(op->next ? &op->next->previous : &op->block->last) = op->previous;
}

static ty_value *new_value(ty_block *block, const ty_type *type, int index) {
  assert(type->rank >= 0 && type->rank <= TY_MAX_RANK);
  ty_program *program = block->program;
  ty_value *value = TY_NEW(&program->arena, ty_value, 1);
  if (!value) return NULL;
  value->tensor.type = *type;
  if (ty_leaf_kind(type) == TY_TUPLE &&
      !(value->tensor.type.tuple.types =
            ty_arena_copy(&program->arena, type->tuple.types, type->tuple.count * sizeof *type)))
    return NULL;
  value->block = block;
  value->id = program->n_values++;
  value->index = index;
  for (int i = 0; i < type->rank && type->kind != TY_ARRAY; i++)
    if (type->shape[i] == TY_UNKNOWN &&
        ty_program_symbol(program, NULL, &value->tensor.type.shape[i]))
      return NULL;
  return value;
}

// Gives the program its own copy of, or reference to, what an attribute points at.
static bool keep_attr(ty_program *program, ty_param_type type, ty_attr *attr) {
  ty_arena *arena = &program->arena;
  if (ty_is_list(type))
    return (attr->ints.at =
                ty_arena_copy(arena, attr->ints.at, attr->ints.count * sizeof(int64_t)));
  switch (type) {
  case TY_PARAM_STRING:
    if (!attr->string) return true;
    attr->string = ty_arena_string(arena, attr->string);
    return attr->string != NULL;
  case TY_PARAM_DATA:
    if (!TY_VEC_PUSH(&program->buffers, attr->tensor->buffer)) return false;
    ty_buffer_retain(attr->tensor->buffer);
    attr->tensor = ty_arena_copy(arena, attr->tensor, sizeof *attr->tensor);
    return attr->tensor != NULL;
  case TY_PARAM_VARIABLE:
    if (!TY_VEC_PUSH(&program->variables, attr->pointer)) return false;
    ((ty_variable *)attr->pointer)->references++;
    return true;
  case TY_PARAM_HOSTED:
    if (!TY_VEC_PUSH(&program->hosted, attr->pointer)) return false;
    ((ty_hosted *)attr->pointer)->references++;
    return true;
  default: return true;
  }
}

static bool keep_attrs(ty_program *program, ty_op *op, const ty_attr *attrs) {
  ty_attr *attr = op->attrs =
      ty_arena_copy(&program->arena, attrs, op->def->n_attrs * sizeof *attrs);
  for (const ty_param *param = op->def->params; attr && param->name; param++) {
    if (ty_is_operand(param)) continue;
    if (!keep_attr(program, param->type, attr)) return false;
    if (param->type == TY_PARAM_DATA) op->out[0]->tensor = *attr->tensor;
    attr++;
  }
  return attr;
}

ty_op *ty_op_insert(ty_block *block, ty_op *before, const ty_args *args, const ty_type *types,
                    int n_out, const ty_origin *origin) {
  ty_program *program = block->program;
  ty_op *op = TY_NEW(&program->arena, ty_op, 1);
  if (!op) return NULL;
  op->def = args->def;
  op->n_in = args->n_in;
  op->n_out = n_out;
  op->in = TY_NEW(&program->arena, ty_value *, op->n_in);
  op->uses = TY_NEW(&program->arena, ty_use, op->n_in);
  op->out = TY_NEW(&program->arena, ty_value *, n_out);
  if (!op->in || !op->uses || !op->out) return NULL;
  for (int i = 0; i < n_out; i++) {
    op->out[i] = new_value(block, &types[i], i);
    if (!op->out[i]) return NULL;
    op->out[i]->def = op;
  }
  if (!keep_attrs(program, op, args->attrs) || !TY_VEC_PUSH(&program->ops, op)) return NULL;
  op->id = (int64_t)program->ops.count;
  op->origin = *origin;
  ty_op *served = ty_program_op(program, origin->op_id);
  if (served) {
    op->next_derived = served->next_derived;
    served->next_derived = op;
  }
  if (!origin->op_id && !program->source) op->origin.op_id = op->id;
  for (int i = 0; i < op->n_in; i++) link_use(op, i, args->in[i]);
  link_op(op, block, before);
  return op;
}

// The list of pointers, or a copy of it, with room for one more.
static void *lengthen(ty_arena *arena, void *list, int count, int *room) {
  if (count < *room) return list;
  void *longer = TY_NEW(arena, void *, 2 * count + 1);
  if (longer) *room = 2 * count + 1;
  return longer && count ? memcpy(longer, list, count * sizeof(void *)) : longer;
}

ty_block *ty_op_add_block(ty_op *op) {
  ty_program *program = op->block->program;
  ty_block *block = TY_NEW(&program->arena, ty_block, 1);
  ty_block **blocks = lengthen(&program->arena, op->blocks, op->n_blocks, &(int){0});
  if (!block || !blocks) return NULL;
  *block = (ty_block){.program = program, .owner = op};
  op->blocks = blocks;
  return blocks[op->n_blocks++] = block;
}

static bool make_room_for_operand(ty_op *op) {
  ty_arena *arena = &op->block->program->arena;
  int room = 0;
  ty_value **in = lengthen(arena, op->in, op->n_in, &room);
  ty_use *uses = TY_NEW(arena, ty_use, room);
  if (!in || !uses) return false;
  for (int i = 0; i < op->n_in; i++) unlink_use(&op->uses[i]);
  op->in = in;
  op->uses = uses;
  op->in_room = room;
  for (int i = 0; i < op->n_in; i++) link_use(op, i, in[i]);
  return true;
}

bool ty_op_add_operand(ty_op *op, ty_value *value) {
  if (op->n_in >= op->in_room && !make_room_for_operand(op)) return false;
  link_use(op, op->n_in++, value);
  return true;
}

ty_value *ty_op_add_result(ty_op *op, const ty_type *type) {
  ty_value *value = new_value(op->block, type, op->n_out);
  ty_value **out =
      value ? lengthen(&op->block->program->arena, op->out, op->n_out, &op->out_room) : NULL;
  if (!out) return NULL;
  value->def = op;
  op->out = out;
  return out[op->n_out++] = value;
}

ty_value *ty_block_add_arg(ty_block *block, const ty_type *type) {
  ty_value *value = new_value(block, type, block->n_args);
  ty_value **args =
      value ? lengthen(&block->program->arena, block->args, block->n_args, &block->args_room)
            : NULL;
  if (!args) return NULL;
  block->args = args;
  return args[block->n_args++] = value;
}

void ty_op_remove_operand(ty_op *op, int index) {
  assert(index >= 0 && index < op->n_in);
  for (int i = index; i + 1 < op->n_in; i++) ty_op_set_operand(op, i, op->in[i + 1]);
  unlink_use(&op->uses[--op->n_in]);
}

static void remove_value(ty_value **values, int *count, int index) {
  assert(index >= 0 && index < *count && values[index]->index == index);
  assert(!values[index]->uses);
  values[index]->block = NULL;
  (*count)--;
  for (int i = index; i < *count; i++) {
    values[i] = values[i + 1];
    values[i]->index = i;
  }
}

void ty_op_remove_result(ty_op *op, int index) { remove_value(op->out, &op->n_out, index); }

void ty_block_remove_arg(ty_block *block, int index) {
  remove_value(block->args, &block->n_args, index);
}

void ty_op_move(ty_op *op, ty_block *block, ty_op *before) {
  assert(op != before && block->program == op->block->program);
  unlink_op(op);
  link_op(op, block, before);
}

void ty_op_erase(ty_op *op) {
  assert(ty_program_op(op->block->program, op->id) == op);
  for (int i = 0; i < op->n_blocks; i++)
    while (op->blocks[i]->last) ty_op_erase(op->blocks[i]->last);
  for (int i = 0; i < op->n_in; i++) unlink_use(&op->uses[i]);
  unlink_op(op);
  for (int i = 0; i < op->n_out; i++) {
    assert(!op->out[i]->uses);
    op->out[i]->block = NULL;
  }
  op->block->program->ops.items[op->id - 1] = NULL;
}

void ty_op_set_operand(ty_op *op, int index, ty_value *value) {
  unlink_use(&op->uses[index]);
  link_use(op, index, value);
}

void ty_value_replace(ty_value *old, ty_value *value) {
  assert(value->block && value->block->program == old->block->program);
  while (old != value && old->uses)
    ty_op_set_operand(old->uses->op, ty_use_index(old->uses), value);
}

static ty_op *first_from(const ty_op *owner, int block) {
  for (; block < owner->n_blocks; block++)
    if (owner->blocks[block]->first) return owner->blocks[block]->first;
  return NULL;
}

ty_op *ty_op_following(const ty_op *op) {
  ty_op *found = first_from(op, 0);
  for (; !found && !op->next && op->block->owner; op = op->block->owner) {
    int block = 0;
    while (op->block->owner->blocks[block] != op->block) block++;
    found = first_from(op->block->owner, block + 1);
  }
  return found ? found : op->next;
}

ty_hosted *ty_hosted_of(const ty_op *op) {
  const ty_attr *attr = op->attrs;
  for (const ty_param *param = op->def->params; param->name; param++) {
    if (param->type == TY_PARAM_HOSTED) return attr->pointer;
    attr += !ty_is_operand(param);
  }
  return NULL;
}
