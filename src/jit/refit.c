#include "src/jit/refit.h"

#include "src/jit/key.h"
#include "src/jit/template.h"
#include "src/jit/varying.h"

// The numbers of things that the path had when the builder first came to this point.
typedef struct refitter {
  ty_reviser reviser; // first, so that it can be cast to this struct
  ty_path *path;
  ty_extent at, end;
} refitter;

// A gradient depends on all that came before it.
bool ty_statement_check(const ty_path *path, ty_statement *s) {
  const uint64_t *changed_at = path->changed_at.items;
  const ty_op_def *def = ty_key_def(s->key);
  int count = ty_key_count_operands(s->key);
  if (!s->fitted_at) return false;
  for (int i = 0; i < count; i++) {
    int32_t id = ty_key_operand(s->key, i);
    if (id != TY_NO_VALUE && changed_at[id] > s->fitted_at) return false;
  }
  for (int32_t id = 0; count && def->traits & TY_DIFFERENTIATES && id < s->after.n_values; id++)
    if (changed_at[id] > s->fitted_at) return false;
  s->fitted_at = path->clock;
  return true;
}

static void note_change(ty_path *path, const ty_value *value) {
  path->n_varied += !path->changed_at.items[value->id];
  path->changed_at.items[value->id] = ++path->clock;
}

// A negative size is a marker or a symbol, and must stay as it is.
static bool take_size(int64_t *own, int64_t size, bool *has_changed) {
  if (*own == size) return true;
  if (*own < 0 || size < 0) return false;
  *own = size;
  return *has_changed = true;
}

static bool take_integer(int64_t *own, int64_t integer, bool *has_changed) {
  if (ty_sign_of_size(*own) != ty_sign_of_size(integer)) return false;
  *has_changed |= *own != integer;
  *own = integer;
  return true;
}

// A size that is unknown became the next symbol of the program.
static bool take_type(refitter *r, ty_type *own, const ty_type *type, bool *has_changed) {
  if (own->kind != type->kind || own->dtype != type->dtype || own->rank != type->rank ||
      own->holds != type->holds)
    return false;
  if (own->kind == TY_ARRAY || own->kind == TY_TUPLE) return ty_same_type(own, type);
  for (int i = 0; i < own->rank; i++) {
    int64_t size = type->shape[i];
    if (size == TY_UNKNOWN) size = ty_symbol_size(r->at.n_symbols++);
    if (!take_size(&own->shape[i], size, has_changed)) return false;
  }
  return true;
}

// Each call supplies a dynamic number anyway.
static bool take_constant(const ty_value *own, const ty_tensor *given, bool *has_changed) {
  const ty_type *type = ty_type_of(own);
  if (type->kind != TY_DENSE || type->rank || !ty_same_type(type, &given->type)) return false;
  if (type->dtype == TY_I64)
    return take_integer(own->tensor.data, *(const int64_t *)given->data, has_changed);
  size_t size = ty_dtype_size(type->dtype);
  if (own->dynamic_index || memcmp(own->tensor.data, given->data, size) == 0) return true;
  memcpy(own->tensor.data, given->data, size);
  return *has_changed = true;
}

// Only what a template takes as a literal may change.
static bool take_attr(const ty_op *op, const ty_param *param, ty_attr *own, ty_attr given,
                      bool *has_changed) {
  if (param->type == TY_PARAM_DATA) return take_constant(op->out[0], given.tensor, has_changed);
  if (param->type == TY_PARAM_STRING)
    return own->string && given.string ? strcmp(own->string, given.string) == 0
                                       : own->string == given.string;
  if (!ty_is_list(param->type))
    return own->i == given.i || (op->n_out && ty_attribute_may_vary(op, param) &&
                                 take_integer(&own->i, given.i, has_changed));
  if (own->ints.count != given.ints.count) return false;
  int64_t *entries = (int64_t *)own->ints.at;
  for (int64_t i = 0; i < given.ints.count; i++)
    if (entries[i] != given.ints.at[i] && !(op->n_out && ty_shape_may_vary(op, param) &&
                                            take_size(&entries[i], given.ints.at[i], has_changed)))
      return false;
  return true;
}

