// The IR as text. Like everything that users see, it counts from 1.
#include <inttypes.h>
#include <math.h>

#include "src/base/text.h"
#include "src/ir/print.h"
#include "src/ir/redact.h"

enum { SHOWN_ELEMENTS = 8 };

// A name that could be taken for a number, or that would not end clearly, is quoted.
static bool is_plain(const char *name) {
  size_t length = strlen(name);
  return strspn(name, "0123456789.:") < length &&
         strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.") == length;
}

void ty_name_write(ty_text *out, const char *sigil, const char *name) {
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
  if (shows_name(value)) ty_name_write(out, "", value->name);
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

bool ty_is_cut_short(const ty_tensor *data) {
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
  if (ty_op_is(op, TY_OP_variable) && strcmp(ty_variable_key(op, &room), label) == 0 &&
      shows_name(op->out[0]) == (op->out[0]->name != NULL))
    return;
  ty_name_write(out, " variable=@", label);
}

// Within a program, which has `labels`, a line says all that the parser needs.
static void write_op(ty_text *out, const ty_op *op, const ty_labels *labels) {
  write_values(out, op->out, op->n_out);
  ty_text_add(out, op->n_out ? " = " : "");
  ty_name_write(out, "", op->def->name);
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

static void write_block(ty_text *out, const ty_block *block, const ty_labels *labels, int indent) {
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

void ty_body_write(ty_text *out, const ty_program *program, const ty_labels *labels) {
  ty_text_add(out, "program ");
  write_block(out, &program->body, labels, 0);
}

void ty_program_write(ty_text *out, const ty_program *program) {
  ty_labels labels = {0};
  if (ty_labels_find(&labels, program)) ty_body_write(out, program, &labels);
  else out->failed = true;
  ty_labels_free(&labels);
}
