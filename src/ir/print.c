// The IR as text. Like everything that users see, it counts from 1.
#include <inttypes.h>

#include "src/ir/ir.h"

enum { SHOWN_ELEMENTS = 8 };

// A name that could be taken for a number, or that would not end clearly, is quoted.
static bool is_plain(const char *name) {
  size_t length = strlen(name);
  return strspn(name, "0123456789.:") < length &&
         strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.") == length;
}

void ty_value_write(ty_text *out, const ty_value *value) {
  ty_text_add(out, "%");
  if (value->name && is_plain(value->name)) ty_text_add(out, value->name);
  else if (value->name) ty_text_quote(out, value->name);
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
    if (!ty_is_float(dtype)) ty_text_printf(out, "%" PRId64, ty_load_integer(dtype, element));
    else
      ty_text_add(out,
                  ty_show_number(ty_load_double(dtype, element), dtype == TY_F64 ? 0 : 7).text);
  }
  if (data->type.rank) ty_text_add(out, count > SHOWN_ELEMENTS ? ", ...]" : "]");
}

static void write_attr(ty_text *out, const ty_param *param, ty_attr attr) {
  ty_param_type type = param->type;
  bool is_plain_integer = type == TY_PARAM_INT || type == TY_PARAM_PAIR || type == TY_PARAM_BOOL ||
                          type == TY_PARAM_BASE;
  if (type == TY_PARAM_VARIABLE || type == TY_PARAM_HOSTED ||
      (param->form == TY_OPTION && is_plain_integer && attr.i == param->fallback.i))
    return;
  ty_text_printf(out, " %s=", param->name);
  switch (type) {
  case TY_PARAM_PAIR:
    write_ints(out, (ty_ints){2, (int64_t[]){ty_pair_at(attr, 0), ty_pair_at(attr, 1)}}, 0);
    break;
  case TY_PARAM_FLOAT: ty_text_add(out, ty_show_number(attr.f, 0).text); break;
  case TY_PARAM_BOOL: ty_text_add(out, attr.i ? "true" : "false"); break;
  case TY_PARAM_STRING: ty_text_quote(out, attr.string); break;
  case TY_PARAM_DTYPE: ty_text_add(out, ty_dtype_name(attr.i)); break;
  case TY_PARAM_AXIS:
  case TY_PARAM_NEW_AXIS: ty_text_printf(out, "%" PRId64, attr.i + 1); break;
  case TY_PARAM_AXES: write_axes(out, attr.i); break;
  case TY_PARAM_AXIS_LIST: write_ints(out, attr.ints, 1); break;
  case TY_PARAM_SHAPE: write_ints(out, attr.ints, 0); break;
  case TY_PARAM_DATA: write_data(out, attr.tensor); break;
  default: ty_text_printf(out, "%" PRId64, attr.i);
  }
}

void ty_op_write(ty_text *out, const ty_op *op) {
  write_values(out, op->out, op->n_out);
  ty_text_printf(out, "%s%s(", op->n_out ? " = " : "", op->def->name);
  write_values(out, op->in, op->n_in);
  ty_text_add(out, ")");
  const ty_attr *attr = op->attrs;
  for (const ty_param *param = op->def->params; param->name; param++)
    if (!ty_is_operand(param)) write_attr(out, param, *attr++);
  for (int i = 0; i < op->n_out; i++) {
    ty_text_add(out, i ? ", " : " : ");
    ty_type_write(out, ty_type_of(op->out[i]), op->block->program->symbols.items);
  }
}

static void write_key(ty_text *out, const ty_op *op) {
  ty_dtype dtype = ty_type_of(op->out[0])->dtype;
  if (op->kernel) ty_text_printf(out, " <%s, %s>", op->kernel->backend, ty_dtype_name(dtype));
  else if (op->def->view) ty_text_add(out, " <view>");
}

void ty_kernel_write(ty_text *out, const ty_op *op) {
  ty_text_add(out, op->def->name);
  if (op->n_out && !ty_is_control(op)) write_key(out, op);
}

static void write_location(ty_text *out, const ty_origin *origin) {
  if (!origin->stack) return;
  ty_text_printf(out, "  -- %s", origin->stack->file);
  if (origin->stack->line) ty_text_printf(out, ":%d", origin->stack->line);
  if (origin->layer) ty_text_printf(out, " in %s", origin->layer);
  if (origin->backward) ty_text_add(out, " (backward)");
}

static void write_block(ty_text *out, const ty_block *block, int indent) {
  if (block->n_args) {
    ty_text_add(out, "(");
    write_values(out, block->args, block->n_args);
    ty_text_add(out, ") ");
  }
  ty_text_add(out, "{");
  for (const ty_op *op = block->first; op; op = op->next) {
    ty_text_printf(out, "\n%*s", indent + 2, "");
    ty_op_write(out, op);
    if (op->kernel) write_key(out, op);
    for (int i = 0; i < op->n_blocks; i++) {
      ty_text_add(out, " ");
      write_block(out, op->blocks[i], indent + 2);
    }
    if (!ty_op_is(op, "fused") && op->next) write_location(out, &op->origin);
  }
  ty_text_printf(out, "\n%*s}", indent, "");
}

void ty_program_write(ty_text *out, const ty_program *program) {
  ty_text_add(out, "program ");
  write_block(out, &program->body, 0);
}
