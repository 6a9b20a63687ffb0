// Random numbers, and `iota`, which also makes data without operands.
//
// The random state is i64[2]: a seed, and the number of random ops so far. Element i of a sample is
// a function of the state and i alone (Philox 4x32-10, from Salmon et al., "Parallel random
// numbers: as easy as 1, 2, 3"), so it is the same on any thread and in any way of running. A
// random kernel's first operand is the state, and its second result is the next state.
#include <inttypes.h>
#include <math.h>

#include "src/runtime/kernel.h"

typedef struct bits {
  uint64_t low, high;
} bits;

static bits philox(const int64_t *state, uint64_t counter) {
  uint64_t seed = state[0], stream = state[1];
  uint32_t a = counter, b = counter >> 32, c = stream, d = stream >> 32, key0 = seed,
           key1 = seed >> 32;
  for (int round = 0; round < 10; round++, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
    uint64_t left = (uint64_t)a * 0xD2511F53, right = (uint64_t)c * 0xCD9E8D57;
    a = (uint32_t)(right >> 32) ^ b ^ key0;
    c = (uint32_t)(left >> 32) ^ d ^ key1;
    b = right;
    d = left;
  }
  return (bits){(uint64_t)b << 32 | a, (uint64_t)d << 32 | c};
}

static double unit_interval(uint64_t word) { return (double)(word >> 11) * 0x1p-53; }

// A number below `span`, where 0 stands for 2^64. Two words make the bias negligible.
static uint64_t below(bits random, uint64_t span) {
  __extension__ typedef unsigned __int128 wide;
  if (!span) return random.low;
  return ((wide)random.high * span + ((wide)random.low * span >> 64)) >> 64;
}

static void store_pair(const ty_tensor *out, int64_t pair, int64_t count, double first,
                       double second) {
  int64_t item = ty_dtype_size(out->type.dtype);
  ty_store_double(out->type.dtype, (char *)out->data + 2 * pair * item, first);
  if (2 * pair + 1 < count)
    ty_store_double(out->type.dtype, (char *)out->data + (2 * pair + 1) * item, second);
}

static void sample_uniform(void *arg, int64_t begin, int64_t end, int worker) {
  const ty_call *call = arg;
  const ty_tensor *out = call->out[0];
  // Only the bits that fit, so that no result rounds up to 1.
  uint64_t kept = ~0ULL << (64 - ty_dtype_precision(out->type.dtype));
  for (int64_t i = begin, count = ty_numel(&out->type); i < end; i++) {
    bits random = philox(call->in[0]->data, i);
    store_pair(out, i, count, unit_interval(random.low & kept), unit_interval(random.high & kept));
  }
}

// The Box-Muller transform.
static void sample_normal(void *arg, int64_t begin, int64_t end, int worker) {
  const ty_call *call = arg;
  for (int64_t i = begin, count = ty_numel(&call->out[0]->type); i < end; i++) {
    bits random = philox(call->in[0]->data, i);
    double radius = sqrt(-2 * log(1 - unit_interval(random.low))),
           angle = 2 * M_PI * unit_interval(random.high);
    store_pair(call->out[0], i, count, radius * cos(angle), radius * sin(angle));
  }
}

// Attributes: shape, low, high.
static void sample_integers(void *arg, int64_t begin, int64_t end, int worker) {
  const ty_call *call = arg;
  uint64_t low = TY_ATTR(call, integers, low).i,
           span = (uint64_t)TY_ATTR(call, integers, high).i - low + 1;
  for (int64_t i = begin; i < end; i++)
    ((uint64_t *)call->out[0]->data)[i] = low + below(philox(call->in[0]->data, i), span);
}

static ty_status advance(const ty_call *call) {
  const uint64_t *state = call->in[0]->data;
  memcpy(call->out[1]->data, (uint64_t[]){state[0], state[1] + 1}, 2 * sizeof *state);
  return TY_OK;
}

static ty_status sample(ty_call *call, ty_task task, int64_t at_once) {
  ty_parallel(call->runtime->threads, TY_CEIL_DIV(ty_numel(&call->out[0]->type), at_once),
              ty_grain(64), task, call);
  return advance(call);
}

static ty_status run_rand(ty_call *call) { return sample(call, sample_uniform, 2); }
static ty_status run_randn(ty_call *call) { return sample(call, sample_normal, 2); }
static ty_status run_randint(ty_call *call) { return sample(call, sample_integers, 1); }

// Attributes: shape, base.
static ty_status run_randperm(ty_call *call) {
  int64_t *order = call->out[0]->data;
  for (int64_t i = 0; i < call->out[0]->type.shape[0]; i++) {
    uint64_t other = below(philox(call->in[0]->data, i), i + 1);
    order[i] = other == (uint64_t)i ? 0 : order[other];
    order[other] = i + TY_ATTR(call, permutation, base).i;
  }
  return advance(call);
}

static ty_status run_iota(ty_call *call) {
  for (int64_t i = 0; i < call->out[0]->type.shape[0]; i++) ((int64_t *)call->out[0]->data)[i] = i;
  return TY_OK;
}

const ty_kernel ty_cpu_generate_kernels[] = {
    {TY_OP_rand, TY_ALL_DTYPES, .run = run_rand},
    {TY_OP_randn, TY_ALL_DTYPES, .run = run_randn},
    {TY_OP_integers, TY_ALL_DTYPES, .run = run_randint},
    {TY_OP_permutation, TY_ALL_DTYPES, .run = run_randperm},
    {TY_OP_iota, TY_ALL_DTYPES, .run = run_iota},
    {0},
};

// Sampling indices with probabilities in proportion to weights, from uniform random numbers.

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
