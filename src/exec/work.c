#include "src/exec/work.h"

#include "src/passes/levels.h"

static const ty_type *in(const ty_call *call, int index) { return &call->in[index]->type; }
static double count(const ty_type *type) { return (double)ty_numel(type); }
static double from_end(const ty_type *type, int axis) {
  return (double)type->shape[type->rank - axis];
}
static double after_first_axis(const ty_type *type) {
  return (double)ty_size_product(type, 1, type->rank);
}

static double operand(const ty_call *call) { return count(in(call, 0)); }
static double last_operand(const ty_call *call) { return count(in(call, call->n_in - 1)); }
static double result(const ty_call *call) { return count(&call->out[0]->type); }
static double product(const ty_call *call) { return result(call) * from_end(in(call, 0), 1); }
static double cube(const ty_call *call) { return operand(call) * from_end(in(call, 0), 1); }
static double solution(const ty_call *call) { return cube(call) + 3 * product(call); }

static double convolution(const ty_call *call) {
  return result(call) * after_first_axis(in(call, 1));
}
static double to_image(const ty_call *call) {
  return operand(call) * after_first_axis(in(call, 1));
}
static double to_weight(const ty_call *call) {
  return count(in(call, 1)) * after_first_axis(&call->out[0]->type);
}

// Of every query with every key, over so many rows of `q` and of `v`.
static double pairs(const ty_call *call, const ty_type *y, int q_rows, int v_rows) {
  return (double)ty_size_product(y, 0, y->rank - 1) * from_end(in(call, 1), 2) *
         (q_rows * from_end(in(call, 0), 1) + v_rows * from_end(y, 1));
}
static double attention(const ty_call *call) { return pairs(call, &call->out[0]->type, 1, 1); }
// It computes the scores again. Its last operand is the gradient of the result.
static double attention_backward(const ty_call *call) {
  return pairs(call, in(call, call->n_in - 1), 3, 2);
}

static double sparse_product(const ty_call *call) {
  return operand(call) * after_first_axis(in(call, 3));
}

static const struct {
  const char *name;
  double (*measure)(const ty_call *call);
  int times, over;
} rules[] = {
    {"matmul", product, 2, 1},
    {"sum", operand, 1, 1},
    {"sum_to", operand, 1, 1},
    {"prod", operand, 1, 1},
    {"max", operand, 1, 1},
    {"min", operand, 1, 1},
    {"argmax", operand, 1, 1},
    {"argmin", operand, 1, 1},
    {"cumsum", operand, 1, 1},
    {"softmax", operand, 5, 1},
    {"log_softmax", operand, 5, 1},
    {"layer_norm", operand, 7, 1},
    {"convolve", convolution, 2, 1},
    {"convolve_to_image", to_image, 2, 1},
    {"convolve_to_weight", to_weight, 2, 1},
    {"max_pool2d", operand, 1, 1},
    {"argmax_pool2d", operand, 1, 1},
    {"avg_pool2d", operand, 1, 1},
    {"avg_unpool2d", result, 1, 1},
    {"max_unpool2d", result, 1, 1},
    {"attention", attention, 2, 1},
    {"attention_backward", attention_backward, 2, 1},
    {"index_add", last_operand, 1, 1},
    {"scatter_add", last_operand, 1, 1},
    {"sparse_product", sparse_product, 2, 1},
    {"sparse_sampled", product, 2, 1},
    {"solve", solution, 2, 3},
    {"det", cube, 2, 3},
    {"cholesky", cube, 1, 3},
};

static double flops_of(const ty_op_def *def, const ty_call *call) {
  if (!call->n_in || !call->n_out || in(call, 0)->kind != TY_DENSE ||
      !ty_is_float(in(call, 0)->dtype))
    return 0;
  if (def->traits & TY_ELEMENTWISE) return def->id == TY_OP_cast ? 0 : result(call);
  for (size_t i = 0; i < TY_COUNT(rules); i++)
    if (strcmp(def->name, rules[i].name) == 0)
      return rules[i].measure(call) * rules[i].times / rules[i].over;
  return 0;
}

static bool is_window(const ty_op_def *def, const ty_call *call, const ty_tensor *x) {
  // What is taken out of an array or a tuple was there already.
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

// Its result never reached memory, so its type is inferred again, into `results`.
static ty_work work_of_member(const ty_op *op, const ty_call *call, ty_tensor *results,
                              ty_arena *arena) {
  ty_tensor *operands[TY_MAX_RANK + 1], *out = &results[op->out[0]->serial];
  for (int i = 0; i < op->n_in; i++)
    operands[i] = op->in[i]->def ? &results[op->in[i]->serial] : call->in[op->in[i]->index];
  ty_call own = {operands, &out, op->n_in, 1, op->attrs, .arena = arena};
  ty_status status = op->def->infer(&own);
  ty_work work = {op->def->name, &op->origin};
  if (!status && ty_role_of(op) != TY_RESHAPES) {
    work.flops = flops_of(op->def, &own);
    work.weight = TY_MAX(work.flops, result(&own));
  }
  ty_error_free(status);
  return work;
}

int ty_work_of_members(const ty_op *fused, const ty_call *call, ty_arena *arena, ty_work **works) {
  const ty_block *block = fused->blocks[0];
  ty_tensor *results = TY_NEW(arena, ty_tensor, block->n_numbered);
  if (!results || !(*works = TY_NEW(arena, ty_work, block->n_numbered))) return 0;
  int members = 0;
  for (const ty_op *op = block->first; op->next; op = op->next) {
    ty_work work = work_of_member(op, call, results, arena);
    for (int i = 0; i < call->n_out; i++)
      if (block->last->in[i] == op->out[0]) work.bytes += (double)ty_bytes(&call->out[i]->type);
    (*works)[members++] = work;
  }
  return members;
}
