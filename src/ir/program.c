// Programs: their lifetime, their tables of symbols, names, strings and frames, and cloning them.
#include "src/ir/ir.h"
#include "src/ir/text.h"

ty_program *ty_program_new(void) {
  ty_program *program = ty_alloc_zeroed(1, sizeof *program);
  if (!program) return NULL;
  program->references = 1;
  program->body.program = program;
  return program;
}

ty_program *ty_program_retain(ty_program *program) {
  assert(program->references > 0);
  program->references++;
  return program;
}

void ty_program_release(ty_program *program) {
  assert(!program || program->references > 0);
  for (ty_program *source; program && --program->references == 0; program = source) {
    assert(!program->is_running);
    source = program->source;
    while (program->buffers.count) ty_buffer_release(TY_VEC_POP(&program->buffers));
    while (program->variables.count) ty_variable_release(TY_VEC_POP(&program->variables));
    while (program->hosted.count) ty_hosted_release(TY_VEC_POP(&program->hosted));
    while (program->lineages.count) ty_lineage_release(TY_VEC_POP(&program->lineages));
    TY_VEC_FREE(&program->lineages);
    TY_VEC_FREE(&program->hosted);
    TY_VEC_FREE(&program->buffers);
    TY_VEC_FREE(&program->variables);
    TY_VEC_FREE(&program->ops);
    TY_VEC_FREE(&program->symbols);
    ty_map_free(&program->names);
    ty_map_free(&program->frames);
    ty_map_free(&program->strings);
    ty_map_free(&program->built);
    ty_map_free(&program->labels);
    ty_arena_free(&program->arena);
    ty_free(program);
  }
}

ty_op *ty_program_op(const ty_program *program, int64_t id) {
  return id >= 1 && (size_t)id <= program->ops.count ? program->ops.items[id - 1] : NULL;
}

const ty_program *ty_program_root(const ty_program *program) {
  while (program->source) program = program->source;
  return program;
}

ty_status ty_program_symbol(ty_program *program, const char *name, int64_t *symbol) {
  for (size_t i = 0; name && i < program->symbols.count; i++)
    if (program->symbols.items[i] && strcmp(program->symbols.items[i], name) == 0) {
      *symbol = ty_symbol_size(i);
      return TY_OK;
    }
  *symbol = ty_symbol_size(program->symbols.count);
  if (name) {
    name = ty_arena_string(&program->arena, name);
    if (!name) return ty_out_of_memory();
  }
  return TY_VEC_PUSH(&program->symbols, name) ? TY_OK : ty_out_of_memory();
}

static bool has_name(const void *value, const void *name) {
  const ty_value *named = value;
  return named->block && !named->block->owner && named->name && strcmp(named->name, name) == 0;
}

ty_value *ty_program_value(const ty_program *program, const char *name) {
  return ty_map_find(&program->names, ty_hash_string(0, name), has_name, name);
}

// Variables are named automatically, and two modules may both have a "weight". So when names
// collide, it is the variable that is renamed.
static ty_status name_after_op(ty_value *variable, const char *taken) {
  ty_text text = {0};
  ty_text_printf(&text, "%s_%d", taken, (int)variable->def->id);
  const char *old = variable->name;
  variable->name = NULL;
  ty_status status = text.failed ? ty_out_of_memory() : ty_value_set_name(variable, text.data);
  if (status) variable->name = old;
  ty_text_free(&text);
  return status;
}

ty_status ty_value_set_name(ty_value *value, const char *name) {
  if (value->name) return TY_OK;
  ty_program *program = value->block->program;
  ty_value *holder = ty_program_value(program, name);
  if (holder && ty_op_is(value->def, TY_OP_variable)) return name_after_op(value, name);
  if (holder && ty_op_is(holder->def, TY_OP_variable)) TY_TRY(name_after_op(holder, name));
  else if (holder)
    return ty_add_note(
        ty_fail(TY_ALREADY_EXISTS, "the program already has a value named '%s'", name), "made at",
        holder->def ? holder->def->origin.stack : NULL);
  const char *copy = ty_arena_string(&program->arena, name);
  if (!copy || !ty_map_add(&program->names, ty_hash_string(0, name), value))
    return ty_out_of_memory();
  value->name = copy;
  return TY_OK;
}

typedef struct span {
  const char *text;
  size_t length;
} span;

static bool same_string(const void *value, const void *wanted) {
  const span *a = value, *b = wanted;
  return a->length == b->length && memcmp(a->text, b->text, a->length) == 0;
}

const char *ty_intern_string(ty_program *program, const char *string, size_t length) {
  uint64_t hash = ty_hash_bytes(0, string, length);
  span *found = ty_map_find(&program->strings, hash, same_string, &(span){string, length});
  if (found) return found->text;
  found = TY_NEW(&program->arena, span, 1);
  if (!found) return NULL;
  *found = (span){ty_arena_substring(&program->arena, string, length), length};
  return found->text && ty_map_add(&program->strings, hash, found) ? found->text : NULL;
}

static bool same_frame(const void *value, const void *wanted) {
  const ty_frame *a = value, *b = wanted;
  return a->caller == b->caller && a->file == b->file && a->line == b->line && a->role == b->role &&
         a->name == b->name && a->skipped == b->skipped && a->source == b->source;
}

const ty_frame *ty_intern_frame(ty_program *program, const ty_frame *frame) {
  uint64_t hash = ty_hash_mix(ty_hash_mix(ty_key(frame->caller), ty_key(frame->file)), frame->line);
  ty_frame *found = ty_map_find(&program->frames, hash, same_frame, frame);
  if (found) return found;
  found = ty_arena_copy(&program->arena, frame, sizeof *frame);
  return found && ty_map_add(&program->frames, hash, found) ? found : NULL;
}

static const char *keep_string(ty_program *program, const char *string) {
  return string ? ty_intern_string(program, string, strlen(string)) : NULL;
}

const ty_frame *ty_keep_line(ty_program *program, const ty_frame *frame) {
  if (!frame) return NULL;
  ty_frame line = {.file = keep_string(program, frame->file),
                   .source = keep_string(program, frame->source),
                   .line = frame->line};
  return line.file ? ty_intern_frame(program, &line) : NULL;
}

// Cloning a program, so that passes or users can change the copy.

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
  copy->written = op->written;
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
  if (!own_stack(copy, owned, &frame.caller) || !own_string(copy, &frame.file) ||
      !own_string(copy, &frame.role) || !own_string(copy, &frame.name) ||
      !own_string(copy, &frame.source))
    return false;
  *stack = ty_intern_frame(copy, &frame);
  return *stack && ty_map_set(owned, key, (void *)*stack);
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
