// Arrays: immutable lists of tensors. The gradient with respect to an array is an array of the same
// length. So push and pop are each other's gradient, and the gradient of a loop can be
// differentiated again.
#include "src/build/control.h"
#include "src/ir/text.h"
#include "src/ops/containers.h"
#include "src/ops/sparse.h"
#include "src/ops/table.h"

static ty_status check_array(const ty_tensor *x) {
  return x->type.kind == TY_ARRAY ? TY_OK
                                  : TY_INVALID("it takes an array, not %s", TY_SHOW(&x->type));
}

static ty_status check_element(const ty_call *call, int operand) {
  TY_TRY(check_array(call->in[0]));
  ty_type wanted = ty_element_type(&call->in[0]->type);
  if (ty_types_agree(&wanted, &call->in[operand]->type)) return TY_OK;
  return TY_INVALID("the array holds %s, not %s", TY_SHOW(&wanted),
                    TY_SHOW(&call->in[operand]->type));
}

// Elements may differ in the sizes that the array's type leaves open, so with data theirs are used.
static ty_status find_element(const ty_tensor *array, const int64_t *index, ty_type *type) {
  TY_TRY(check_array(array));
  *type = ty_element_type(&array->type);
  type->holds = 0;
  if (!array->data || !index) return TY_OK;
  int64_t at = *index < 0 ? *index + array->length : *index - 1;
  if (!array->length) return ty_fail(TY_OUT_OF_RANGE, "the array is empty");
  if (at < 0 || at >= array->length)
    return ty_fail(TY_OUT_OF_RANGE, "index %" PRId64 " is outside 1..%" PRId64, *index,
                   array->length);
  *type = ty_tensor_part(array, at)->type;
  return TY_OK;
}

static ty_status infer_zeros(ty_call *call) {
  TY_TRY(check_array(call->in[0]));
  return ty_infer_same(call);
}

static ty_status infer_add(ty_call *call) {
  const ty_type *first = &call->in[0]->type, *second = &call->in[1]->type;
  if (!ty_types_agree_deeply(first, second))
    return TY_INVALID("%s cannot be added to %s", TY_SHOW(second), TY_SHOW(first));
  return infer_zeros(call);
}

static ty_status infer_push(ty_call *call) {
  TY_TRY(check_element(call, 1));
  return ty_infer_same(call);
}

// While a program is built, a constant array that is empty may be in a branch that never runs.
static const ty_tensor *as_seen(const ty_call *call, ty_tensor *type_only) {
  *type_only = (ty_tensor){.type = call->in[0]->type};
  return call->runtime ? call->in[0] : type_only;
}

static ty_status infer_pop(ty_call *call) {
  TY_TRY(find_element(as_seen(call, &(ty_tensor){0}), &(int64_t){-1}, &call->out[1]->type));
  return ty_infer_same(call);
}

static ty_status infer_get(ty_call *call) {
  const ty_type *index = &call->in[1]->type;
  if (index->kind != TY_DENSE || index->rank || index->dtype != TY_I64)
    return TY_INVALID("the index must be an integer, not %s", TY_SHOW(index));
  return find_element(as_seen(call, &(ty_tensor){0}), call->in[1]->data, &call->out[0]->type);
}

static ty_status infer_put(ty_call *call) {
  TY_TRY(infer_get(call));
  TY_TRY(check_element(call, 2));
  return ty_infer_same(call);
}

static ty_status infer_length(ty_call *call) {
  TY_TRY(check_array(call->in[0]));
  return ty_result(call, ty_scalar_type(TY_I64));
}

