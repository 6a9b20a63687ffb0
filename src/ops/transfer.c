// The ops that give a value in another layout or place. Lowering puts them between kernels.
#include "src/build/compose.h"
#include "src/build/places.h"
#include "src/ops/table.h"

static ty_status infer_transfer(ty_call *call) {
  const char *name = TY_ATTR(call, transfer, layout).string;
  ty_type type = call->in[0]->type;
  if (!ty_layout_parse(name, strlen(name), &type.layout))
    return TY_INVALID("there is no layout '%s'", name);
  if (type.layout && !ty_can_be_blocked(&type))
    return TY_INVALID("x must be [batch, channels] and one to three more axes, not %s",
                      TY_SHOW(&type));
  return ty_result(call, type);
}

static ty_status infer_move(ty_call *call) {
  const char *name = TY_ATTR(call, move, place).string;
  ty_infer_same(call);
  return ty_place_parse(name, strlen(name), &call->out[0]->type.place)
             ? TY_OK
             : TY_INVALID("there is no place '%s'", name);
}

static bool view_if_there(const ty_call *call, int64_t *offset) {
  memcpy(call->out[0]->strides, call->in[0]->strides, sizeof call->out[0]->strides);
  return call->out[0]->type.place == call->in[0]->type.place;
}

static void grad_move(ty_builder *b, const ty_grad *g) {
  DX(0, ty_to_place(b, g->dy, ty_type_of(g->in[0])->place));
}

// clang-format off
ty_op_def ty_transfer_ops[] = {
  {TY_OP_transfer, "The same value in another layout.",
   {TENSOR("x"), PARAM("layout", STRING)}, TY_PRIVATE | TY_TAKES_HALVES, .infer = infer_transfer,
   .copies = TY_OPERAND(0)},
  {TY_OP_move, "`x:to(place)`.",
   {TENSOR("x"), PARAM("place", STRING)}, TY_PRIVATE | TY_TAKES_HALVES | TY_TRANSFERS, NULL, infer_move, view_if_there,
   .grad = grad_move, .copies = TY_OPERAND(0)},
  {TY_OP_transfer_to, "The same value in another place, where an op needs it.",
   {TENSOR("x"), PARAM("place", STRING)}, TY_PRIVATE | TY_TAKES_HALVES | TY_TRANSFERS, .infer = infer_move,
   .copies = TY_OPERAND(0)},
  {0},
};
// clang-format on
