// A plug-in with one op: discounted returns, y[t] = x[t] + gamma * y[t + 1], along the last axis.
// As a loop of Tycho's own ops it takes a step for each t; here it is one pass.
#include <stdio.h>
#include <tycho_plugin.h>

static bool infer(const tycho_type *inputs, const double *options, tycho_type *outputs,
                  tycho_failure *failure) {
  outputs[0] = inputs[0];
  if (inputs[0].rank == 0)
    snprintf(failure->message, sizeof failure->message, "the rewards need an axis of time");
  else if (!(options[0] >= 0 && options[0] <= 1))
    snprintf(failure->message, sizeof failure->message, "gamma must be from 0 to 1, not %g",
             options[0]);
  else return true;
  return false;
}

#define KERNEL(name, real)                                                                         \
  static bool name(const tycho_kernel_call *call) {                                                \
    const tycho_type *type = &call->inputs[0].type;                                                \
    int64_t steps = type->shape[type->rank - 1], count = 1;                                        \
    for (int i = 0; i < type->rank; i++) count *= type->shape[i];                                  \
    for (int64_t row = 0; row < count; row += steps) {                                             \
      double later = 0;                                                                            \
      for (int64_t at = row + steps - 1; at >= row; at--) {                                        \
        later = ((const real *)call->inputs[0].data)[at] + call->options[0] * later;               \
        ((real *)call->outputs[0].data)[at] = (real)later;                                         \
      }                                                                                            \
    }                                                                                              \
    return true;                                                                                   \
  }

KERNEL(discount_f32, float)
KERNEL(discount_f64, double)

// The op is linear, and its transpose is the same op with time running the other way.
static tycho_value *gradient(const tycho_gradient_call *call) {
  tycho_value *x = call->apply(call->builder, "flip", "axes=-1", call->output_gradients, 1);
  x = call->apply(call->builder, "discount", call->options_text, &x, 1);
  return call->apply(call->builder, "flip", "axes=-1", &x, 1);
}

static const tycho_option options[] = {{"gamma", 0.99}, {0}};
static const tycho_kernel kernels[] = {
    {"cpu", TYCHO_F32, discount_f32}, {"cpu", TYCHO_F64, discount_f64}, {0}};

static const tycho_op ops[] = {{.name = "discount",
                                .doc = "The discounted sum of what follows, along the last axis.",
                                .n_inputs = 1,
                                .n_outputs = 1,
                                .options = options,
                                .infer = infer,
                                .kernels = kernels,
                                .gradient = gradient},
                               {0}};

const tycho_plugin tycho_plugin_entry = {
    .interface_version = TYCHO_PLUGIN_INTERFACE, .name = "discount", .ops = ops};
