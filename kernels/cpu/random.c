// Random numbers, and `iota`, which also makes data without operands.
//
// The random state is i64[2]: a seed, and the number of random ops so far. Element i of a sample is
// a function of the state and i alone, so it is the same on any thread and in any way of running. A
// random kernel's first operand is the state, and its second result is the next state.
#include "kernels/cpu/random.h"

#include <inttypes.h>
#include <math.h>

#include "src/runtime/loops.h"

enum { BLOCK = TY_RANDOM_BLOCK };

typedef struct sampler {
  const ty_call *call;
  ty_random_transform transform; // for floats, of which a counter gives two
  ty_loop round;
  // Element i of integers is `low` plus a number below `span + i * growth`.
  uint64_t low, span, growth;
} sampler;

static const ty_random_loops *loops_of(const ty_call *call) {
  return TY_SIMD_PICK(ty_random_loops, call->runtime->isa);
}

static void store_floats(const sampler *s, const ty_random_bits *bits, int64_t first, int count) {
  const ty_tensor *out = s->call->out[0];
  _Alignas(TY_ALIGNMENT) double numbers[2 * BLOCK];
  s->transform(numbers, bits, count, ty_dtype_precision(out->type.dtype));
  s->round((char *)out->data + 2 * first * ty_dtype_size(out->type.dtype),
           (const void *[]){numbers}, 0,
           TY_MIN(2 * (int64_t)count, ty_numel(&out->type) - 2 * first));
}

// A span of 0 stands for 2^64. Two words make the bias negligible.
static void store_integers(sampler s, const ty_random_bits *bits, int64_t first, int count) {
  __extension__ typedef unsigned __int128 wide;
  uint64_t *out = (uint64_t *)s.call->out[0]->data + first, span = s.span + first * s.growth;
  for (int i = 0; i < count; i++, span += s.growth) {
    uint64_t fine = (wide)bits->low[i] * span >> 64;
    out[i] = s.low + (span ? (uint64_t)(((wide)bits->high[i] * span + fine) >> 64) : bits->low[i]);
  }
}

static void sample_blocks(void *arg, int64_t begin, int64_t end, int worker) {
  const sampler *s = arg;
  ty_random_bits bits;
  for (int64_t first = begin; first < end; first += BLOCK) {
    int count = (int)TY_MIN(BLOCK, end - first);
    loops_of(s->call)->draw(&bits, s->call->in[0]->data, first, count);
    if (s->transform) store_floats(s, &bits, first, count);
    else store_integers(*s, &bits, first, count);
  }
}

static ty_status advance(const ty_call *call) {
  const uint64_t *state = call->in[0]->data;
  memcpy(call->out[1]->data, (uint64_t[]){state[0], state[1] + 1}, 2 * sizeof *state);
  return TY_OK;
}

static void sample(sampler s) {
  int64_t counters = TY_CEIL_DIV(ty_numel(&s.call->out[0]->type), s.transform ? 2 : 1);
  ty_parallel(s.call->runtime->threads, counters, ty_grain(16), sample_blocks, &s);
}

static ty_status sample_floats(const ty_call *call, ty_random_transform transform) {
  int cast = ty_loop_find(TY_OP_cast, TY_F64, call->out[0]->type.dtype);
  sample((sampler){call, transform, ty_loop_at(call->runtime->isa, cast)->run});
  return advance(call);
}

static ty_status run_rand(ty_call *call) { return sample_floats(call, loops_of(call)->uniform); }
static ty_status run_randn(ty_call *call) { return sample_floats(call, loops_of(call)->normal); }

// Attributes: shape, low, high.
static ty_status run_randint(ty_call *call) {
  uint64_t low = TY_ATTR(call, integers, low).i;
  sample((sampler){call, .low = low, .span = (uint64_t)TY_ATTR(call, integers, high).i - low + 1});
  return advance(call);
}

// Each element first gets the position, up to its own, with which it is to change places.
static ty_status run_randperm(ty_call *call) {
  enum { AHEAD = 32 };
  int64_t *order = call->out[0]->data, count = call->out[0]->type.shape[0];
  int64_t base = TY_ATTR(call, permutation, base).i;
  sample((sampler){call, .span = 1, .growth = 1});
  for (int64_t i = 0; i < count; i++) {
    int64_t other = order[i];
    if (i + AHEAD < count) __builtin_prefetch(order + order[i + AHEAD], 1);
    order[i] = order[other];
    order[other] = i + base;
  }
  return advance(call);
}

const ty_kernel ty_cpu_generate_kernels[] = {
    {TY_OP_rand, TY_ALL_DTYPES, .run = run_rand},
    {TY_OP_randn, TY_ALL_DTYPES, .run = run_randn},
    {TY_OP_integers, TY_ALL_DTYPES, .run = run_randint},
    {TY_OP_permutation, TY_ALL_DTYPES, .run = run_randperm},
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

typedef struct choice {
  const double *tree, *uniforms;
  int64_t *indices, size, base;
} choice;

// Several samples descend together, so that their waits overlap. None enters a subtree whose weight
// is 0, however the sums were rounded.
static void find_leaves(void *arg, int64_t begin, int64_t end, int worker) {
  enum { TOGETHER = 16 };
  const choice c = *(const choice *)arg;
  for (int64_t first = begin; first < end; first += TOGETHER) {
    int64_t count = TY_MIN(TOGETHER, end - first), nodes[TOGETHER];
    double rests[TOGETHER];
    for (int64_t i = 0; i < count; i++) {
      nodes[i] = 1;
      rests[i] = c.uniforms[first + i] * c.tree[1];
    }
    for (int64_t leftmost = 1; leftmost < c.size; leftmost *= 2)
      for (int64_t i = 0; i < count; i++) {
        if (nodes[i] >= c.size) continue;
        const double *pair = c.tree + 2 * nodes[i];
        int goes_right = (rests[i] >= pair[0]) & (pair[1] > 0);
        rests[i] -= goes_right * pair[0];
        nodes[i] += nodes[i] + goes_right;
      }
    for (int64_t i = 0; i < count; i++) c.indices[first + i] = nodes[i] - c.size + c.base;
  }
}

// Operands: weights, and uniform numbers in the shape of the result. Attributes: replacement, base.
static ty_status choose_with(const ty_call *call, int64_t size, double *tree) {
  const ty_type *type = &call->out[0]->type;
  int64_t count = type->shape[type->rank - 1], total = ty_numel(type);
  bool replaces = TY_ATTR(call, choose, replacement).i;
  for (int64_t first = 0; first < total; first += count) {
    choice c = {tree, (const double *)call->in[1]->data + first,
                (int64_t *)call->out[0]->data + first, size, TY_ATTR(call, choose, base).i};
    TY_TRY(plant_tree(call->in[0], first / count, replaces ? 1 : count, tree));
    if (replaces) ty_parallel(call->runtime->threads, count, ty_grain(128), find_leaves, &c);
    for (int64_t i = 0; i < count && !replaces; i++) {
      find_leaves(&c, i, i + 1, 0);
      int64_t node = c.indices[i] - c.base + size;
      tree[node] = 0;
      for (node /= 2; node; node /= 2) add_children(tree, node);
    }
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
