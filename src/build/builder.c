// The builder's state and its scalars, and the dispatch of a call to eager evaluation, a recording
// or the tracer of ty.jit.
#include "src/build/builder.h"

#include <assert.h>
#include <inttypes.h>

#include "src/build/compose.h"
#include "src/build/memory_order.h"
#include "src/build/overwrite.h"
#include "src/build/places.h"

enum { FEW_OPERANDS = 8 };

typedef struct ty_temporary {
  ty_value value;
  struct ty_temporary *next;
} ty_temporary;

void ty_builder_begin(ty_builder *b, ty_context *context, ty_recording *recording) {
  memset(b, 0, offsetof(ty_builder, scratch));
  b->context = context;
  b->recording = recording;
  b->first_block = recording ? recording->block : NULL;
  b->scratch = ty_arena_over(b->storage, sizeof b->storage);
}

ty_status ty_builder_finish(ty_builder *b) {
  if (b->recording && b->recording->block != b->first_block) {
    ty_builder_fail(
        b, ty_fail(TY_PRECONDITION_NOT_MET, "the call ended in another block than it began in"));
    b->recording->block = b->first_block;
    b->recording->before = NULL;
  }
  for (ty_temporary *t = b->temporaries; t; t = t->next) {
    ty_buffer_release(t->value.tensor.buffer);
    ty_lineage_release(t->value.from.lineage);
  }
  if (b->deferred) ty_patch_free(b->deferred);
  ty_arena_free(&b->scratch);
  return b->status;
}

ty_value *ty_builder_fail(ty_builder *b, ty_status status) {
  if (b->status) ty_error_free(status);
  else b->status = status;
  return NULL;
}

void *ty_builder_alloc(ty_builder *b, size_t bytes) {
  void *memory = b->status ? NULL : ty_arena_alloc(&b->scratch, bytes);
  return memory ? memory : ty_builder_fail(b, ty_out_of_memory());
}

static ty_value *new_temporary(ty_builder *b) {
  ty_temporary *t = ty_builder_alloc(b, sizeof *t);
  if (!t) return NULL;
  t->next = b->temporaries;
  b->temporaries = t;
  return &t->value;
}

ty_value *ty_adopt(ty_builder *b, ty_tensor tensor) {
  ty_value *value = new_temporary(b);
  if (value) value->tensor = tensor;
  else ty_tensor_release(&tensor);
  return value;
}

static ty_value *new_scalar(ty_builder *b, ty_dtype dtype, bool weak) {
  ty_value *value = ty_builder_alloc(b, sizeof *value);
  if (!value) return NULL;
  value->tensor.type.dtype = dtype;
  value->tensor.data = &value->number;
  value->weak = weak;
  return value;
}

ty_value *ty_number(ty_builder *b, double number) {
  ty_value *value = new_scalar(b, TY_F64, true);
  if (value) value->number.f = number;
  return value;
}

ty_value *ty_integer(ty_builder *b, int64_t integer) {
  ty_value *value = new_scalar(b, TY_I64, true);
  if (value) value->number.i = integer;
  return value;
}

ty_value *ty_settle(ty_builder *b, const ty_value *weak, ty_dtype dtype) {
  ty_value *value = new_scalar(b, dtype, false);
  if (!value) return NULL;
  if (ty_dtype_of(weak) == TY_F64) ty_store_double(dtype, &value->number, weak->number.f);
  else if (ty_dtype_holds(dtype, weak->number.i))
    ty_store_integer(dtype, &value->number, weak->number.i);
  else return TY_REFUSE(b, "%" PRId64 " does not fit in %s", weak->number.i, ty_dtype_name(dtype));
  return value;
}

ty_value *ty_firm(ty_builder *b, ty_value *x) {
  return x && x->weak ? ty_settle(b, x, ty_dtype_of(x) == TY_F64 ? TY_F32 : TY_I64) : x;
}

static ty_value *record(ty_builder *b, const ty_args *args, ty_call *call) {
  ty_tensor results[TY_MAX_RESULTS], *out[TY_MAX_RESULTS];
  ty_type types[TY_MAX_RESULTS];
  for (int i = 0; i < call->n_out; i++) *(out[i] = &results[i]) = (ty_tensor){0};
  call->out = out;
  ty_status status = args->def->infer(call);
  call->out = NULL;
  for (int i = 0; i < call->n_out && !status; i++) {
    types[i] = results[i].type;
    status = ty_check_extent(&types[i]);
  }
  if (status) return ty_builder_fail(b, status);
  ty_place place =
      args->def->traits & TY_TRANSFERS ? TY_CPU : ty_meeting_place(call->in, call->n_in);
  for (int i = 0; i < call->n_out && place; i++)
    types[i].place = ty_result_place(args->def, call->in[0]->type.dtype, place, i);
  const ty_recording *r = b->recording;
  ty_op *op = r->reviser ? r->reviser->op(r->reviser, args, types)
                         : ty_op_insert(r->block, r->before, args, types, call->n_out, &b->origin);
  if (!op) return r->reviser ? ty_refuse_revision(b) : ty_builder_fail(b, ty_out_of_memory());
  b->results = op->out;
  return op->n_out ? op->out[0] : NULL;
}

static ty_status inherit_lineage(const ty_args *args, ty_value *result) {
  if (args->def->traits & TY_FLAT || !ty_is_float(ty_dtype_of(result))) return TY_OK;
  for (int i = 0; i < args->n_in; i++)
    if (args->in[i]->from.lineage)
      TY_TRY(ty_lineage_add(&result->from.lineage, args->in[i]->from.lineage));
  return TY_OK;
}

