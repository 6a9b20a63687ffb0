// What kernels/cpu/fused/short_epilogue.h describes.
#include "kernels/cpu/fused/short_epilogue.h"

#include <math.h>

typedef enum spread { FOR_EACH_COLUMN, FOR_EACH_ELEMENT, FOR_ALL } spread;

typedef struct chain {
  const ty_tile_program *program;
  int next;  // step
  int value; // that the steps so far have made of the product
} chain;

static bool has_spread(const ty_tile_program *program, const ty_walk *walk, spread wanted) {
  int64_t run = walk->shape[walk->rank - 1], stride = walk->strides[walk->rank - 1];
  if (wanted != FOR_EACH_COLUMN) return walk->rank == 1 && stride == (wanted == FOR_EACH_ELEMENT);
  return run == program->row && stride == 1 &&
         (walk->rank == 1 || (walk->rank == 2 && !walk->strides[0]));
}

static const ty_tile_step *next_step_if(const chain *c, ty_op_id op) {
  const ty_tile_step *step = &c->program->steps[c->next];
  if (c->next == c->program->n_steps || step->loop == TY_NO_LOOP) return NULL;
  const ty_loop_entry *loop = ty_loop_at(TY_ISA_PLAIN, step->loop);
  return loop->op == op && loop->operand == TY_F32 ? step : NULL;
}

// Takes the next step if it is `op` of the value and such an operand, which this gives; else -1.
static int take_step(chain *c, ty_op_id op, spread wanted) {
  const ty_tile_step *step = next_step_if(c, op);
  if (!step) return -1;
  int own = op == TY_OP_add && step->operands[1] == c->value;
  int other = step->operands[!own] - c->program->n_steps;
  if (step->operands[own] != c->value || other < 0) return -1;
  const ty_tile_input *input = &c->program->inputs[other];
  if (input->operand == TY_FROM_PRODUCT || !has_spread(c->program, &input->walk, wanted)) return -1;
  c->value = c->next++;
  return input->operand;
}

// `clamp` is written as a comparison and a choice.
static int take_bound(chain *c, ty_op_id extreme, ty_op_id beyond) {
  const ty_tile_step *test = next_step_if(c, beyond);
  if (!test) return take_step(c, extreme, FOR_ALL);
  chain after = *c;
  int bound = take_step(&after, beyond, FOR_ALL);
  const ty_tile_step *choice = next_step_if(&after, TY_OP_where);
  const int wanted[] = {c->next, test->operands[1], c->value};
  if (bound < 0 || !choice || memcmp(choice->operands, wanted, sizeof wanted) != 0) return -1;
  c->value = after.next;
  c->next = after.next + 1;
  return bound;
}

ty_short_form ty_find_short_form(const ty_tile_program *program, int n_results) {
  chain c = {program, 0, program->n_steps};
  while (program->inputs[c.value - program->n_steps].operand != TY_FROM_PRODUCT) c.value++;
  ty_short_form form = {.bias = take_step(&c, TY_OP_add, FOR_EACH_COLUMN)};
  form.residual = take_step(&c, TY_OP_add, FOR_EACH_ELEMENT);
  form.low = take_bound(&c, TY_OP_maximum, TY_OP_lt);
  const ty_tile_step *relu = next_step_if(&c, TY_OP_relu);
  form.has_relu = form.low < 0 && relu && relu->operands[0] == c.value;
  if (form.has_relu) c.value = c.next++;
  form.high = take_bound(&c, TY_OP_minimum, TY_OP_gt);
  form.exists = c.next == program->n_steps && n_results == 1 && program->outputs[0] == c.value;
  return form;
}

static const float *data_of(const ty_call *call, int operand) {
  return operand < 0 ? NULL : call->in[operand]->data;
}

// For a NaN or -0, `maximum` and `minimum` differ from the processor's instructions.
static bool is_plain_bound(float x) { return !isnan(x) && (x != 0 || !signbit(x)); }

bool ty_fill_short_epilogue(const ty_short_form *form, const ty_call *call, ty_short_epilogue *e) {
  if (!form->exists) return false;
  *e = (ty_short_epilogue){data_of(call, form->bias), data_of(call, form->residual),
                           form->has_relu ? 0 : -INFINITY, INFINITY};
  if (form->low >= 0) e->low = *data_of(call, form->low);
  if (form->high >= 0) e->high = *data_of(call, form->high);
  return is_plain_bound(e->low) && is_plain_bound(e->high);
}
