// A program as text: its body, and then the sections with its variables, long constants and
// origins. Like everything that users see, the text counts from 1.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "src/base/text.h"
#include "src/ir/lexer.h"
#include "src/ir/redact.h"
#include "src/ir/text.h"

enum { SHOWN_ELEMENTS = 8 };

// The names that the variables of a program have in its text.
typedef struct label_table {
  ty_map by_variable, taken;
  TY_VEC(const ty_variable *) variables; // in the order of the text
  ty_arena arena;
  bool is_redacted; // the text is for a file: see redact.h
} label_table;

// The name by which prog:variables() lists the variable of this op. `room` may come to hold it.
static const char *variable_key(const ty_op *op, ty_phrase *room) {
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

static bool give_label(label_table *labels, const ty_variable *variable, const char *name) {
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
static bool label_from(label_table *labels, const ty_program *program) {
  for (size_t i = 0; i < program->variables.count; i++) {
    const char *label = ty_map_get(&program->labels, ty_key(program->variables.items[i]));
    if (label && !give_label(labels, program->variables.items[i], label)) return false;
  }
  ty_phrase room;
  for (const ty_op *op = program->body.first; op; op = op->next)
    if (ty_op_is(op, TY_OP_variable) &&
        !give_label(labels, variable_of(op), variable_key(op, &room)))
      return false;
  return true;
}

static bool find_labels(label_table *labels, const ty_program *program) {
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

static void free_labels(label_table *labels) {
  ty_map_free(&labels->by_variable);
  ty_map_free(&labels->taken);
  TY_VEC_FREE(&labels->variables);
  ty_arena_free(&labels->arena);
}

// A name that could be taken for a number, or that would not end clearly, is quoted.
static bool is_plain(const char *name) {
  size_t length = strlen(name);
  return strspn(name, "0123456789.:") < length &&
         strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.") == length;
}

// A sigil and a name, in quotes if it needs them.
static void write_name(ty_text *out, const char *sigil, const char *name) {
  ty_text_add(out, sigil);
  if (is_plain(name)) ty_text_add(out, name);
  else ty_text_quote(out, name);
}

static bool is_namesake(const void *value, const void *wanted) {
  const ty_value *a = value, *b = wanted;
  return a != b && a->block && a->name && strcmp(a->name, b->name) == 0;
}

// Values inside blocks may share a name, and then go by their numbers.
static bool shows_name(const ty_value *value) {
  if (!value->name || !*value->name) return false;
  return !value->block || !value->block->owner ||
         !ty_map_find(&value->block->program->names, ty_hash_string(0, value->name), is_namesake,
                      value);
}

void ty_value_write(ty_text *out, const ty_value *value) {
  ty_text_add(out, "%");
  if (shows_name(value)) write_name(out, "", value->name);
  else if (!value->def)
    ty_text_printf(out, "%" PRId64 ":%d", value->block->owner->id, value->index + 1);
  else if (value->def->n_out == 1) ty_text_printf(out, "%" PRId64, value->def->id);
  else ty_text_printf(out, "%" PRId64 ".%d", value->def->id, value->index + 1);
}

static void write_values(ty_text *out, ty_value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    if (i) ty_text_add(out, ", ");
    ty_value_write(out, values[i]);
  }
}

static void write_ints(ty_text *out, ty_ints ints, int shift) {
  ty_text_add(out, "[");
  for (int64_t i = 0; i < ints.count; i++) {
    if (i) ty_text_add(out, ", ");
    if (ints.at[i] == TY_SIZE_OPERAND) ty_text_add(out, "_");
    else ty_text_printf(out, "%" PRId64, ints.at[i] + shift);
  }
  ty_text_add(out, "]");
}

static void write_axes(ty_text *out, int64_t bits) {
  int64_t axes[TY_MAX_RANK], count = 0;
  for (int axis = 0; axis < TY_MAX_RANK; axis++)
    if (bits >> axis & 1) axes[count++] = axis;
  write_ints(out, (ty_ints){count, axes}, 1);
}

// With the fewest digits that give the same bits. Any NaN but the usual one shows its bits.
static void write_float(ty_text *out, ty_dtype dtype, const void *element) {
  double number = ty_load_double(dtype, element);
  size_t size = ty_dtype_size(dtype);
  uint64_t bits = 0, again = 0;
  memcpy(&bits, element, size);
  ty_phrase shown = ty_show_number(number, dtype == TY_F64 ? 0 : 7);
  for (int digits = 8; digits <= 9 && dtype != TY_F64 && isfinite(number); digits++) {
    ty_store_double(dtype, &again, ty_read_decimal(shown.text, strlen(shown.text)));
    if (again != bits) shown = ty_show_number(number, digits);
  }
  ty_text_add(out, shown.text);
  ty_store_double(dtype, &again, NAN);
  if (isnan(number) && again != bits) ty_text_printf(out, "(0x%" PRIx64 ")", bits);
}

// Whether a constant has more data than its line shows.
static bool is_truncated(const ty_tensor *data) {
  return data->type.kind == TY_DENSE ? ty_numel(&data->type) > SHOWN_ELEMENTS
                                     : data->length || data->type.kind != TY_ARRAY;
}

static void write_whole(ty_text *out, ty_whole value) {
  ty_text_printf(out, "%s%" PRIu64, value.is_negative ? "-" : "", value.magnitude);
}

static void write_data(ty_text *out, const ty_tensor *data) {
  if (data->type.kind != TY_DENSE) {
    ty_text_printf(out, "<%" PRId64 " elements>", data->length);
    return;
  }
  int64_t count = ty_numel(&data->type);
  ty_dtype dtype = data->type.dtype;
  if (data->type.rank) ty_text_add(out, "[");
  for (int64_t i = 0; i < TY_MIN(count, SHOWN_ELEMENTS); i++) {
    const void *element = ty_tensor_element(data, i);
    if (i) ty_text_add(out, ", ");
    if (ty_is_float(dtype)) write_float(out, dtype, element);
    else write_whole(out, ty_load_whole(dtype, element));
  }
  if (data->type.rank) ty_text_add(out, count > SHOWN_ELEMENTS ? ", ...]" : "]");
}

static bool is_left_at_default(const ty_param *param, ty_attr attr) {
  ty_param_type type = param->type;
  if (param->form < TY_OPTION) return false;
  if (type == TY_PARAM_PER_AXIS)
    return memcmp(attr.ints.at, param->fallback.ints.at, attr.ints.count * sizeof(int64_t)) == 0;
  return (type == TY_PARAM_INT || type == TY_PARAM_BOOL || type == TY_PARAM_BASE) &&
         attr.i == param->fallback.i;
}

static void write_attr(ty_text *out, const ty_param *param, ty_attr attr) {
  ty_param_type type = param->type;
  if (type == TY_PARAM_VARIABLE || type == TY_PARAM_HOSTED || is_left_at_default(param, attr))
    return;
  ty_text_printf(out, " %s=", param->name);
  switch (type) {
  case TY_PARAM_FLOAT: write_float(out, TY_F64, &attr.f); break;
  case TY_PARAM_BOOL: ty_text_add(out, attr.i ? "true" : "false"); break;
  case TY_PARAM_STRING: ty_text_quote(out, attr.string); break;
  case TY_PARAM_DTYPE: ty_text_add(out, ty_dtype_name(attr.i)); break;
  case TY_PARAM_AXIS:
  case TY_PARAM_NEW_AXIS: ty_text_printf(out, "%" PRId64, attr.i + 1); break;
  case TY_PARAM_AXES: write_axes(out, attr.i); break;
  case TY_PARAM_AXIS_LIST: write_ints(out, attr.ints, 1); break;
  case TY_PARAM_PER_AXIS:
  case TY_PARAM_SHAPE: write_ints(out, attr.ints, 0); break;
  case TY_PARAM_DATA: write_data(out, attr.tensor); break;
  default: ty_text_printf(out, "%" PRId64, attr.i);
  }
}

static void write_type(ty_text *out, const ty_program *program, const ty_type *type, bool whole) {
  ty_type_write(out, type, program->symbols.items);
  if (type->place && type->kind == TY_DENSE)
    ty_text_printf(out, "{%s}", ty_place_name(type->place));
  if (!whole || !type->holds || type->kind != TY_DENSE) return;
  ty_text list = {0};
  ty_type one = ty_dense_type(TY_I64, 1, &(int64_t){type->holds});
  ty_type_write(&list, &one, program->symbols.items);
  ty_text_add(out, " = ");
  if (list.failed) out->failed = true;
  else ty_text_append(out, list.data + strlen("i64["), list.length - strlen("i64[]"));
  ty_text_free(&list);
}

// A `variable` op needs to name its variable only if its result does not.
static void write_variable(ty_text *out, const ty_op *op, const char *label) {
  ty_phrase room;
  if (ty_op_is(op, TY_OP_variable) && strcmp(variable_key(op, &room), label) == 0 &&
      shows_name(op->out[0]) == (op->out[0]->name != NULL))
    return;
  write_name(out, " variable=@", label);
}

// Within a program, which has `labels`, a line says all that the parser needs.
static void write_op(ty_text *out, const ty_op *op, const label_table *labels) {
  write_values(out, op->out, op->n_out);
  ty_text_add(out, op->n_out ? " = " : "");
  write_name(out, "", op->def->name);
  ty_text_add(out, "(");
  write_values(out, op->in, op->n_in);
  ty_text_add(out, ")");
  const ty_attr *attr = op->attrs;
  for (const ty_param *param = op->def->params; param->name; param++) {
    if (labels && param->type == TY_PARAM_VARIABLE)
      write_variable(out, op, ty_map_get(&labels->by_variable, ty_key(attr->pointer)));
    if (!ty_is_operand(param)) write_attr(out, param, *attr++);
  }
  for (int i = 0; i < op->n_out; i++) {
    ty_text_add(out, i ? ", " : " : ");
    write_type(out, op->block->program, ty_type_of(op->out[i]), labels);
  }
}

void ty_op_write(ty_text *out, const ty_op *op) { write_op(out, op, NULL); }

const char *ty_built_write(ty_text *out, const ty_program *program, int64_t id) {
  program = ty_program_root(program);
  const ty_built *recorded = ty_map_get(&program->built, id);
  const ty_op *op = ty_program_op(program, id);
  if (recorded) ty_text_add(out, recorded->text);
  else if (op) ty_op_write(out, op);
  return recorded ? recorded->name : op ? op->def->name : NULL;
}

static void write_key(ty_text *out, const ty_op *op) {
  ty_dtype dtype = ty_type_of(op->out[0])->dtype;
  ty_place place =
      ty_type_of(op->out[0])->kind == TY_DENSE ? ty_type_of(op->out[0])->place : TY_CPU;
  if (op->kernel)
    ty_text_printf(out, " <%s, %s>", place ? ty_place_name(place) : op->kernel->backend,
                   ty_dtype_name(dtype));
  else if (op->def->view) ty_text_add(out, " <view>");
}

void ty_kernel_write(ty_text *out, const ty_op *op) {
  ty_text_add(out, op->def->name);
  if (op->n_out && !ty_is_control(op)) write_key(out, op);
}

// A line break in a name must not end the comment.
static void write_in_comment(ty_text *out, const char *before, const char *text) {
  ty_text_add(out, before);
  ty_text_add_printable(out, text);
}

static void write_location(ty_text *out, const ty_origin *origin, bool is_redacted) {
  if (!origin->stack) return;
  const char *file = origin->stack->file;
  write_in_comment(out, "  -- ", is_redacted ? ty_redact_path(file) : file);
  if (origin->stack->line) ty_text_printf(out, ":%d", origin->stack->line);
  if (origin->layer) write_in_comment(out, " in ", origin->layer);
  if (origin->backward) ty_text_add(out, " (backward)");
}

static bool is_identical(const ty_type *a, const ty_type *b) {
  if (a->holds != b->holds || a->layout != b->layout || !ty_types_agree_deeply(a, b)) return false;
  if (a->kind == TY_DENSE && a->place != b->place) return false;
  if (ty_leaf_kind(a) != TY_TUPLE) return !memcmp(a->shape, b->shape, a->rank * sizeof(int64_t));
  for (int64_t i = 0; i < a->tuple.count; i++)
    if (!is_identical(&a->tuple.types[i], &b->tuple.types[i])) return false;
  return true;
}

// An argument shows its type if that is not the type of its operand.
static void write_args(ty_text *out, const ty_block *block) {
  for (int i = 0; i < block->n_args; i++) {
    const ty_type *type = ty_type_of(block->args[i]);
    ty_type usual;
    ty_text_add(out, i ? ", " : "(");
    ty_value_write(out, block->args[i]);
    if (ty_usual_arg_type(block->owner, i, &usual) && is_identical(type, &usual)) continue;
    ty_text_add(out, " : ");
    write_type(out, block->program, type, true);
  }
  if (block->n_args) ty_text_add(out, ") ");
}

static void write_block(ty_text *out, const ty_block *block, const label_table *labels,
                        int indent) {
  write_args(out, block);
  ty_text_add(out, "{");
  for (const ty_op *op = block->first; op; op = op->next) {
    ty_text_printf(out, "\n%*s", indent + 2, "");
    write_op(out, op, labels);
    if (op->kernel && op->n_out) write_key(out, op);
    for (int i = 0; i < op->n_blocks; i++) {
      ty_text_add(out, " ");
      write_block(out, op->blocks[i], labels, indent + 2);
    }
    if (!ty_op_is(op, TY_OP_fused) && op->next)
      write_location(out, &op->origin, labels->is_redacted);
  }
  ty_text_printf(out, "\n%*s}", indent, "");
}

static void write_body(ty_text *out, const ty_program *program, const label_table *labels) {
  ty_text_add(out, "program ");
  write_block(out, &program->body, labels, 0);
}

void ty_program_write(ty_text *out, const ty_program *program) {
  label_table labels = {0};
  if (find_labels(&labels, program)) write_body(out, program, &labels);
  else out->failed = true;
  free_labels(&labels);
}

// The sections that follow the body.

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

static void write_variables(writer *w, const label_table *labels) {
  for (size_t i = 0; i < labels->variables.count; i++) {
    const ty_variable *variable = labels->variables.items[i];
    const char *label = ty_map_get(&labels->by_variable, ty_key(variable));
    bool is_random = variable == w->options->random;
    begin_row(w, "variables");
    write_name(w->out, "@", label);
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
    if (!ty_op_is(op, TY_OP_constant) || !is_truncated(TY_ATTR(op, constant, value).tensor))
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
  bool is_new = !r;
  if (is_new) r = TY_NEW(&w->arena, row, 1);
  if (is_new && r) {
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
  label_table labels = {.is_redacted = options->disclosure != TY_AS_WRITTEN};
  if (find_labels(&labels, program)) {
    write_body(out, program, &labels);
    if (options->results) ty_text_printf(out, "\nresults %s", options->results);
    write_variables(&w, &labels);
    write_frames(&w);
    write_origins(&w);
    write_built(&w);
    write_constants(&w);
  } else {
    out->failed = true;
  }
  free_labels(&labels);
  ty_map_free(&w.frames);
  ty_map_free(&w.built);
  ty_arena_free(&w.arena);
}
