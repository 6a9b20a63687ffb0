// For the specs: a plug-in with ops that work and ops that misbehave. A copy of the library
// describes itself wrongly instead, in the way that $PLUGIN_FAULT names as it is loaded.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tycho_plugin.h"

#define FAIL(failure, ...) (snprintf((failure)->message, sizeof(failure)->message, __VA_ARGS__), 0)
#define APPLY(op, options, ...)                                                                    \
  call->apply(call->builder, op, options, (tycho_value *[]){__VA_ARGS__},                          \
              sizeof((tycho_value *[]){__VA_ARGS__}) / sizeof(tycho_value *))
#define NUMBER(x) call->number(call->builder, x)

static int64_t count(const tycho_array *x) {
  int64_t product = 1;
  for (int i = 0; i < x->type.rank; i++) product *= x->type.shape[i];
  return product;
}

static double get(const tycho_array *x, int64_t i) {
  return x->type.dtype == TYCHO_F32 ? ((const float *)x->data)[i] : ((const double *)x->data)[i];
}

static void set(const tycho_array *x, int64_t i, double value) {
  if (x->type.dtype == TYCHO_F32) ((float *)x->data)[i] = (float)value;
  else ((double *)x->data)[i] = value;
}

static bool infer_same(const tycho_type *in, const double *options, tycho_type *out,
                       tycho_failure *failure) {
  out[0] = in[0];
  return true;
}

// scale * x^3 + shift, for x up to 100.
static bool run_cubic(const tycho_kernel_call *call) {
  for (int64_t i = 0; i < count(call->inputs); i++) {
    double x = get(call->inputs, i);
    if (x > 100) return FAIL(call->failure, "%d is too large", (int)x);
    set(call->outputs, i, call->options[0] * x * x * x + call->options[1]);
  }
  return true;
}

static tycho_value *grad_cubic(const tycho_gradient_call *call) {
  tycho_value *square = APPLY("pow", NULL, call->inputs[0], call->integer(call->builder, 2));
  return APPLY("mul", NULL, call->output_gradients[0],
               APPLY("mul", NULL, square, NUMBER(3 * call->options[0])));
}

// x + y, x * y, and the number of elements.
static bool infer_both(const tycho_type *in, const double *options, tycho_type *out,
                       tycho_failure *failure) {
  if (in[0].dtype != in[1].dtype || in[0].rank != in[1].rank)
    return FAIL(failure, "the operands differ in dtype or rank");
  for (int i = 0; i < in[0].rank; i++)
    if (in[0].shape[i] != in[1].shape[i] && in[0].shape[i] >= 0 && in[1].shape[i] >= 0)
      return FAIL(failure, "the operands differ in size");
  out[0] = out[1] = in[0];
  out[2] = (tycho_type){TYCHO_I64};
  return true;
}

static bool run_both(const tycho_kernel_call *call) {
  for (int64_t i = 0; i < count(call->inputs); i++) {
    set(&call->outputs[0], i, get(&call->inputs[0], i) + get(&call->inputs[1], i));
    set(&call->outputs[1], i, get(&call->inputs[0], i) * get(&call->inputs[1], i));
  }
  *(int64_t *)call->outputs[2].data = count(call->inputs);
  return true;
}

static tycho_value *grad_both(const tycho_gradient_call *call) {
  tycho_value *both = APPLY("both", NULL, call->output_gradients[1], call->inputs[!call->input]);
  if (call->output_gradients[2] || call->value_type(call->outputs[2]).dtype != TYCHO_I64)
    return (void)FAIL(call->failure, "the count has a gradient"), NULL;
  return APPLY("add", NULL, call->output_gradients[0], call->result(call->builder, both, 1));
}

// Tells which kernel ran: 7 in f16, and 1 in f32.
static bool run_which(const tycho_kernel_call *call) {
  for (int64_t i = 0; i < count(call->inputs); i++)
    if (call->inputs->type.dtype == TYCHO_F16) ((uint16_t *)call->outputs->data)[i] = 0x4700;
    else set(call->outputs, i, 1);
  return true;
}

static bool infer_badly(const tycho_type *in, const double *options, tycho_type *out,
                        tycho_failure *failure) {
  int how = (int)options[0];
  if (how != 1) out[0] = in[0];
  if (how == 2) out->rank = 9;
  if (how == 3) out->dtype = (tycho_dtype)77;
  if (how == 4) out->shape[0] = -1;
  if (how == 5) *out = (tycho_type){TYCHO_F32, 2, {INT64_MAX / 2, 16}};
  if (how == 6) memset(failure->message, 'x', sizeof failure->message);
  if (how == 8 && in->shape[0] < 0) out->shape[0] = 5;
  return how != 6 && how != 7;
}

