#include "src/lower/backend.h"

#include "kernels/onednn/load.h"
#include "src/lower/lower.h"

enum { MOST_OPERANDS = 4 }; // of an op that has a keyed kernel

static const struct {
  const char *name;
  ty_status (*load)(void);
} backends[] = {{"onednn", ty_onednn_load}};

const char *ty_backend_name(const char *backend) {
  for (size_t i = 0; backend && i < TY_COUNT(backends); i++)
    if (strcmp(backends[i].name, backend) == 0) return backends[i].name;
  return NULL;
}

ty_status ty_backend_check(const char *backend) {
  if (!backend || strcmp(backend, "cpu") == 0) return TY_OK;
  for (size_t i = 0; i < TY_COUNT(backends); i++)
    if (strcmp(backends[i].name, backend) == 0) return backends[i].load();
  return ty_hint(ty_fail(TY_UNIMPLEMENTED, "there is no backend '%s'", backend),
                 "the backends are 'cpu' and 'onednn'");
}

// An op as it is offered to a kernel, which sets the layouts.
typedef struct offer {
  ty_tensor in[MOST_OPERANDS], out;
} offer;

static ty_layout arriving_layout(const ty_op *op) {
  for (int i = 0; i < op->n_in; i++)
    if (ty_type_of(op->in[i])->layout) return ty_type_of(op->in[i])->layout;
  return TY_PLAIN;
}

static const ty_kernel *find_taker(const ty_transfers *transfers, const ty_op *op,
                                   const char *backend, offer *terms) {
  ty_kernel_key key = {backend, "cpu", arriving_layout(op), ty_type_of(op->in[0])->dtype};
  const ty_kernel *kernel = ty_kernel_for_key(op->def->name, key);
  if (!kernel) return NULL;
  ty_tensor *in[MOST_OPERANDS], *out = &terms->out;
  for (int i = 0; i < op->n_in; i++) {
    const ty_value *form = ty_form_in(transfers, op->in[i], key.layout);
    *(in[i] = &terms->in[i]) = (ty_tensor){*ty_type_of(form ? form : op->in[i])};
  }
  *out = (ty_tensor){*ty_type_of(op->out[0])};
  return kernel->accept(&(ty_call){in, &out, op->n_in, 1, op->attrs}) ? kernel : NULL;
}

// The backend's kernel, or else the CPU's for the layout, or else the CPU's plain one.
static ty_status lower_op(ty_transfers *transfers, ty_op *op, const char *backend) {
  if (ty_op_is(op, "size")) return TY_OK; // it reads no element
  offer terms;
  const ty_kernel *kernel = NULL;
  if (op->n_in && op->n_in <= MOST_OPERANDS && op->n_out == 1 && !ty_type_of(op->out[0])->place) {
    kernel = find_taker(transfers, op, backend, &terms);
    if (!kernel) kernel = find_taker(transfers, op, "cpu", &terms);
  }
  for (int i = 0; i < op->n_in; i++)
    TY_TRY(ty_provide(transfers, op, i,
                      kernel ? terms.in[i].type.layout : ty_plain_or_carried(op, i)));
  if (!kernel) return TY_OK;
  op->kernel = kernel;
  op->out[0]->tensor.type.layout = terms.out.type.layout;
  return TY_OK;
}

static ty_status lower_block(ty_transfers *transfers, ty_block *block, const char *backend) {
  for (ty_op *op = block->first; op; op = op->next) {
    if (ty_is_control(op)) ty_pass_layouts_in(op);
    for (int i = 0; ty_is_control(op) && i < op->n_blocks; i++)
      TY_TRY(lower_block(transfers, op->blocks[i], backend));
    TY_TRY(ty_error_place(ty_is_control(op) ? ty_move_transfers_out(transfers, op)
                                            : lower_op(transfers, op, backend),
                          op));
  }
  return TY_OK;
}

ty_status ty_lower_to_backend(ty_context *context, ty_program *program, const char *backend) {
  TY_TRY(ty_backend_check(backend));
  if (!(program->backend = ty_backend_name(backend))) return TY_OK;
  ty_transfers transfers = {0};
  ty_status status = lower_block(&transfers, &program->body, program->backend);
  ty_map_free(&transfers.forms);
  return status;
}

ty_status ty_evaluate_keyed(const ty_op *op, ty_call *call) {
  TY_TRY(ty_infer_lowered(op, call));
  TY_TRY(ty_tensor_allocate(call->runtime->heap, call->out[0]));
  ty_tensor copies[MOST_OPERANDS] = {0}, *in[MOST_OPERANDS];
  ty_call ready = *call;
  ready.in = in;
  ty_status status = TY_OK;
  for (int i = 0; i < call->n_in && !status; i++)
    if (op->kernel->flags & TY_KERNEL_STRIDED || ty_tensor_is_contiguous(call->in[i]))
      in[i] = call->in[i];
    else status = ty_make_contiguous(call->runtime, call->in[i], in[i] = &copies[i]);
  if (!status && op->kernel->prepare) status = op->kernel->prepare(&ready);
  if (!status) status = op->kernel->run(&ready);
  for (int i = 0; i < call->n_in; i++) ty_tensor_release(&copies[i]);
  return status;
}
