// Programs: their lifetime, and their tables of symbols, names, strings and frames.
#include "src/ir/ir.h"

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
  if (name && !(name = ty_arena_string(&program->arena, name))) return ty_out_of_memory();
  return TY_VEC_PUSH(&program->symbols, name) ? TY_OK : ty_out_of_memory();
}

static bool has_name(const void *value, const void *name) {
  const ty_value *named = value;
  return named->block && !named->block->owner && named->name && strcmp(named->name, name) == 0;
}

ty_value *ty_program_value(const ty_program *program, const char *name) {
  return ty_map_find(&program->names, ty_hash_string(0, name), has_name, name);
}

// Variables get their names unasked, and two modules may both have a "weight". So they give way.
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
