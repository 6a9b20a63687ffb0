// The sections after the body of a program's text: variables, long constants and whole origins.
#include <inttypes.h>
#include <stdio.h>

#include "src/ir/print.h"
#include "src/ir/redact.h"

const char *ty_variable_key(const ty_op *op, ty_phrase *room) {
  snprintf(room->text, sizeof room->text, "%" PRId64, op->id);
  return op->out[0]->name && *op->out[0]->name ? op->out[0]->name : room->text;
}

static const ty_variable *variable_of(const ty_op *op) {
  const ty_attr *attr = op->attrs;
  for (const ty_param *param = op->def->params; param->name; attr += !ty_is_operand(param++))
    if (param->type == TY_PARAM_VARIABLE) return attr->pointer;
  return NULL;
}

static bool same_text(const void *a, const void *b) { return strcmp(a, b) == 0; }

static bool give_label(ty_labels *labels, const ty_variable *variable, const char *name) {
  if (ty_map_get(&labels->by_variable, ty_key(variable))) return true;
  ty_text text = {0};
  ty_text_add(&text, name);
  while (!text.failed &&
         ty_map_find(&labels->taken, ty_hash_string(0, text.data), same_text, text.data))
    ty_text_printf(&text, "_%zu", labels->taken.count);
  char *label = text.failed ? NULL : ty_arena_string(&labels->arena, text.data);
  ty_text_free(&text);
  return label && ty_map_add(&labels->taken, ty_hash_string(0, label), label) &&
         ty_map_set(&labels->by_variable, ty_key(variable), label);
}

// A program may only store to a variable, whose name then comes from its source or its text.
static bool label_from(ty_labels *labels, const ty_program *program) {
  for (size_t i = 0; i < program->variables.count; i++) {
    const char *label = ty_map_get(&program->labels, ty_key(program->variables.items[i]));
    if (label && !give_label(labels, program->variables.items[i], label)) return false;
  }
  ty_phrase room;
  for (const ty_op *op = program->body.first; op; op = op->next)
    if (ty_op_is(op, TY_OP_variable) &&
        !give_label(labels, variable_of(op), ty_variable_key(op, &room)))
      return false;
  return true;
}

bool ty_labels_find(ty_labels *labels, const ty_program *program) {
  if (!program->variables.count) return true;
  bool found = true;
  for (const ty_program *from = program; from && found; from = from->source)
    found = label_from(labels, from);
  ty_map listed = {0};
  for (const ty_op *op = program->body.first; op && found; op = ty_op_following(op)) {
    const ty_variable *variable = variable_of(op);
    if (variable && !ty_map_get(&listed, ty_key(variable)))
      found = give_label(labels, variable, "variable") &&
              ty_map_set(&listed, ty_key(variable), labels) &&
              TY_VEC_PUSH(&labels->variables, variable);
  }
  ty_map_free(&listed);
  return found;
}

void ty_labels_free(ty_labels *labels) {
  ty_map_free(&labels->by_variable);
  ty_map_free(&labels->taken);
  TY_VEC_FREE(&labels->variables);
  ty_arena_free(&labels->arena);
}

typedef struct writer {
  ty_text *out;
  const ty_program *program;
  const ty_write_options *options;
  const char *open; // the section that has rows so far, or NULL
  ty_map frames;    // to their numbers
  ty_map built;     // the ids that have been looked at
  int64_t n_external;
  ty_arena arena;
} writer;

// A section without rows is left out.
static void begin_row(writer *w, const char *section) {
  if (!w->open) ty_text_printf(w->out, "\n%s {", section);
  w->open = section;
  ty_text_add(w->out, "\n  ");
}

static void end_section(writer *w) {
  if (w->open) ty_text_add(w->out, "\n}");
  w->open = NULL;
}

static void write_field(ty_text *out, const char *key, const char *string) {
  if (!string) return;
  ty_text_printf(out, " %s=", key);
  ty_text_quote(out, string);
}

static bool write_external(writer *w, const char *prefix, const char *name, const ty_tensor *data) {
  if (!w->options->put_tensor) return false;
  ty_text key = {0};
  ty_text_printf(&key, "%s/%s", prefix, name);
  w->out->failed |= key.failed;
  bool taken = !key.failed && w->options->put_tensor(w->options->user, key.data, data);
  if (taken) write_field(w->out, "external", key.data);
  ty_text_free(&key);
  return taken;
}

