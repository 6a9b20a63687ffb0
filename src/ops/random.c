// Random numbers. A sample is a pure function of the context's random state, which it advances as a
// variable. So two random ops never merge, each run gets new samples, and a failed run leaves the
// state unchanged.
#include "src/build/compose.h"
#include "src/ops/table.h"

static ty_value *sample(ty_builder *b, ty_op_id id, ty_sizes sizes, ty_attr *attrs) {
  ty_value *values = ty_emit_shaped(b, id, ty_read_variable(b, b->context->random), sizes, attrs);
  if (values) ty_assign_variable(b, b->context->random, b->results[1]);
  return values;
}

static ty_status infer_sample(ty_call *call, ty_dtype dtype) {
  call->out[0]->type = ty_scalar_type(dtype);
  call->out[1]->type = call->in[0]->type;
  return ty_infer_shape(call, &call->out[0]->type, NULL);
}

static ty_status infer_real(ty_call *call) {
  ty_dtype dtype = TY_ATTR(call, rand, dtype).i;
  if (!ty_is_float(dtype))
    return ty_hint(TY_INVALID("the dtype must be a float, not %s", ty_dtype_name(dtype)),
                   "use ty.randint for integers");
  return infer_sample(call, dtype);
}

static ty_status infer_integers(ty_call *call) {
  if (TY_ATTR(call, integers, low).i > TY_ATTR(call, integers, high).i)
    return TY_INVALID("low is above high");
  return infer_sample(call, TY_I64);
}

static ty_status infer_permutation(ty_call *call) {
  if (TY_ATTR(call, permutation, shape).ints.count != 1)
    return TY_INVALID("the shape needs one size");
  return infer_sample(call, TY_I64);
}

static ty_value *build_real(ty_builder *b, const ty_args *args) {
  return sample(b, args->def->id, ty_sizes_given(b, args, 0),
                (ty_attr[]){TY_ATTR(args, rand, dtype)});
}

static ty_value *build_randint(ty_builder *b, const ty_args *args) {
  int64_t low = TY_ATTR(args, randint, low).i, high = TY_ATTR(args, randint, high).i;
  ty_dtype dtype = TY_ATTR(args, randint, dtype).i;
  if (low > high) return TY_REFUSE(b, "the range %" PRId64 "..%" PRId64 " is empty", low, high);
  if (!ty_dtype_holds(dtype, low) || !ty_dtype_holds(dtype, high))
    return TY_REFUSE(b, "the range %" PRId64 "..%" PRId64 " does not fit in %s", low, high,
                     ty_dtype_name(dtype));
  return ty_cast(
      b,
      sample(b, TY_OP_integers, ty_sizes_given(b, args, 2), (ty_attr[]){{.i = low}, {.i = high}}),
      dtype);
}

static ty_value *build_randperm(ty_builder *b, const ty_args *args) {
  ty_value *n = ty_size_given(b, args->in[0]);
  return sample(b, TY_OP_permutation, (ty_sizes){1, {n}},
                (ty_attr[]){TY_ATTR(args, randperm, base)});
}

static ty_status infer_choose(ty_call *call) {
  TY_TRY(ty_check_operand(call, 0, TY_F64, TY_ANY_RANK));
  TY_TRY(ty_check_operand(call, 1, TY_F64, TY_ANY_RANK));
  const ty_type *weights = &call->in[0]->type, *samples = &call->in[1]->type;
  bool fits = weights->rank > 0 && weights->rank == samples->rank;
  for (int i = 0; i < samples->rank - 1 && fits; i++)
    fits = ty_sizes_agree(weights->shape[i], samples->shape[i]);
  if (!fits) return TY_INVALID("the draws %s do not fit %s", TY_SHOW(samples), TY_SHOW(weights));
  return ty_result(call, ty_dense_type(TY_I64, samples->rank, samples->shape));
}

static ty_value *build_multinomial(ty_builder *b, const ty_args *args) {
  ty_value *weights = args->in[0];
  int64_t count = TY_ATTR(args, multinomial, n).i;
  if (!ty_rank_of(weights))
    return TY_REFUSE(b, "the weights need an axis, but they are %s", TY_SHOW(ty_type_of(weights)));
  if (count < 0) return TY_REFUSE(b, "n must not be negative: %" PRId64, count);
  ty_sizes sizes = ty_sizes_of(b, weights);
  sizes.at[sizes.count - 1] = INT(count);
  ty_value *samples = sample(b, TY_OP_rand, sizes, (ty_attr[]){{.i = TY_F64}});
  return EMIT(choose, (ty_cast(b, weights, TY_F64), samples),
              .replacement = TY_ATTR(args, multinomial, replacement),
              .base = TY_ATTR(args, multinomial, base));
}

