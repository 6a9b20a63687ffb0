// What all backends agree on about reductions.
#pragma once

typedef enum ty_fold { TY_FOLD_SUM, TY_FOLD_PROD, TY_FOLD_MAX, TY_FOLD_MIN, TY_FOLD_COUNT } ty_fold;

// Up to this many terms, a plain running sum is as precise as `sum`.
enum { TY_MOST_PLAIN_TERMS = 128 };

// A layer norm that was spelt out, with `sum` or with `mean`, cancels and overflows where that
// does.
typedef enum ty_norm_formula {
  TY_NORM_CAREFULLY,
  TY_NORM_BY_SUMS,
  TY_NORM_BY_MEANS
} ty_norm_formula;