static void write_variables(writer *w, const ty_labels *labels) {
  for (size_t i = 0; i < labels->variables.count; i++) {
    const ty_variable *variable = labels->variables.items[i];
    const char *label = ty_map_get(&labels->by_variable, ty_key(variable));
    bool is_random = variable == w->options->random;
    begin_row(w, "variables");
    ty_name_write(w->out, "@", label);
    ty_text_add(w->out, is_random ? " random " : variable->is_parameter ? " param " : " state ");
    ty_type_write(w->out, &variable->value.type, NULL);
    if (!is_random && !variable->is_unset) write_external(w, "variable", label, &variable->value);
  }
  end_section(w);
}

static void write_base64(ty_text *out, const ty_tensor *data) {
  static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  int64_t count = ty_numel(&data->type), size = ty_dtype_size(data->type.dtype);
  bool is_contiguous = ty_tensor_is_contiguous(data);
  unsigned bits = 0, held = 0;
  ty_text_add(out, " \"");
  for (int64_t i = 0; i < count && !out->failed; i++) {
    const uint8_t *bytes =
        is_contiguous ? (const uint8_t *)data->data + i * size : ty_tensor_element(data, i);
    char group[12];
    size_t length = 0;
    for (int64_t k = 0; k < size; k++)
      for (bits = bits << 8 | bytes[k], held += 8; held >= 6; held -= 6)
        group[length++] = digits[bits >> (held - 6) & 63];
    ty_text_append(out, group, length);
  }
  if (held) ty_text_printf(out, "%c%s", digits[bits << (6 - held) & 63], held == 2 ? "==" : "=");
  ty_text_add(out, "\"");
}

// An axis that repeats one element is stored once.
static void write_dense(writer *w, const ty_tensor *data) {
  ty_tensor stored = *data;
  for (int axis = 0; axis < data->type.rank; axis++)
    if (!data->strides[axis] && ty_numel(&data->type)) stored.type.shape[axis] = 1;
  if (!ty_same_shape(&stored.type, &data->type)) {
    ty_text_add(w->out, " from ");
    ty_type_write(w->out, &stored.type, NULL);
  }
  char name[24];
  snprintf(name, sizeof name, "%" PRId64, ++w->n_external);
  if (!write_external(w, "constant", name, &stored)) write_base64(w->out, &stored);
}

static void write_tensor(writer *w, const ty_tensor *data) {
  ty_type_write(w->out, &data->type, NULL);
  if (data->type.kind == TY_DENSE) {
    write_dense(w, data);
    return;
  }
  ty_text_add(w->out, " (");
  for (int64_t i = 0; i < data->length; i++) {
    if (i) ty_text_add(w->out, ", ");
    write_tensor(w, ty_tensor_part(data, i));
  }
  ty_text_add(w->out, ")");
}

static void write_constants(writer *w) {
  for (const ty_op *op = w->program->body.first; op; op = ty_op_following(op)) {
    if (!ty_op_is(op, TY_OP_constant) || !ty_is_cut_short(TY_ATTR(op, constant, value).tensor))
      continue;
    begin_row(w, "constants");
    ty_value_write(w->out, op->out[0]);
    ty_text_add(w->out, " = ");
    write_tensor(w, TY_ATTR(op, constant, value).tensor);
  }
  end_section(w);
}

// Frames are told apart by their rows, since a derived program has them from several programs.
typedef struct row {
  const char *text;
  size_t number;
} row;

static bool has_text(const void *r, const void *text) {
  return strcmp(((const row *)r)->text, text) == 0;
}

static size_t number_of(const writer *w, const ty_frame *frame) {
  const row *r = ty_map_get(&w->frames, ty_key(frame));
  return r ? r->number : 0;
}

static void write_source(ty_text *out, const char *source, enum ty_disclosure disclosure) {
  if (disclosure == TY_AS_WRITTEN) write_field(out, "source", source);
  if (disclosure != TY_REDACTED || !source) return;
  ty_text code = {0};
  ty_redact_source(&code, source);
  write_field(out, "source", code.length ? code.data : NULL);
  out->failed |= code.failed;
  ty_text_free(&code);
}