// An empty array has no element to show the sizes that are open, so there they are 0.
static ty_status infer_stack(ty_call *call) {
  const ty_tensor *array = as_seen(call, &(ty_tensor){0});
  ty_type element, *type = &call->out[0]->type;
  TY_TRY(find_element(array, array->data && array->length ? &(int64_t){1} : NULL, &element));
  if (element.kind != TY_DENSE || element.rank == TY_MAX_RANK)
    return TY_INVALID("%s cannot be stacked", TY_SHOW(&array->type));
  for (int64_t i = 1; array->data && i < array->length; i++)
    if (!ty_same_shape(&element, &ty_tensor_part(array, i)->type))
      return TY_INVALID("elements must have one shape, but the first is %s and number %" PRId64
                        " is %s",
                        TY_SHOW(&element), i + 1, TY_SHOW(&ty_tensor_part(array, i)->type));
  *type = (ty_type){.dtype = element.dtype,
                    .rank = element.rank + 1,
                    .shape = {array->data ? array->length : TY_UNKNOWN}};
  for (int i = 0; i < element.rank; i++)
    type->shape[i + 1] = array->data ? TY_MAX(element.shape[i], 0) : element.shape[i];
  return TY_OK;
}

static ty_status infer_unstack(ty_call *call) {
  const ty_type *whole = &call->in[0]->type;
  if (whole->kind != TY_DENSE || !whole->rank)
    return TY_INVALID("%s has no first axis", TY_SHOW(whole));
  ty_type row = ty_dense_type(whole->dtype, whole->rank - 1, whole->shape + 1);
  return ty_result(call, ty_array_type(&row));
}

static ty_value *build_array(ty_builder *b, const ty_args *args) {
  ty_ints shape = TY_ATTR(args, array, shape).ints;
  ty_type element = ty_dense_type(TY_ATTR(args, array, dtype).i, (int)shape.count, shape.at);
  for (int i = 0; i < element.rank; i++) {
    if (shape.at[i] == TY_SIZE_OPERAND) element.shape[i] = TY_UNKNOWN;
    if (element.shape[i] < TY_UNKNOWN)
      return TY_REFUSE(b, "size %d of the shape is %" PRId64, i + 1, shape.at[i]);
  }
  ty_builder_fail(b, ty_check_extent(&element));
  return ty_empty_array(b, &element);
}

// A Lua number becomes an element of the array's dtype.
static ty_value *build_write(ty_builder *b, const ty_args *args) {
  ty_value *in[] = {args->in[0], args->in[1], args->in[args->n_in - 1]},
           **element = &in[args->n_in - 1];
  if ((*element)->weak) *element = ty_cast(b, *element, ty_dtype_of(in[0]));
  return ty_emit(b, &(ty_args){args->def, in, args->n_in, NULL});
}

static ty_value *build_pop(ty_builder *b, const ty_args *args) {
  return ty_emit(b, args) ? ty_give(b, b->results, 2) : NULL;
}

// Works part by part: the sum of two tuples, or zeros like `x` if `y` is NULL.
static ty_value *combine_tuples(ty_builder *b, ty_value *x, ty_value *y) {
  int count;
  ty_value **parts = ty_tuple_parts(b, x, &count),
           **others = y ? ty_tuple_parts(b, y, &count) : NULL;
  for (int i = 0; i < count && parts; i++)
    if (!others) parts[i] = ty_zeros_like(b, parts[i]);
    else if (ty_is_float(ty_dtype_of(parts[i]))) parts[i] = ADD(parts[i], others[i]);
  return ty_tuple_of(b, parts, count);
}

ty_value *ty_zeros_like(ty_builder *b, ty_value *x) {
  if (x && ty_type_of(x)->kind == TY_TUPLE) return combine_tuples(b, x, NULL);
  if (ty_is_sparse(x)) return WITH_VALUES(x, ty_filled_like(b, VALUES(x), 0));
  return x && ty_type_of(x)->kind == TY_ARRAY ? OP1(array_zeros, x) : ty_filled_like(b, x, 0);
}

ty_value *ty_accumulate(ty_builder *b, ty_value *sum, ty_value *part) {
  if (!sum || !part) return sum ? sum : part;
  if (ty_type_of(sum)->kind == TY_TUPLE) return combine_tuples(b, sum, part);
  if (ty_is_sparse(sum)) return WITH_VALUES(sum, ADD(VALUES(sum), VALUES(part)));
  return ty_type_of(sum)->kind == TY_ARRAY ? OP2(array_add, sum, part) : ADD(sum, part);
}

