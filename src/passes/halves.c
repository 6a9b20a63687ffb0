// f16 and bf16 are storage formats, and few kernels compute in them. Programs are recorded in their
// true dtypes. The first pass here casts the operands of such ops to f32 and rounds their results,
// so that fusion can convert a block at a time. The second removes a cast in front of a kernel that
// can read the narrow operand directly, whether the user or the first pass wrote it.
#include "src/build/builder.h"
#include "src/passes/passes.h"

static ty_op *insert_retyped(ty_op *before, const ty_args *args, const ty_type *like,
                             ty_dtype dtype, const ty_origin *origin) {
  ty_type type = *like;
  type.dtype = dtype;
  return ty_op_insert(before->block, before, args, &type, 1, origin);
}

static ty_op *insert_cast(ty_op *before, ty_value *x, ty_dtype dtype, const ty_origin *origin) {
  ty_args args = {ty_op_def_of(TY_OP_cast), &x, 1, TY_ATTRS(cast, .dtype.i = dtype)};
  return insert_retyped(before, &args, ty_type_of(x), dtype, origin);
}

static ty_status round_result(ty_op *op, ty_value *result) {
  ty_op *cast = insert_cast(op->next, result, ty_type_of(result)->dtype, &op->origin);
  if (!cast) return ty_out_of_memory();
  const char *name = result->name;
  result->name = NULL;
  ty_value_replace(result, cast->out[0]);
  ty_op_set_operand(cast, 0, result);
  result->tensor.type.dtype = TY_F32;
  return name ? ty_value_set_name(cast->out[0], name) : TY_OK;
}

static ty_status widen(ty_op *op) {
  for (int i = 0; i < op->n_in; i++) {
    if (!ty_is_half(ty_type_of(op->in[i])->dtype)) continue;
    ty_op *cast = insert_cast(op, op->in[i], TY_F32, &op->origin);
    if (!cast) return ty_out_of_memory();
    ty_op_set_operand(op, i, cast->out[0]);
  }
  for (int i = 0; i < op->n_out; i++)
    if (ty_is_half(ty_type_of(op->out[i])->dtype)) TY_TRY(round_result(op, op->out[i]));
  return TY_OK;
}

ty_status ty_widen_halves(ty_context *context, ty_block *block) {
  for (ty_op *op = block->first; op; op = op->next)
    if (ty_op_computes_wide(op)) TY_TRY(widen(op));
  return TY_OK;
}

static bool widens(const ty_op *op) {
  return ty_op_is(op, TY_OP_cast) && ty_is_half(ty_type_of(op->in[0])->dtype) &&
         ty_type_of(op->out[0])->dtype == TY_F32;
}

// The cast that gives this operand, directly or through a permutation. NULL if there is none.
static ty_op *cast_before(const ty_op *op, int operand) {
  ty_op *maker = op->in[operand]->def;
  if (ty_op_is(maker, TY_OP_permute)) maker = maker->in[0]->def;
  return widens(maker) ? maker : NULL;
}

static ty_status skip_cast(ty_op *op, int operand, ty_op *cast) {
  ty_op *maker = op->in[operand]->def;
  ty_value *narrow = cast->in[0];
  if (maker != cast) {
    ty_op *permute =
        insert_retyped(op, &(ty_args){maker->def, &narrow, 1, maker->attrs},
                       ty_type_of(maker->out[0]), ty_type_of(narrow)->dtype, &maker->origin);
    if (!permute) return ty_out_of_memory();
    narrow = permute->out[0];
  }
  ty_op_set_operand(op, operand, narrow);
  if (maker != cast && ty_is_dead(maker)) ty_op_erase(maker);
  if (ty_is_dead(cast)) ty_op_erase(cast);
  return TY_OK;
}

// The kernels are offered the op as it would be without its casts.
static ty_status read_narrow(ty_op *op) {
  ty_offer offer;
  TY_TRY(ty_offer_open(&offer, op));
  for (int i = 0; i < op->n_in; i++)
    if (cast_before(op, i))
      offer.call.in[i]->type.dtype = ty_type_of(cast_before(op, i)->in[0])->dtype;
  const ty_kernel *kernel = ty_kernel_of(op->def, ty_type_of(op->in[0])->dtype,
                                         ty_type_of(op->out[0])->place, &offer.call);
  ty_offer_close(&offer);
  for (int i = 0; i < op->n_in; i++) {
    ty_op *cast = cast_before(op, i);
    if (!cast || !ty_reads_narrow(kernel, i, ty_type_of(cast->in[0])->dtype)) continue;
    TY_TRY(skip_cast(op, i, cast));
    if (kernel->accept) op->kernel = kernel; // a fused group would take the usual one
  }
  return TY_OK;
}

ty_status ty_read_halves(ty_context *context, ty_block *block) {
  for (ty_op *op = block->first; op; op = op->next) {
    if (op->kernel || op->falls_back || !op->n_out || op->def->traits & TY_ELEMENTWISE) continue;
    bool has_cast = false;
    for (int i = 0; i < op->n_in; i++) has_cast |= cast_before(op, i) != NULL;
    if (has_cast) TY_TRY(read_narrow(op));
  }
  return TY_OK;
}
