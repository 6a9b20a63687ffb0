// Lets a product read a right operand of f16 or bf16 as it is, instead of a copy of it in f32.
// Only lowered programs have such products; no other pass needs to know of them.
#include "src/ops/table.h"
#include "src/passes/passes.h"

static bool widens(const ty_op *op) {
  return ty_op_is(op, TY_OP_cast) && ty_is_half(ty_type_of(op->in[0])->dtype) &&
         ty_type_of(op->out[0])->dtype == TY_F32;
}

static ty_status put_before_product(ty_op *product, const ty_args *args, ty_dtype dtype,
                                    const ty_origin *origin) {
  ty_type type = *ty_type_of(product->in[1]);
  type.dtype = dtype;
  ty_op *op = ty_op_insert(product->block, product, args, &type, 1, origin);
  if (op) ty_op_set_operand(product, 1, op->out[0]);
  return op ? TY_OK : ty_out_of_memory();
}

static ty_status skip_cast(ty_op *product) {
  ty_op *maker = product->in[1]->def,
        *cast = ty_op_is(maker, TY_OP_permute) ? maker->in[0]->def : maker;
  if (!widens(cast)) return TY_OK;
  if (cast == maker) ty_op_set_operand(product, 1, cast->in[0]);
  else
    TY_TRY(put_before_product(product, &(ty_args){maker->def, cast->in, 1, maker->attrs},
                              ty_type_of(cast->in[0])->dtype, &maker->origin));
  if (cast != maker && ty_is_dead(maker)) ty_op_erase(maker);
  if (ty_is_dead(cast)) ty_op_erase(cast);
  return TY_OK;
}

ty_status ty_read_halves(ty_context *context, ty_block *block) {
  for (ty_op *op = block->first; op; op = op->next)
    if (op->n_in == 2 && !op->kernel && ty_op_is(op, TY_OP_matmul) &&
        !ty_type_of(op->out[0])->place)
      TY_TRY(skip_cast(op));
  return TY_OK;
}

ty_status ty_widen_halves(ty_context *context, ty_block *block) {
  for (ty_op *op = block->first; op; op = op->next)
    if (op->n_in == 2 && ty_is_half(ty_type_of(op->in[1])->dtype) && ty_op_is(op, TY_OP_matmul))
      TY_TRY(put_before_product(
          op, &(ty_args){ty_op_def_of(TY_OP_cast), &op->in[1], 1, &(ty_attr){.i = TY_F32}}, TY_F32,
          &op->origin));
  return TY_OK;
}
