// The ops that lowering puts between kernels which want a value in different forms.
#include "src/ops/compose.h"

static ty_status infer_transfer(ty_call *call) {
  const char *name = call->attrs[0].string;
  ty_type type = call->in[0]->type;
  if (!ty_layout_parse(name, strlen(name), &type.layout))
    return TY_INVALID("there is no layout '%s'", name);
  if (type.kind != TY_DENSE || type.rank != 4)
    return TY_INVALID("x must be [batch, channels, height, width], not %s", TY_SHOW(&type));
  return ty_result(call, type);
}

// clang-format off
ty_op_def ty_transfer_ops[] = {
  {"transfer", "The same value in another layout.",
   {TENSOR("x"), PARAM("layout", STRING)}, TY_PRIVATE | TY_MOVES, .infer = infer_transfer},
  {0},
};
// clang-format on