static void write_frame(writer *w, const ty_frame *frame, ty_map *rows) {
  if (!frame || number_of(w, frame) || w->out->failed) return;
  write_frame(w, frame->caller, rows);
  ty_text text = {0};
  enum ty_disclosure disclosure = w->options->disclosure;
  ty_text_quote(&text, disclosure == TY_AS_WRITTEN ? frame->file : ty_redact_path(frame->file));
  ty_text_printf(&text, ":%d", frame->line);
  if (frame->caller) ty_text_printf(&text, " caller=^%zu", number_of(w, frame->caller));
  if (frame->skipped) ty_text_printf(&text, " skipped=%d", frame->skipped);
  write_field(&text, "role", frame->role);
  write_field(&text, "name", frame->name);
  write_source(&text, frame->source, disclosure);
  uint64_t hash = ty_hash_string(0, ty_text_string(&text));
  row *r = ty_map_find(rows, hash, has_text, ty_text_string(&text));
  if (!r && (r = TY_NEW(&w->arena, row, 1))) {
    *r = (row){ty_arena_string(&w->arena, ty_text_string(&text)), rows->count + 1};
    w->out->failed |= !r->text || !ty_map_add(rows, hash, r);
    begin_row(w, "frames");
    ty_text_printf(w->out, "^%zu %s", r->number, ty_text_string(&text));
  }
  w->out->failed |= text.failed || !r || !ty_map_set(&w->frames, ty_key(frame), r);
  ty_text_free(&text);
}

static void write_frames(writer *w) {
  ty_map rows = {0};
  for (const ty_op *op = w->program->body.first; op; op = ty_op_following(op))
    for (const ty_origin *origin = &op->origin; origin; origin = origin->next)
      write_frame(w, origin->stack, &rows);
  ty_map_free(&rows);
  end_section(w);
}

static void write_origins(writer *w) {
  for (const ty_op *op = w->program->body.first; op; op = ty_op_following(op)) {
    begin_row(w, "origins");
    ty_text_printf(w->out, "#%" PRId64, op->id);
    for (const ty_origin *origin = &op->origin; origin; origin = origin->next) {
      if (origin != &op->origin) ty_text_add(w->out, ",");
      if (origin->stack) ty_text_printf(w->out, " ^%zu", number_of(w, origin->stack));
      if (origin->op_id != op->id) ty_text_printf(w->out, " of=#%" PRId64, origin->op_id);
      write_field(w->out, "call", origin->call);
      write_field(w->out, "layer", origin->layer);
      if (origin->backward) ty_text_add(w->out, " backward");
    }
  }
  end_section(w);
}

// The user's op needs a row unless the op with its id reads the same.
static void write_built_op(writer *w, int64_t id) {
  if (ty_map_get(&w->built, id)) return;
  ty_text built = {0}, own = {0};
  const char *name = ty_built_write(&built, w->program, id);
  if (ty_program_op(w->program, id)) ty_op_write(&own, ty_program_op(w->program, id));
  if (name && strcmp(ty_text_string(&built), ty_text_string(&own)) != 0) {
    begin_row(w, "built");
    ty_text_printf(w->out, "#%" PRId64 " ", id);
    ty_text_quote(w->out, name);
    ty_text_add(w->out, " ");
    ty_text_quote(w->out, ty_text_string(&built));
  }
  w->out->failed |= built.failed || own.failed || !ty_map_set(&w->built, id, w);
  ty_text_free(&built);
  ty_text_free(&own);
}

static void write_built(writer *w) {
  if (!w->program->source && !w->program->built.count) return;
  for (const ty_op *op = w->program->body.first; op; op = ty_op_following(op))
    for (const ty_origin *origin = &op->origin; origin; origin = origin->next)
      write_built_op(w, origin->op_id);
  end_section(w);
}

void ty_program_write_whole(ty_text *out, const ty_program *program,
                            const ty_write_options *options) {
  writer w = {.out = out, .program = program, .options = options};
  ty_labels labels = {.is_redacted = options->disclosure != TY_AS_WRITTEN};
  if (ty_labels_find(&labels, program)) {
    ty_body_write(out, program, &labels);
    if (options->results) ty_text_printf(out, "\nresults %s", options->results);
    write_variables(&w, &labels);
    write_frames(&w);
    write_origins(&w);
    write_built(&w);
    write_constants(&w);
  } else {
    out->failed = true;
  }
  ty_labels_free(&labels);
  ty_map_free(&w.frames);
  ty_map_free(&w.built);
  ty_arena_free(&w.arena);
}