static bool take_op(refitter *r, ty_op *op, const ty_args *args, const ty_type *types,
                    bool *has_changed) {
  for (int i = 0; i < op->n_in; i++)
    if (op->in[i] != args->in[i]) return false;
  int attr = 0;
  for (const ty_param *param = op->def->params; op->def->n_attrs && param->name; param++) {
    if (ty_is_operand(param)) continue;
    if (!take_attr(op, param, &op->attrs[attr], args->attrs[attr], has_changed)) return false;
    attr++;
  }
  for (int i = 0; i < op->n_out; i++)
    if (!take_type(r, &op->out[i]->tensor.type, &types[i], has_changed)) return false;
  return true;
}

static ty_op *revise_op(ty_reviser *reviser, const ty_args *args, const ty_type *types) {
  refitter *r = (refitter *)reviser;
  if (r->at.n_ops >= r->end.n_ops) return NULL;
  ty_op *op = r->path->recording.program->ops.items[r->at.n_ops++];
  if (!op) return NULL;
  bool has_changed = false;
  bool fits =
      op->def == args->def && op->n_in == args->n_in && take_op(r, op, args, types, &has_changed);
  for (int i = 0; i < op->n_out && has_changed; i++) note_change(r->path, op->out[i]);
  return fits ? op : NULL;
}

// If the read made ops, its value is that of the last. In a block that may be an `identity`.
static ty_value *revise_read(ty_reviser *reviser, const ty_variable *variable) {
  refitter *r = (refitter *)reviser;
  if (r->at.n_reads >= r->end.n_reads) return NULL;
  ty_value *value = r->path->reads.items[r->at.n_reads++];
  r->at.n_ops = TY_MAX(r->at.n_ops, (size_t)value->def->id);
  return ty_op_is(value->def, TY_OP_identity) || ty_op_variable(value->def) == variable ? value
                                                                                        : NULL;
}

static bool refit_input(refitter *r, const ty_statement *s, const uint64_t *key) {
  ty_value *input = r->path->values.items[s->results[0]];
  ty_type type = ty_key_read_input(key);
  bool has_changed = false, fits = take_type(r, &input->tensor.type, &type, &has_changed);
  if (has_changed) note_change(r->path, input);
  return fits;
}

static bool refit_call(refitter *r, ty_trace *trace, const ty_statement *s, const uint64_t *key) {
  ty_path *path = r->path;
  size_t n_ops = path->recording.program->ops.count;
  ty_builder b;
  ty_builder_begin(&b, trace->context, &path->recording);
  b.origin = s->origin;
  b.sees_all = true; // the block of the statement may have ended since
  path->recording.reviser = &r->reviser;
  trace->building = path;
  ty_made made = ty_make_call(&b, path, key, trace->dynamic_numbers.items + r->at.n_dynamic);
  bool fits = !b.status && made.count == s->n_results && made.is_list == s->is_list;
  for (int i = 0; i < made.count && fits; i++)
    fits = s->results[i] == (made.values[i] ? made.values[i]->id : TY_NO_VALUE);
  trace->building = NULL;
  path->recording.reviser = NULL;
  ty_status status = ty_builder_finish(&b);
  ty_error_free(status);
  if (path->recording.program->ops.count != n_ops) // the builder has begun a branch or a loop
    path->is_invalid = path->is_rigid = true;
  return fits && !status && !path->is_rigid && r->at.n_ops == r->end.n_ops;
}

bool ty_refit(ty_trace *trace, ty_path *path, size_t index, const uint64_t *key) {
  ty_statement *s = path->statements.items[index];
  if (!ty_may_refit(trace, path) || ty_key_kind(key) == TY_BREAK) return false;
  refitter r = {{revise_op, revise_read}, path, ty_extent_before(path, index), s->after};
  s->fitted_at = 0;
  s->was_refitted = true;
  bool fits = ty_key_kind(key) == TY_INPUT ? refit_input(&r, s, key)
                                           : !s->is_control && refit_call(&r, trace, s, key);
  if (!fits) return false;
  memcpy(s->key, key, s->key_length * sizeof *key);
  s->spelling = 0;
  s->fitted_at = path->clock;
  return true;
}