static ty_value *build_dropout(ty_builder *b, const ty_args *args) {
  ty_value *x = ty_to_float(b, args->in[0]);
  double p = TY_ATTR(args, dropout, p).f;
  if (!(p >= 0 && p <= 1))
    return TY_REFUSE(b, "p must be from 0 to 1, not %s", ty_show_number(p, 0).text);
  if (p == 0) return x;
  ty_value *kept =
      OP2(ge, sample(b, TY_OP_rand, ty_sizes_of(b, x), (ty_attr[]){{.i = TY_F32}}), NUM(p));
  return WHERE(kept, MUL(x, NUM(p < 1 ? 1 / (1 - p) : 0)), NUM(0));
}

static ty_value *build_get_state(ty_builder *b, const ty_args *args) {
  return ty_read_variable(b, b->context->random);
}

static ty_value *build_set_state(ty_builder *b, const ty_args *args) {
  if (!ty_types_agree(ty_type_of(args->in[0]), &b->context->random->value.type))
    return TY_REFUSE(b, "the state must be the i64[2] that get_rng_state gave, not %s",
                     TY_SHOW(ty_type_of(args->in[0])));
  ty_assign_variable(b, b->context->random, args->in[0]);
  return NULL;
}

static ty_value *build_seed(ty_builder *b, const ty_args *args) {
  ty_assign_variable(b, b->context->random,
                     APPLY(stack, (INT(TY_ATTR(args, seed, n).i), INT(0)), .axis.i = 0));
  return NULL;
}

// clang-format off
ty_op_def ty_random_ops[] = {
  {TY_OP_seed, "Restarts the random numbers. The seed is 0 until this is called.",
   {PARAM("n", INT)}, .build = build_seed, .example = "ty.seed(42)\nty.rand { 3 }"},
  {TY_OP_rand, "Uniform numbers from 0 up to, but without, 1.",
   {PARAM("shape", SHAPE), OPTIONAL("dtype", DTYPE, TY_F32)}, TY_RANDOM, build_real, .infer = infer_real,
   .example = "ty.rand { 2, 3 }"},
  {TY_OP_randn, "Normal numbers with mean 0 and variance 1.",
   {PARAM("shape", SHAPE), OPTIONAL("dtype", DTYPE, TY_F32)}, TY_RANDOM, build_real, .infer = infer_real,
   .example = "ty.randn { 2, 3 }"},
  {TY_OP_randint, "Uniform integers from `low` to `high`, both included.",
   {PARAM("low", INT), PARAM("high", INT), PARAM("shape", SHAPE), OPTIONAL("dtype", DTYPE, TY_I64)},
   .build = build_randint, .example = "ty.randint(1, 6, { 10 })"},
  {TY_OP_integers, "The random sample of `randint`.",
   {PARAM("shape", SHAPE), PARAM("low", INT), PARAM("high", INT)}, TY_RANDOM | TY_PRIVATE, .infer = infer_integers},
  {TY_OP_randperm, "The first `n` indices in a random order.", {TENSOR("n"), BASE_OPTION}, TY_NO_METHOD, .build = build_randperm,
   .example = "ty.randperm(5)"},
  {TY_OP_permutation, "The random sample of `randperm`.",
   {PARAM("shape", SHAPE), BASE_OPTION}, TY_RANDOM | TY_PRIVATE, .infer = infer_permutation},
  {TY_OP_multinomial, "Draws `n` indices of the last axis for each row, with chances in proportion to the weights.",
   {TENSOR("weights"), PARAM("n", INT), OPTION("replacement", BOOL, 0), BASE_OPTION}, .build = build_multinomial,
   .example = "ty.multinomial(ty.tensor { 0.1, 0.2, 0.7 }, 10, { replacement = true })"},
  {TY_OP_choose, "The indices of `multinomial` that these uniform numbers stand for.",
   {TENSOR("weights"), TENSOR("draws"), OPTION("replacement", BOOL, 0), BASE_OPTION}, TY_PRIVATE, .infer = infer_choose},
  {TY_OP_dropout, "Zeroes each element with probability `p`, and divides the others by `1 - p`.",
   {TENSOR("x"), OPTIONAL("p", FLOAT, .f = 0.5)}, .build = build_dropout,
   .example = "ty.dropout(ty.ones { 8 }, 0.25)"},
  {TY_OP_get_rng_state, "The state of the random numbers, as a tensor.", .build = build_get_state,
   .example = "local state = ty.get_rng_state()\nty.rand { 3 }\nty.set_rng_state(state)\nty.rand { 3 } -- the same"},
  {TY_OP_set_rng_state, "Goes back to a state that `get_rng_state` gave.", {TENSOR("state")}, TY_NO_METHOD, .build = build_set_state,
   .example = "local state = ty.get_rng_state()\nty.rand { 3 }\nty.set_rng_state(state)\nty.rand { 3 } -- the same"},
  {0},
};
// clang-format on
