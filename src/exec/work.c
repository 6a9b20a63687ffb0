// Estimating the arithmetic and the memory traffic of an op, for the profiler.
#include "src/exec/work.h"

#include "src/passes/levels.h"

// The profile counts arithmetic on floats alone.
static double flops_of(const ty_op_def *def, const ty_call *call) {
  if (!call->n_in || !call->n_out) return 0;
  const ty_type *first = &call->in[0]->type;
  return first->kind == TY_DENSE && ty_is_float(first->dtype) ? ty_flops(def, call) : 0;
}

static bool is_window(const ty_op_def *def, const ty_call *call, const ty_tensor *x) {
  // Taking an element out of an array or a tuple moves no data.
  if (def->traits & TY_ANY_KIND && x->buffer && x->buffer->references > 1) return true;
  return def->view && x->buffer == call->in[0]->buffer;
}

ty_work ty_work_of(const ty_op_def *def, const ty_call *call, const ty_origin *origin,
                   bool writes) {
  ty_work work = {def->name, origin, flops_of(def, call), .weight = 1};
  for (int i = 0; i < call->n_out; i++)
    if (call->out[i]->type.kind == TY_DENSE && (writes || !is_window(def, call, call->out[i])))
      work.bytes += (double)ty_bytes(&call->out[i]->type);
  if (def->view && !work.bytes) work.flops = 0; // a sum over no axis
  return work;
}

// A member's result never reaches memory, so its type is inferred again, into `results`.
static ty_work work_of_member(const ty_op *op, const ty_call *call, ty_tensor *results,
                              ty_arena *arena) {
  ty_tensor *operands[TY_MAX_RANK + 1], *out = &results[op->out[0]->slot];
  for (int i = 0; i < op->n_in; i++)
    operands[i] = op->in[i]->def ? &results[op->in[i]->slot] : call->in[op->in[i]->index];
  ty_call own = {operands, &out, op->n_in, 1, op->attrs, .arena = arena};
  ty_status status = op->def->infer(&own);
  ty_work work = {op->def->name, &op->origin};
  if (!status && ty_role_of(op) != TY_RESHAPES) {
    work.flops = flops_of(op->def, &own);
    work.weight = TY_MAX(work.flops, ty_elements(out));
  }
  ty_error_free(status);
  return work;
}

int ty_work_of_members(const ty_op *fused, const ty_call *call, ty_arena *arena, ty_work **works) {
  const ty_block *block = fused->blocks[0];
  ty_tensor *results = TY_NEW(arena, ty_tensor, block->n_slots);
  if (!results) return 0;
  *works = TY_NEW(arena, ty_work, block->n_slots);
  if (!*works) return 0;
  int members = 0;
  for (const ty_op *op = block->first; op->next; op = op->next) {
    ty_work work = work_of_member(op, call, results, arena);
    for (int i = 0; i < call->n_out; i++)
      if (block->last->in[i] == op->out[0]) work.bytes += (double)ty_bytes(&call->out[i]->type);
    (*works)[members++] = work;
  }
  return members;
}
