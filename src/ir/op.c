// Ops: making, moving and erasing them with their use lists kept consistent, and their origins.
#include <limits.h>
#include <stdlib.h>

#include "src/ir/ir.h"
#include "src/ir/text.h"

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
  blocks[op->n_blocks++] = block;
  return block;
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
  op->in_capacity = room;
  for (int i = 0; i < op->n_in; i++) link_use(op, i, in[i]);
  return true;
}

bool ty_op_add_operand(ty_op *op, ty_value *value) {
  if (op->n_in >= op->in_capacity && !make_room_for_operand(op)) return false;
  link_use(op, op->n_in++, value);
  return true;
}

ty_value *ty_op_add_result(ty_op *op, const ty_type *type) {
  ty_value *value = new_value(op->block, type, op->n_out);
  ty_value **out =
      value ? lengthen(&op->block->program->arena, op->out, op->n_out, &op->out_capacity) : NULL;
  if (!out) return NULL;
  value->def = op;
  op->out = out;
  out[op->n_out++] = value;
  return value;
}

ty_value *ty_block_add_arg(ty_block *block, const ty_type *type) {
  ty_value *value = new_value(block, type, block->n_args);
  ty_value **args =
      value ? lengthen(&block->program->arena, block->args, block->n_args, &block->args_capacity)
            : NULL;
  if (!args) return NULL;
  block->args = args;
  args[block->n_args++] = value;
  return value;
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

// Origins: merging them, rewriting them, and following them from a failure to the script.

enum { MOST_NOTES = 4 };

ty_status ty_op_merge_origin(ty_op *op, const ty_op *other) {
  for (const ty_origin *origin = &other->origin; origin; origin = origin->next) {
    if (origin->op_id == op->origin.op_id) continue;
    ty_origin *copy = ty_arena_copy(&op->block->program->arena, origin, sizeof *origin);
    if (!copy) return ty_out_of_memory();
    const ty_origin *own = op->origin.next;
    op->origin.next = copy;
    if (!own) break; // lists never change, so the rest can be shared
    copy->next = own;
  }
  return TY_OK;
}

static void note_merged(ty_status error, const ty_origin *first) {
  const ty_frame *seen[MOST_NOTES + 1] = {first->stack};
  int count = 1;
  for (const ty_origin *origin = first->next; origin && count <= MOST_NOTES;
       origin = origin->next) {
    bool is_new = origin->stack != NULL;
    for (int i = 0; i < count && is_new; i++)
      is_new =
          !seen[i] || seen[i]->file != origin->stack->file || seen[i]->line != origin->stack->line;
    if (is_new) {
      seen[count++] = origin->stack;
      ty_add_note(error, "also at", origin->stack);
    }
  }
}

ty_status ty_error_locate(ty_status error, const ty_op *op) {
  if (!ty_error_is_open(error) || error->is_located) return error;
  const ty_origin *origin = &op->origin;
  ty_text text = {0};
  const char *name = ty_built_write(&text, op->block->program, origin->op_id);
  if (!name) {
    name = op->def->name;
    ty_op_write(&text, op);
  }
  ty_blame(error, origin->call ? origin->call : name);
  error->op = ty_error_keep(error, name);
  error->is_located = true;
  error->frames = ty_error_keep_frames(error, origin->stack);
  error->layer = ty_error_keep(error, origin->layer);
  error->backward = origin->backward;
  error->op_id = origin->op_id;
  error->op_text = ty_error_keep(error, text.data);
  ty_text_free(&text);
  note_merged(error, origin);
  return error;
}

// Splits "FILE:LINE: in ROLE 'NAME'". Any part after the file may be missing.
static bool parse_frame(ty_program *program, const char *text, ty_frame *frame) {
  const char *end = text + strlen(text), *role = strstr(text, ": in ");
  if (role) {
    const char *name = strstr(role, " '"), *role_end = end;
    if (name && end - name >= 3 && end[-1] == '\'') {
      role_end = name;
      frame->name = ty_intern_string(program, name + 2, end - name - 3);
      if (!frame->name) return false;
    }
    frame->role = ty_intern_string(program, role + 5, TY_MAX(role_end - role - 5, 0));
    if (!frame->role) return false;
    end = role;
  }
  const char *digits = end;
  while (digits > text && digits[-1] >= '0' && digits[-1] <= '9') digits--;
  long line = digits < end && digits > text && digits[-1] == ':' && *digits != '0'
                  ? strtol(digits, NULL, 10)
                  : 0;
  if (line > 0 && line <= INT_MAX) {
    frame->line = (int)line;
    end = digits - 1;
  }
  frame->file = ty_intern_string(program, text, end - text);
  return frame->file != NULL;
}

// A line that the op's stack had before keeps its text.
static const char *known_source(const ty_frame *stack, const ty_frame *frame) {
  while (stack && (stack->line != frame->line || strcmp(stack->file, frame->file) != 0))
    stack = stack->caller;
  return stack ? stack->source : NULL;
}

ty_status ty_op_set_callstack(ty_op *op, const char *const *lines, size_t count) {
  ty_program *program = op->block->program;
  const ty_frame *stack = NULL;
  while (count--) {
    ty_frame frame = {.caller = stack};
    if (!parse_frame(program, lines[count], &frame)) return ty_out_of_memory();
    frame.source = known_source(op->origin.stack, &frame);
    stack = ty_intern_frame(program, &frame);
    if (!stack) return ty_out_of_memory();
  }
  op->origin.stack = stack;
  if (op->origin.op_id != op->id) return TY_OK;
  for (ty_op *derived = op->next_derived; derived; derived = derived->next_derived)
    derived->origin.stack = stack;
  return TY_OK;
}
