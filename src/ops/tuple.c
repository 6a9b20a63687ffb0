// Tuples: a fixed list of dense tensors as one value, which ops that take a list take too. Its
// dtype is the widest of its parts', so that it has a gradient if any of them has.
#include "src/ir/text.h"
#include "src/ops/containers.h"
#include "src/ops/table.h"

static ty_status infer_combine(ty_call *call) {
  if (call->n_in > TY_MOST_TUPLE_PARTS)
    return TY_INVALID("a tuple has at most %d parts, not %d", TY_MOST_TUPLE_PARTS, call->n_in);
  ty_type type = {.kind = TY_TUPLE}, *parts = TY_NEW(call->arena, ty_type, call->n_in);
  if (!parts) return ty_out_of_memory();
  for (int i = 0; i < call->n_in; i++) {
    parts[i] = call->in[i]->type;
    parts[i].holds = 0;
    if (parts[i].kind != TY_DENSE)
      return TY_INVALID("a tuple holds dense tensors, not %s", TY_SHOW(&parts[i]));
    type.dtype = ty_wider_dtype(type.dtype, parts[i].dtype);
  }
  type.tuple.types = parts;
  type.tuple.count = call->n_in;
  return ty_result(call, type);
}

static ty_status infer_pick(ty_call *call) {
  const ty_type *type = &call->in[0]->type;
  int64_t index = TY_ATTR(call, tuple_pick, index).i;
  if (type->kind != TY_TUPLE) return TY_INVALID("it takes a tuple, not %s", TY_SHOW(type));
  if (index < 1 || index > type->tuple.count)
    return ty_fail(TY_OUT_OF_RANGE, "index %" PRId64 " is outside 1..%" PRId64, index,
                   type->tuple.count);
  return ty_result(call, type->tuple.types[index - 1]);
}

static ty_value *pick(ty_builder *b, ty_value *tuple, int64_t index) {
  return EMIT(tuple_pick, (tuple), .index.i = index);
}

static ty_value *build_pick(ty_builder *b, const ty_args *args) {
  const ty_type *type = ty_type_of(args->in[0]);
  int64_t index = TY_ATTR(args, tuple_pick, index).i;
  return pick(b, args->in[0],
              type->kind == TY_TUPLE && index < 0 && index >= -type->tuple.count
                  ? index + type->tuple.count + 1
                  : index);
}

ty_value **ty_tuple_parts(ty_builder *b, ty_value *tuple, int *count) {
  *count = tuple && ty_type_of(tuple)->kind == TY_TUPLE ? (int)ty_type_of(tuple)->tuple.count : 1;
  ty_value **parts = ty_builder_alloc(b, *count * sizeof(ty_value *));
  for (int i = 0; i < *count && parts; i++) parts[i] = pick(b, tuple, i + 1);
  return b->status ? NULL : parts;
}

static ty_value *build_split(ty_builder *b, const ty_args *args) {
  int count;
  ty_value **parts = ty_tuple_parts(b, args->in[0], &count);
  return parts ? ty_give(b, parts, count) : NULL;
}

ty_value *ty_tuple_of(ty_builder *b, ty_value *const *parts, int count) {
  return ty_emit(b, &(ty_args){ty_op_def_of(TY_OP_tuple), parts, count, NULL});
}

// The gradient of a pick is built by the backward sweep, which gathers those of all picks into one
// tuple.
static void grad_combine(ty_builder *b, const ty_grad *g) {
  for (int i = 0; i < g->n_in; i++) DX(i, pick(b, g->dy, i + 1));
}

enum { OWN = TY_TAKES_HALVES | TY_ANY_KIND, METHOD = OWN | TY_TUPLE_METHOD };

#define WITH_TUPLE "local t = ty.tuple { ty.ones { 2 }, ty.range(1, 3) }\n"

// clang-format off
ty_op_def ty_tuple_ops[] = {
  {TY_OP_tuple, "Combines tensors of any types into one value, which stands wherever a list of them does.",
   {PARAM("list", TENSORS)}, OWN, NULL, infer_combine, .grad = grad_combine, .example = WITH_TUPLE "t:pick(2)"},
  {TY_OP_tuple_pick, "One part.", {TENSOR("t"), PARAM("index", INT)}, METHOD, build_pick, infer_pick,
   .example = WITH_TUPLE "t:pick(2)"},
  {TY_OP_tuple_split, "The list of all parts.", {TENSOR("t")}, METHOD | TY_GIVES_LIST, .build = build_split,
   .example = WITH_TUPLE "t:split()"},
  {0},
};
// clang-format on
