// The vector parts of attention, which work on one head: a block of queries at a time, against one
// block of keys after another.
//
// Scores are held with a row for each key and a column for each query. So the softmax needs no sum
// across a vector, a block of scores is already a panel for the next product, and keys and values
// are read where they lie.
#pragma once

#include "kernels/cpu/dispatch.h"
#include "src/runtime/matrix.h"
#include "src/runtime/span.h"

enum { TY_KEY_BLOCK = 128, TY_ATTENTION_PARTS = 11 };

typedef struct ty_head {
  ty_matrix q, k, v, mask;
  int64_t queries, keys, dim, value_dim;
  double scale;
  bool causal, adds_mask;
  bool reads_hidden, empty_is_nan; // as the spelt-out form does: see src/passes/rules/attention.c
  // Selects the slow path, for a call whose result was not finite. Masked pairs are then left out
  // of sums instead of having a weight of 0, and no sum overflows before it is divided.
  bool is_careful;
  // TY_ATTENTION_PARTS parts. Each holds a block of queries by the largest of `dim`, `value_dim`
  // and TY_KEY_BLOCK, rounded up to a block of queries.
  void *scratch;
  int64_t part_size;
} ty_head;

// A result, each of whose rows is contiguous.
typedef struct ty_head_result {
  void *data;
  int64_t step;
} ty_head_result;

// `norms` has two numbers for each query, with which a weight is exp(score - first) * second. One
// logarithm would round the second away where scores are large.
typedef struct ty_head_gradient {
  ty_matrix y, norms, dy;
  ty_head_result dq;     // may have no data; needs all keys
  ty_head_result dk, dv; // may both have none; need all queries
} ty_head_gradient;

// Spans begin at multiples of their blocks. Results are those of the whole head.
typedef struct ty_attention_loops {
  int64_t query_block;
  void (*forward)(const ty_head *head, ty_span queries, ty_head_result y, void *norms);
  void (*backward)(const ty_head *head, ty_span queries, ty_span keys, const ty_head_gradient *g);
} ty_attention_loops;

typedef struct ty_attention {
  ty_attention_loops f32, f64;
} ty_attention;

TY_SIMD_DECLARE(ty_attention, ty_attention);
