// Sampling indices with probabilities in proportion to weights, from uniform random numbers.
#include <inttypes.h>
#include <math.h>

#include "src/runtime/kernel.h"

// A tree of sums: node i holds the sum of nodes 2i and 2i + 1, and the weights start at node
// `size`. Taking a sample and removing its weight each cost one path from the root.
static void add_children(double *tree, int64_t node) {
  tree[node] = tree[2 * node] + tree[2 * node + 1];
}

static ty_status plant_tree(const ty_tensor *weights, int64_t row, int64_t needed, double *tree) {
  int64_t size = weights->type.shape[weights->type.rank - 1], positive = 0;
  for (int64_t i = 0; i < size; i++) {
    double weight = tree[size + i] = ((const double *)weights->data)[row * size + i];
    if (weight < 0 || !isfinite(weight))
      return TY_INVALID("weights must be finite and not negative, but the one at %s is %s",
                        ty_show_position(&weights->type, row * size + i).text,
                        ty_show_number(weight, 6).text);
    positive += weight > 0;
  }
  if (!positive) return TY_INVALID("row %" PRId64 " has no positive weight", row + 1);
  if (positive < needed)
    return ty_hint(TY_INVALID("n is %" PRId64 ", but row %" PRId64
                              " has positive weights for only %" PRId64,
                              needed, row + 1, positive),
                   "to draw an index more than once, pass { replacement = true }");
  for (int64_t node = size - 1; node; node--) add_children(tree, node);
  return isfinite(tree[1]) ? TY_OK : TY_INVALID("the sum of row %" PRId64 " overflows", row + 1);
}

// Never enters a subtree whose weight is 0, however the sums were rounded.
static int64_t find_leaf(const double *tree, int64_t size, double uniform) {
  int64_t node = 1;
  for (double rest = uniform * tree[1]; node < size;) {
    node *= 2;
    if (rest >= tree[node] && tree[node + 1] > 0) rest -= tree[node++];
  }
  return node;
}

// Operands: weights, and uniform numbers in the shape of the result. Attributes: replacement, base.
static ty_status choose_with(const ty_call *call, int64_t size, double *tree) {
  const ty_type *type = &call->out[0]->type;
  int64_t count = type->shape[type->rank - 1], total = ty_numel(type);
  bool replaces = TY_ATTR(call, choose, replacement).i;
  for (int64_t i = 0; i < total; i++) {
    if (i % count == 0) TY_TRY(plant_tree(call->in[0], i / count, replaces ? 1 : count, tree));
    int64_t node = find_leaf(tree, size, ((const double *)call->in[1]->data)[i]);
    ((int64_t *)call->out[0]->data)[i] = node - size + TY_ATTR(call, choose, base).i;
    if (replaces) continue;
    tree[node] = 0;
    for (node /= 2; node; node /= 2) add_children(tree, node);
  }
  return TY_OK;
}

static ty_status run_choose(ty_call *call) {
  if (!ty_numel(&call->out[0]->type)) return TY_OK;
  int64_t size = call->in[0]->type.shape[call->in[0]->type.rank - 1];
  ty_buffer *tree;
  TY_TRY(ty_buffer_new(call->runtime->heap, sizeof(double) * 2 * size, &tree));
  ty_status status = choose_with(call, size, tree->data);
  ty_buffer_release(tree);
  return status;
}

const ty_kernel ty_cpu_choose_kernels[] = {
    {TY_OP_choose, TY_DTYPE_BIT(TY_F64), .run = run_choose},
    {0},
};