static ty_value *compute(ty_builder *b, const ty_args *args, ty_call *call) {
  assert(!b->deferred || args->def->view);
  ty_tensor *out[TY_MAX_RESULTS];
  b->results = ty_builder_alloc(b, call->n_out * sizeof(ty_value *));
  for (int i = 0; i < call->n_out; i++) {
    if (!b->results) return NULL;
    b->results[i] = new_temporary(b);
    if (!b->results[i]) return NULL;
    out[i] = &b->results[i]->tensor;
  }
  call->out = out;
  call->runtime = &b->context->runtime;
  ty_place place = ty_meeting_place(call->in, call->n_in);
  if (place && ty_falls_back(args->def, call->in[0]->type.dtype, place)) {
    b->fallback = args->def->name;
    b->fallback_place = place;
  }
  ty_observer *observer = b->context->observer;
  if (b->may_defer && !observer && !b->context->check_nan) call->deferred = &b->deferred;
  ty_status status = observer ? observer->evaluate(observer, args->def, call, &b->origin)
                              : ty_evaluate_in_memory_order(args->def, call);
  call->out = NULL;
  for (int i = 0; i < call->n_out && !status; i++) status = inherit_lineage(args, b->results[i]);
  return status || !call->n_out ? ty_builder_fail(b, status) : b->results[0];
}

static ty_value *apply_to_other_kind(ty_builder *b, const ty_args *args, const ty_value *x) {
  b->may_defer = false;
  if (ty_is_sparse(x) && args->def->sparse) return args->def->sparse(b, args);
  ty_status error = TY_INVALID("it takes dense tensors, not %s", TY_SHOW(ty_type_of(x)));
  return ty_builder_fail(b, ty_is_sparse(x) ? ty_hint(error, "convert it with to_dense") : error);
}

ty_value *ty_emit(ty_builder *b, const ty_args *args) {
  if (b->tracer) return b->tracer->take(b, args, true);
  ty_value *few_values[FEW_OPERANDS], **values = few_values;
  ty_tensor *few_tensors[FEW_OPERANDS], **tensors = few_tensors;
  if (args->n_in > FEW_OPERANDS) {
    values = ty_builder_alloc(b, args->n_in * sizeof(ty_value *));
    tensors = ty_builder_alloc(b, args->n_in * sizeof(ty_tensor *));
  }
  if (b->status) return NULL;
  for (int i = 0; i < args->n_in; i++) {
    values[i] = ty_lift(b, ty_firm(b, args->in[i]));
    if (!values[i]) return NULL;
    if (ty_type_of(values[i])->kind != TY_DENSE && !(args->def->traits & TY_ANY_KIND))
      return apply_to_other_kind(b, args, values[i]);
    tensors[i] = &values[i]->tensor;
  }
  ty_call call = {.in = tensors,
                  .n_in = args->n_in,
                  .n_out = ty_result_count(args->def),
                  .attrs = args->attrs,
                  .arena = &b->scratch};
  ty_args ready = {args->def, values, args->n_in, args->attrs};
  return b->recording ? record(b, &ready, &call) : compute(b, &ready, &call);
}

ty_value *ty_give(ty_builder *b, ty_value *const *values, int count) {
  ty_value **given = ty_builder_alloc(b, count * sizeof(ty_value *));
  if (!given) return NULL;
  b->given = count ? memcpy(given, values, count * sizeof(ty_value *)) : given;
  b->n_given = count;
  return count ? given[0] : NULL;
}

static ty_value *call(ty_builder *b, const ty_args *args) {
  for (int i = 0; i < args->n_in && !(args->def->traits & TY_ANY_KIND); i++)
    if (args->in[i] && ty_type_of(args->in[i])->kind != TY_DENSE)
      return apply_to_other_kind(b, args, args->in[i]);
  return args->def->build ? args->def->build(b, args) : ty_emit(b, args);
}

ty_value *ty_apply_widened(ty_builder *b, const ty_args *args) {
  ty_dtype half;
  b->may_defer = false;
  ty_value **wide = ty_builder_alloc(b, args->n_in * sizeof(ty_value *));
  if (!ty_common_dtype(b, args->in, args->n_in, &half) || !wide) return NULL;
  for (int i = 0; i < args->n_in; i++)
    wide[i] = args->in[i] && ty_dtype_of(args->in[i]) == half ? ty_cast(b, args->in[i], TY_F32)
                                                              : args->in[i];
  ty_value *result =
      b->status ? NULL : call(b, &(ty_args){args->def, wide, args->n_in, args->attrs});
  ty_value **results = ty_was_given(b, result) ? b->given : &result;
  for (int i = 0, count = ty_was_given(b, result) ? b->n_given : result != NULL; i < count; i++)
    if (ty_dtype_of(results[i]) == TY_F32) results[i] = ty_cast(b, results[i], half);
  return results[0];
}

// A composition must not round between its steps. The sparse form of an op is a composition too.
static bool must_widen(const ty_op_def *def, const ty_value *x) {
  if (!x || !ty_is_half(ty_dtype_of(x))) return false;
  return !(def->traits & TY_TAKES_HALVES) ||
         (ty_is_sparse(x) && ty_computes_wide(def, ty_dtype_of(x)));
}

ty_value *ty_apply(ty_builder *b, const ty_args *args) {
  if (b->status) return NULL;
  if (b->tracer) return b->tracer->take(b, args, false);
  for (int i = 0; i < args->n_in; i++)
    if (must_widen(args->def, args->in[i])) return ty_apply_widened(b, args);
  return call(b, args);
}
