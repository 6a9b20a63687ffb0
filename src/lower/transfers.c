// Transfers between layouts. Every form of a value is made from the value itself, and once, so none
// is made twice or straight back.
#include "src/lower/backend.h"
#include "src/ops/table.h"

static ty_layout layout_of(const ty_value *value) { return ty_type_of(value)->layout; }

static uint64_t key_of(const ty_value *value, ty_layout layout) {
  return (uint64_t)value->id * TY_LAYOUT_COUNT + layout;
}

ty_value *ty_form_in(const ty_transfers *transfers, ty_value *value, ty_layout layout) {
  if (layout_of(value) == layout) return value;
  ty_value *form = ty_map_get(&transfers->forms, key_of(value, layout));
  return form && form->block ? form : NULL;
}

// An ending computes nothing, so a transfer for it serves the op that made the value. It stands
// right after that, since stores must stay together.
static ty_status insert(ty_transfers *transfers, ty_op *user, ty_value *value, ty_layout layout,
                        ty_value **form) {
  bool ends = (ty_op_is(user, "yield") || ty_op_is(user, "store")) && value->def;
  ty_type type = *ty_type_of(value);
  type.layout = layout;
  ty_args args = {ty_op_find("transfer"), &value, 1, &(ty_attr){.string = ty_layout_name(layout)}};
  ty_op *op = ty_op_insert(user->block, ends ? value->def->next : user, &args, &type, 1,
                           ends ? &value->def->origin : &user->origin);
  if (!op || !ty_map_set(&transfers->forms, key_of(value, layout), op->out[0]))
    return ty_out_of_memory();
  op->kernel = ty_kernel_for_key("transfer", (ty_kernel_key){"cpu", "cpu", layout, type.dtype});
  *form = op->out[0];
  return TY_OK;
}

ty_status ty_provide(ty_transfers *transfers, ty_op *op, int operand, ty_layout layout) {
  ty_value *value = op->in[operand], *form = ty_form_in(transfers, value, layout);
  if (form == value) return TY_OK;
  if (!form) TY_TRY(insert(transfers, op, value, layout, &form));
  else if (op->n_out) TY_TRY(ty_op_merge_origin(form->def, op));
  ty_op_set_operand(op, operand, form);
  if (op->next || op->block->owner || !value->name) return TY_OK;
  const char *name = value->name; // it goes with what the caller gets
  value->name = NULL;
  return ty_value_set_name(form, name);
}

// The layout that what a block yields was transferred from.
static ty_layout layout_behind(const ty_block *block, int index) {
  const ty_op *maker = block->last->in[index]->def;
  return ty_op_is(maker, "transfer") ? layout_of(maker->in[0]) : TY_PLAIN;
}

static void yield_untransferred(ty_block *block, int index) {
  ty_op *transfer = block->last->in[index]->def;
  ty_op_set_operand(block->last, index, transfer->in[0]);
  if (!transfer->out[0]->uses) ty_op_erase(transfer);
}

// The one layout that the blocks transfer an argument to before they read it, or the plain one.
// `passing` is a use that does not count.
static ty_layout layout_ahead(const ty_op *op, int index, const ty_use *passing) {
  ty_layout layout = TY_PLAIN;
  for (int i = 0; i < op->n_blocks; i++)
    for (const ty_use *use = op->blocks[i]->args[index]->uses; use; use = use->next) {
      if (use == passing || ty_op_is(use->op, "size")) continue;
      if (!ty_op_is(use->op, "transfer") || (layout && layout != layout_of(use->op->out[0])))
        return TY_PLAIN;
      layout = layout_of(use->op->out[0]);
    }
  return layout;
}

static void take_untransferred(ty_op *op, int index, ty_layout layout) {
  for (int i = 0; i < op->n_blocks; i++) {
    ty_value *arg = op->blocks[i]->args[index];
    const ty_use *use = arg->uses;
    while (use && !ty_op_is(use->op, "transfer")) use = use->next;
    arg->tensor.type.layout = layout;
    if (!use) continue;
    ty_op *transfer = use->op;
    ty_value_replace(transfer->out[0], arg);
    ty_op_erase(transfer);
  }
}

// A value that each turn would transfer on its way in, and back on its way out, is carried as it is.
static ty_layout carry(ty_op *loop, int index) {
  const ty_block *test = loop->blocks[0];
  ty_layout layout = layout_behind(loop->blocks[1], index);
  if (!layout || test->last->in[index + 1] != test->args[index] ||
      layout_ahead(loop, index, &test->last->uses[index + 1]) != layout)
    return TY_PLAIN;
  yield_untransferred(loop->blocks[1], index);
  return loop->out[index]->tensor.type.layout = layout;
}

ty_status ty_provide_control(ty_transfers *transfers, ty_op *op) {
  bool is_loop = ty_op_is(op, "while");
  for (int i = 0; i < op->n_out && !is_loop; i++) {
    ty_layout layout = layout_behind(op->blocks[0], i);
    if (!layout || layout != layout_behind(op->blocks[1], i)) continue;
    yield_untransferred(op->blocks[0], i);
    yield_untransferred(op->blocks[1], i);
    op->out[i]->tensor.type.layout = layout;
  }
  for (int i = 0, skipped = !is_loop; i + skipped < op->n_in; i++) {
    ty_layout layout = is_loop && i < op->n_out ? carry(op, i) : layout_ahead(op, i, NULL);
    // Only the branch that runs should pay for a transfer.
    if (!is_loop && !ty_form_in(transfers, op->in[i + skipped], layout)) layout = TY_PLAIN;
    if (layout) take_untransferred(op, i, layout);
    TY_TRY(ty_provide(transfers, op, i + skipped, layout));
  }
  return TY_OK;
}