static void grad_push(ty_builder *b, const ty_grad *g) {
  if (!EMIT(array_pop, (g->dy), {0})) return;
  DX(0, b->results[0]);
  DX(1, b->results[1]);
}
static void grad_pop(ty_builder *b, const ty_grad *g) {
  DX(0, OP2(array_push, g->dys[0], g->dys[1]));
}

static void grad_get(ty_builder *b, const ty_grad *g) {
  DX(0, EMIT(array_put, (ty_zeros_like(b, g->in[0]), g->in[1], g->dy), {0}));
}

static void grad_put(ty_builder *b, const ty_grad *g) {
  DX(0,
     EMIT(array_put, (g->dy, g->in[1], ty_zeros_like(b, OP2(array_get, g->in[0], g->in[1]))), {0}));
  DX(2, OP2(array_get, g->dy, g->in[1]));
}

static void grad_stack(ty_builder *b, const ty_grad *g) { DX(0, OP1(unstack, g->dy)); }

static void grad_unstack(ty_builder *b, const ty_grad *g) {
  DX(0, ty_reshape(b, OP1(array_stack, g->dy), ty_sizes_of(b, g->in[0])));
}

static void grad_add(ty_builder *b, const ty_grad *g) {
  DX(0, g->dy);
  DX(1, g->dy);
}

enum { OWN = TY_TAKES_HALVES | TY_ANY_KIND, METHOD = OWN | TY_ARRAY_METHOD };

#define WITH_ARRAY "local a = ty.unstack(ty.tensor { { 1, 2 }, { 3, 4 } })\n"

// clang-format off
ty_op_def ty_array_ops[] = {
  {TY_OP_array, "An empty array for tensors of this shape, in which a size of -1 may vary.",
   {PARAM("shape", SHAPE), OPTIONAL("dtype", DTYPE, TY_F32)}, .build = build_array,
   .example = "ty.array { 2 }:push(ty.ones { 2 }):stack()"},
  {TY_OP_unstack, "The array of the slices of `x` along its first axis.",
   {TENSOR("x")}, OWN, NULL, infer_unstack, .grad = grad_unstack, .example = WITH_ARRAY "a:get(2)"},
  {TY_OP_array_push, "A new array with `x` at its end.",
   {TENSOR("a"), TENSOR("x")}, METHOD, build_write, infer_push, .grad = grad_push,
   .example = WITH_ARRAY "a:push(ty.tensor { 5, 6 }):stack()"},
  {TY_OP_array_pop, "The array without its last element, and that element.",
   {TENSOR("a")}, METHOD, build_pop, infer_pop, .grad = grad_pop, .n_results = 2,
   .example = WITH_ARRAY "a:pop()"},
  {TY_OP_array_get, "One element.",
   {TENSOR("a"), TENSOR("index")}, METHOD, NULL, infer_get, .grad = grad_get, .example = WITH_ARRAY "a:get(2)"},
  {TY_OP_array_put, "A new array with one element replaced.",
   {TENSOR("a"), TENSOR("index"), TENSOR("x")}, METHOD, build_write, infer_put, .grad = grad_put,
   .example = WITH_ARRAY "a:put(1, ty.tensor { 0, 0 }):stack()"},
  {TY_OP_array_length, "The number of elements, as an `i64` scalar.",
   {TENSOR("a")}, METHOD, .infer = infer_length, .example = WITH_ARRAY "a:length()"},
  {TY_OP_array_stack, "The elements, joined along a new first axis.",
   {TENSOR("a")}, METHOD, NULL, infer_stack, .grad = grad_stack, .example = WITH_ARRAY "a:stack()"},
  {TY_OP_array_zeros, "Zeros in the place of each element.",
   {TENSOR("a")}, OWN | TY_PRIVATE | TY_FLAT, .infer = infer_zeros},
  {TY_OP_array_add, "The sum of two gradients with respect to an array.",
   {TENSOR("a"), TENSOR("b")}, OWN | TY_PRIVATE, NULL, infer_add, .grad = grad_add},
  {0},
};
// clang-format on
