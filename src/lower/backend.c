// Lowering to a backend: choosing kernels by layout, and inserting the transfers between layouts.
#include "src/lower/backend.h"

#include "src/lower/lower.h"
#include "src/ops/table.h"

// Transfers between layouts. Each layout of a value is made once, from the original value, so no
// transfer is repeated or immediately undone.

static ty_layout layout_of(const ty_value *value) { return ty_type_of(value)->layout; }

static uint64_t key_of(const ty_value *value, ty_layout layout) {
  return (uint64_t)value->id * TY_LAYOUT_COUNT + layout;
}

ty_value *ty_form_in(const ty_transfers *transfers, ty_value *value, ty_layout layout) {
  if (layout_of(value) == layout) return value;
  ty_value *form = ty_map_get(&transfers->forms, key_of(value, layout));
  return form && form->block ? form : NULL;
}

// A `yield` or a `store` computes nothing, so a transfer for it is charged to the op that made the
// value. It goes right after that op, since stores must stay together.
static ty_status insert(ty_transfers *transfers, ty_op *user, ty_value *value, ty_layout layout,
                        ty_value **form) {
  bool ends = (ty_op_is(user, TY_OP_yield) || ty_op_is(user, TY_OP_store)) && value->def;
  ty_type type = *ty_type_of(value);
  type.layout = layout;
  ty_args args = {ty_op_def_of(TY_OP_transfer), &value, 1,
                  &(ty_attr){.string = ty_layout_name(layout)}};
  ty_op *op = ty_op_insert(user->block, ends ? value->def->next : user, &args, &type, 1,
                           ends ? &value->def->origin : &user->origin);
  if (!op || !ty_map_set(&transfers->forms, key_of(value, layout), op->out[0]))
    return ty_out_of_memory();
  op->kernel = ty_choose_kernel(
      &(ty_kernel_request){TY_OP_transfer, type.dtype, .layout = layout, .backend = "cpu"});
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

// The operand of a branch or a loop that its first argument stands for.
static int first_passed(const ty_op *op) { return ty_op_is(op, TY_OP_if); }

void ty_pass_layouts_in(ty_op *op) {
  for (int i = 0; i < op->n_blocks; i++)
    for (int k = 0; k < op->blocks[i]->n_args; k++)
      op->blocks[i]->args[k]->tensor.type.layout = layout_of(op->in[first_passed(op) + k]);
}

ty_layout ty_plain_or_carried(const ty_op *op, int operand) {
  const ty_op *loop = op->block->owner;
  if (op->next || !ty_op_is(loop, TY_OP_while)) return TY_PLAIN;
  int carried = operand - (op->block == loop->blocks[0]); // a test yields its predicate first
  return carried < 0 ? TY_PLAIN : layout_of(op->block->args[carried]);
}

// What a block yields, as it was made.
static ty_value *untransferred(const ty_block *block, int index) {
  ty_value *value = block->last->in[index];
  return ty_op_is(value->def, TY_OP_transfer) ? value->def->in[0] : value;
}

static void yield_untransferred(ty_block *block, int index) {
  ty_value *value = block->last->in[index];
  ty_op_set_operand(block->last, index, untransferred(block, index));
  if (!value->uses) ty_op_erase(value->def);
}

// There is one blocked layout in a program, so a value has at most one transfer.
static ty_op *transfer_of(const ty_value *value) {
  for (const ty_use *use = value->uses; use; use = use->next)
    if (ty_op_is(use->op, TY_OP_transfer)) return use->op;
  return NULL;
}

// The layout that a block transfers an argument to, or else the argument's own.
static ty_layout layout_ahead(const ty_op *op, int index) {
  for (int i = 0; i < op->n_blocks; i++) {
    const ty_op *transfer = transfer_of(op->blocks[i]->args[index]);
    if (transfer) return layout_of(transfer->out[0]);
  }
  return layout_of(op->blocks[0]->args[index]);
}

// Whether an argument is read in its own layout. `passing` is a use that does not count.
static bool is_read(const ty_op *op, int index, const ty_use *passing) {
  for (int i = 0; i < op->n_blocks; i++)
    for (const ty_use *use = op->blocks[i]->args[index]->uses; use; use = use->next)
      if (use != passing && !ty_op_is(use->op, TY_OP_size) && !ty_op_is(use->op, TY_OP_transfer))
        return true;
  return false;
}

// Gives the argument `to` this layout, and lets it stand for the transfers of the argument `from`.
static void take_transferred(ty_op *op, int from, int to, ty_layout layout) {
  for (int i = 0; i < op->n_blocks; i++) {
    ty_op *transfer = transfer_of(op->blocks[i]->args[from]);
    op->blocks[i]->args[to]->tensor.type.layout = layout;
    if (!transfer) continue;
    ty_value_replace(transfer->out[0], op->blocks[i]->args[to]);
    ty_op_erase(transfer);
  }
}

// If each iteration would transfer a value on entry and back on exit, the loop carries it in the
// inner layout instead.
static ty_status carry(ty_transfers *transfers, ty_op *loop, int index) {
  const ty_block *test = loop->blocks[0];
  ty_layout layout = layout_ahead(loop, index);
  if (layout != layout_of(test->args[index]) && test->last->in[index + 1] == test->args[index] &&
      layout == layout_of(untransferred(loop->blocks[1], index)) &&
      !is_read(loop, index, &test->last->uses[index + 1])) {
    yield_untransferred(loop->blocks[1], index);
    take_transferred(loop, index, index, layout);
  }
  loop->out[index]->tensor.type.layout = layout_of(test->args[index]);
  return ty_provide(transfers, loop, index, layout_of(test->args[index]));
}

// A value that no iteration changes is transferred before the loop. A branch may not run, so it
// only captures a transfer that exists already.
static ty_status capture(ty_transfers *transfers, ty_op *op, int index) {
  ty_value *value = op->in[first_passed(op) + index];
  ty_layout layout = layout_ahead(op, index);
  if (layout == layout_of(value) ||
      (ty_op_is(op, TY_OP_if) && !ty_form_in(transfers, value, layout)))
    return TY_OK;
  int to = is_read(op, index, NULL) ? op->blocks[0]->n_args : index;
  if (to != index &&
      !(ty_op_add_operand(op, value) && ty_block_add_arg(op->blocks[0], ty_type_of(value)) &&
        ty_block_add_arg(op->blocks[1], ty_type_of(value))))
    return ty_out_of_memory();
  take_transferred(op, index, to, layout);
  return ty_provide(transfers, op, first_passed(op) + to, layout);
}

ty_status ty_move_transfers_out(ty_transfers *transfers, ty_op *op) {
  bool is_loop = ty_op_is(op, TY_OP_while);
  for (int i = 0; i < op->n_out && !is_loop; i++) {
    ty_layout layout = layout_of(untransferred(op->blocks[0], i));
    if (!layout || layout != layout_of(untransferred(op->blocks[1], i))) continue;
    yield_untransferred(op->blocks[0], i);
    yield_untransferred(op->blocks[1], i);
    op->out[i]->tensor.type.layout = layout;
  }
  for (int i = 0, count = op->blocks[0]->n_args; i < count; i++)
    TY_TRY(is_loop && i < op->n_out ? carry(transfers, op, i) : capture(transfers, op, i));
  return TY_OK;
}

static const ty_backend *on_request(const char *name) {
  const ty_backend *backend = name ? ty_backend_named(name) : NULL;
  return backend && backend->load_on_request ? backend : NULL;
}

const char *ty_backend_name(const char *backend) {
  return on_request(backend) ? on_request(backend)->name : NULL;
}

ty_status ty_backend_check(const char *backend) {
  if (!backend || strcmp(backend, "cpu") == 0) return TY_OK;
  if (on_request(backend)) return on_request(backend)->load_on_request();
  return ty_hint(ty_fail(TY_UNIMPLEMENTED, "there is no backend '%s'", backend),
                 "the backends are 'cpu' and 'onednn', the engine 'onnxruntime', and those of "
                 "loaded plug-ins");
}

static ty_layout arriving_layout(const ty_op *op) {
  for (int i = 0; i < op->n_in; i++)
    if (ty_type_of(op->in[i])->layout) return ty_type_of(op->in[i])->layout;
  return TY_PLAIN;
}

// A kernel that takes layouts, or NULL if the op is left to the plain ones.
static const ty_kernel *find_taker(const ty_transfers *transfers, const ty_op *op,
                                   const char *backend, ty_call *offer) {
  if (!op->n_in || op->n_out != 1 || ty_type_of(op->out[0])->place) return NULL;
  ty_kernel_request request = {op->def->id, ty_type_of(op->in[0])->dtype, TY_CPU,
                               offer,       arriving_layout(op),          backend};
  for (int i = 0; i < op->n_in; i++) {
    const ty_value *form = ty_form_in(transfers, op->in[i], request.layout);
    if (form) offer->in[i]->type = *ty_type_of(form);
  }
  const ty_kernel *kernel = ty_choose_kernel(&request);
  return kernel && kernel->layouts && kernel->dtypes & TY_DTYPE_BIT(request.dtype) ? kernel : NULL;
}

static ty_status lower_op(ty_transfers *transfers, ty_op *op, const char *backend) {
  if (ty_op_is(op, TY_OP_size)) return TY_OK; // it reads no element
  ty_offer offer;
  TY_TRY(ty_offer_open(&offer, op));
  const ty_kernel *kernel = op->kernel = find_taker(transfers, op, backend, &offer.call);
  ty_status status = TY_OK;
  for (int i = 0; i < op->n_in && !status; i++)
    status = ty_provide(transfers, op, i,
                        kernel ? offer.call.in[i]->type.layout : ty_plain_or_carried(op, i));
  if (kernel) op->out[0]->tensor.type.layout = offer.call.out[0]->type.layout;
  ty_offer_close(&offer);
  return status;
}

static ty_status lower_block(ty_transfers *transfers, ty_block *block, const char *backend) {
  for (ty_op *op = block->first; op; op = op->next) {
    if (ty_is_control(op)) ty_pass_layouts_in(op);
    for (int i = 0; ty_is_control(op) && i < op->n_blocks; i++)
      TY_TRY(lower_block(transfers, op->blocks[i], backend));
    TY_TRY(ty_error_locate(ty_is_control(op) ? ty_move_transfers_out(transfers, op)
                                             : lower_op(transfers, op, backend),
                           op));
  }
  return TY_OK;
}

ty_status ty_lower_to_backend(ty_context *context, ty_program *program, const char *backend) {
  TY_TRY(ty_backend_check(backend));
  program->backend = ty_backend_name(backend);
  if (!program->backend) return TY_OK;
  ty_transfers transfers = {0};
  ty_status status = lower_block(&transfers, &program->body, program->backend);
  ty_map_free(&transfers.forms);
  return status;
}