static bool run_zeros(const tycho_kernel_call *call) {
  for (int64_t i = 0; i < count(call->outputs); i++) set(call->outputs, i, 0);
  return true;
}

static tycho_value *grad_badly(const tycho_gradient_call *call) {
  tycho_value *dy = call->output_gradients[0];
  switch ((int)call->options[1]) {
  case 1: return (void)FAIL(call->failure, "not today"), NULL;
  case 2: return APPLY("no_such_op", NULL, dy);
  case 3: return APPLY("concat", NULL, dy, dy);
  case 4: return APPLY("to", "dtype=i32", dy);
  case 5: return APPLY("sum", "axes=5", dy);
  case 6: return NUMBER(4);
  default: return NULL;
  }
}

#define FLOATS(run)                                                                                \
  (const tycho_kernel[]) {                                                                         \
    {"cpu", TYCHO_F32, run}, {"cpu", TYCHO_F64, run}, { 0 }                                        \
  }

static const tycho_op ops[] = {
    {"cubic", NULL, 1, 1, (const tycho_option[]){{"scale", 1}, {"shift", 0}, {0}}, infer_same,
     FLOATS(run_cubic), grad_cubic},
    {"both", NULL, 2, 3, NULL, infer_both, FLOATS(run_both), grad_both},
    {"which", NULL, 1, 1, NULL, infer_same,
     (const tycho_kernel[]){{"cpu", TYCHO_F32, run_which},
                            {"cpu", TYCHO_F16, run_which},
                            {"elsewhere", TYCHO_F64, run_which},
                            {0}}},
    {"badly", NULL, 1, 1, (const tycho_option[]){{"infer", 0}, {"gradient", 0}, {0}}, infer_badly,
     FLOATS(run_zeros), grad_badly},
    {0}};

static tycho_op wrong[] = {{"innocent", NULL, 1, 1, NULL, infer_same, FLOATS(run_zeros)},
                           {"guilty", NULL, 1, 1, NULL, infer_same, FLOATS(run_zeros)},
                           {0}};
static const tycho_option many[] = {{"a"}, {"b"}, {"c"}, {"d"}, {"e"}, {"f"}, {"g"}, {0}},
                          twice[] = {{"a"}, {"a"}, {0}}, unnamed[] = {{""}, {0}};
static const tycho_kernel same[] = {{"cpu", TYCHO_F32, run_zeros},
                                    {"cpu", TYCHO_F32, run_zeros},
                                    {0}},
                          idle[] = {{"cpu", TYCHO_F32}, {0}},
                          odd[] = {{"cpu", (tycho_dtype)99, run_zeros}, {0}};

// The entry is a constant, and this one must change; so it gets that name from the assembler.
TYCHO_API tycho_plugin entry __asm__("tycho_plugin_entry") = {TYCHO_PLUGIN_INTERFACE, "test", ops};

__attribute__((constructor)) static void spoil(void) {
  const char *fault = getenv("PLUGIN_FAULT");
  if (!fault || !*fault) return;
#define IS(name) (strcmp(fault, name) == 0)
  tycho_op *op = &wrong[1];
  entry.name = IS("no_name") ? NULL : IS("plugin_taken") ? "discount" : "wrong";
  entry.ops = wrong;
  entry.interface_version += IS("version");
  if (IS("tycho_has")) op->name = "matmul";
  if (IS("other_has")) op->name = "discount";
  if (IS("op_twice")) op->name = "innocent";
  if (IS("no_word")) op->name = "my op";
  if (IS("nameless")) op->name = NULL;
  if (IS("inputs")) op->n_inputs = 0;
  if (IS("outputs")) op->n_outputs = 5;
  if (IS("no_infer")) op->infer = NULL;
  if (IS("no_kernel")) op->kernels = NULL;
  if (IS("kernel_twice")) op->kernels = same;
  if (IS("no_run")) op->kernels = idle;
  if (IS("dtype")) op->kernels = odd;
  if (IS("options")) op->options = many;
  if (IS("option_twice")) op->options = twice;
  if (IS("option_name")) op->options = unnamed;
}
