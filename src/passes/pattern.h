// Patterns of ops, written as text, and matching them against the IR.
//
//   mul(x, 1)            an op and its first operands; those of add and mul match in either order
//   x                    any value, and the same one wherever the name stands; `_` is any value
//   1, -0, -inf, ~0.707  a constant that is this number throughout; with ~, nearly
//   e=exp(x)             names the result
//   exp(x)|exp(neg(x))   either
#pragma once

#include "src/ir/ir.h"

enum { TY_MOST_NAMES = 48, TY_MOST_MATCHED = 128 };

typedef struct ty_pattern ty_pattern;

typedef struct ty_match {
  const ty_pattern *pattern;
  ty_op *root;
  ty_value *bound[TY_MOST_NAMES];
  ty_op *ops[TY_MOST_MATCHED]; // the root, and those under it that the pattern spells out
  int n_ops;
  long steps;
  // Called for each way in which the pattern matches, until it returns true.
  bool (*accept)(struct ty_match *match);
} ty_match;

ty_status ty_pattern_parse(const char *text, ty_arena *arena, const ty_pattern **pattern);
// Writes the pattern of the ops that compute `result`, with the program's inputs as x1, x2 and so
// on. Constants and sizes become `_` and attributes are left out, so a match is only a candidate.
ty_status ty_pattern_sketch(ty_text *out, const ty_value *result);

// A quick test that rejects most ops that the pattern does not match.
bool ty_pattern_may_fit(const ty_pattern *pattern, const ty_op *op);
// `pattern`, `root` and `accept` must be set. Returns whether a match was accepted.
bool ty_pattern_match(ty_match *match);
// The value of a name, or NULL if it stands only in an alternative that was not taken.
ty_value *ty_bound(const ty_match *match, const char *name);

// Whether all elements of a value are the same constant.
bool ty_uniform_number(const ty_value *value, double *number);

// Whether two values are computed by equal ops from the same values.
bool ty_same_computation(const ty_value *a, const ty_value *b);
