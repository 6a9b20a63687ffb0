// Calling an op by its name.
#include "src/api/builder.h"
#include "src/api/plugin.h"
#include "src/build/compose.h"
#include "src/ops/table.h"

enum { MOST_OPERANDS = 1 << 24 };

// Scripts reach `cast` and `size` through the methods `to` and `size`.
static ty_status find_op(const char *op, const ty_op_def **def) {
  TY_API_NEED(op);
  bool is_to = strcmp(op, "to") == 0;
  *def = is_to ? ty_op_def_of(TY_OP_cast) : ty_op_find(op);
  bool is_method = is_to || *def == ty_op_def_of(TY_OP_size);
  if (*def && (*def)->traits & TY_PRIVATE && !is_method) *def = ty_plugin_op_find(op);
  if (*def) return TY_OK;
  ty_suggestion nearest = {.wanted = op};
  const ty_op_def *other;
  for (size_t i = 0; (other = ty_op_at(i, NULL)); i++)
    if (!(other->traits & TY_PRIVATE)) ty_suggest(&nearest, other->name);
  return ty_hint_nearest(ty_fail(TY_NOT_FOUND, "there is no op '%s'", op), &nearest);
}

typedef struct call {
  tycho_builder *builder;
  tycho_value *const *operands;
  int count, used;
  ty_value **in;
  int n_in;
} call;

static int count_sizes(const ty_op_def *def, const ty_attr *attr) {
  int sizes = 0;
  for (const ty_param *param = def->params; param->name; attr += !ty_is_operand(param++))
    for (int64_t i = 0; ty_holds_sizes(param->type) && i < attr->ints.count; i++)
      sizes += attr->ints.at[i] == TY_SIZE_OPERAND;
  return sizes;
}

static ty_value *take(call *c, const char *what) {
  return ty_api_operand(c->builder, c->operands[c->used++], what);
}

// `end` is the number of operands that are not sizes.
static ty_status take_operands(call *c, const ty_param *param, int end) {
  if (param->form == TY_REQUIRED && (c->used >= end || !c->operands[c->used]))
    return TY_INVALID("operand %d (%s) is missing or NULL", c->used + 1, param->name);
  if (param->type == TY_PARAM_TENSORS) {
    while (c->used < end) c->in[c->n_in++] = take(c, "an operand");
  } else if (c->used < end && c->operands[c->used]) {
    c->in[c->n_in++] = take(c, "an operand");
  } else {
    c->in[c->n_in++] = NULL;
    c->used += c->used < end;
  }
  return TY_OK;
}

static ty_status take_size(call *c) {
  ty_builder *b = c->builder->core;
  ty_value *size = take(c, "a size");
  if (size &&
      (ty_type_of(size)->kind != TY_DENSE || ty_rank_of(size) || !ty_is_integer(ty_dtype_of(size))))
    return TY_INVALID("a size must be a scalar integer, not %s", TY_SHOW(ty_type_of(size)));
  c->in[c->n_in++] = ty_to_index(b, size);
  return TY_OK;
}

// Axes refer to the first operand, and shapes say how many of the last ones are sizes.
static ty_status read_call(call *c, const ty_op_def *def, const char *options, ty_attr *attrs) {
  const ty_value *first = NULL;
  if (def->params->name && ty_is_operand(def->params) && def->params->form == TY_REQUIRED) {
    if (!c->count || !c->operands[0])
      return TY_INVALID("operand 1 (%s) is missing or NULL", def->params->name);
    first = c->operands[0]->value;
  }
  TY_TRY(ty_api_read_options(c->builder->core, def, options, first, attrs));
  int end = c->count - count_sizes(def, attrs);
  if (end < 0) return TY_INVALID("each _ in a shape needs an operand");
  for (const ty_param *param = def->params; param->name; param++)
    if (ty_is_operand(param)) TY_TRY(take_operands(c, param, end));
  if (c->used < end) return TY_INVALID("operand %d is one too many", c->used + 1);
  while (c->used < c->count) TY_TRY(take_size(c));
  return TY_OK;
}

static ty_status hint_signature(ty_status error, const ty_op_def *def) {
  if (!ty_error_is_open(error) || error->hint) return error;
  ty_text signature = {0};
  ty_signature_write(&signature, def);
  ty_hint(error, "the op is %s", ty_text_string(&signature));
  ty_text_free(&signature);
  return error;
}

static ty_value *apply(tycho_builder *builder, const ty_op_def *def, const char *options,
                       tycho_value *const *operands, size_t count) {
  ty_builder *b = builder->core;
  if (count > MOST_OPERANDS) return TY_REFUSE(b, "%zu operands are too many", count);
  if (count && !operands) return TY_REFUSE(b, "`operands` is NULL");
  call c = {builder, operands, (int)count,
            .in = ty_builder_alloc(b, (count + TY_MAX_PARAMS) * sizeof(ty_value *))};
  ty_attr attrs[TY_MAX_PARAMS];
  if (c.in) ty_builder_fail(b, hint_signature(read_call(&c, def, options, attrs), def));
  const char *outer = b->origin.call;
  if (builder->context) b->origin.call = def->name;
  b->n_given = 0;
  ty_value *value = ty_apply(b, &(ty_args){def, c.in, c.n_in, attrs});
  b->origin.call = outer;
  return value || b->status ? value : TY_REFUSE(b, "it gives no result");
}

tycho_value *tycho_apply(tycho_builder *builder, const char *op, const char *options,
                         tycho_value *const *operands, size_t n_operands) {
  ty_builder *b = ty_api_building(builder);
  if (!b) return NULL;
  const ty_op_def *def = NULL;
  ty_builder_fail(b, find_op(op, &def));
  if (!def) return ty_api_built(builder, NULL, __func__);
  ty_value *first = apply(builder, def, options, operands, n_operands);
  ty_blame(b->status, def->name);
  tycho_value *value = ty_api_built(builder, first, def->name);
  if (value && ty_was_given(b, first)) {
    value->results = b->given;
    value->n_results = b->n_given;
  }
  return value;
}

tycho_value *tycho_result(tycho_builder *builder, tycho_value *first, size_t index) {
  ty_builder *b = ty_api_building(builder);
  if (!b) return NULL;
  ty_value *value = ty_api_operand(builder, first, "`first`");
  size_t count = value ? TY_MAX(first->n_results, 1) : 0;
  if (index >= count)
    value = ty_builder_fail(
        b, ty_fail(TY_OUT_OF_RANGE, "the index must be below %zu, not %zu", count, index));
  return ty_api_built(builder, value && index ? first->results[index] : value, __func__);
}
