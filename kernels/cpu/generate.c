// Kernels that make data from nothing: counting, and random numbers.
//
// The random state is i64[2]: a seed, and the number of random ops so far. Element i of a sample is
// a function of the state and i alone (Philox 4x32-10, from Salmon et al., "Parallel random
// numbers: as easy as 1, 2, 3"), so it is the same on any thread and in any way of running. A
// random kernel's first operand is the state, and its second result is the next state.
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
