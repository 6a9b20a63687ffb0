#include "src/lower/backend.h"

#include "src/lower/lower.h"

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
