// What a rank is about to do. Ranks compare these before any data moves, so a disagreement is an
// error on all of them, after which they are still in step.
#pragma once

#include "src/tensor/type.h"

typedef enum ty_collective {
  TY_ALL_REDUCE,
  TY_BUCKET, // an all-reduce of several tensors, laid end to end
  TY_BROADCAST,
  TY_SHUFFLE, // a broadcast of the random state
  TY_ALL_GATHER,
  TY_ALL_CONCAT, // first sizes may differ
  TY_LEAVE,
} ty_collective;

enum { TY_LONGEST_LOCATION = 96 };

// It travels as bytes, and has no padding.
typedef struct ty_intent {
  int32_t collective;
  int32_t detail; // the ty_reduction, or the root
  int32_t dtype, rank;
  uint64_t contents; // a digest of what is in a bucket
  union {
    char
        location[TY_LONGEST_LOCATION]; // of a rank that leaves: the line that called os.exit, or ""
    int64_t shape[TY_MAX_RANK];
  };
} ty_intent;

ty_intent ty_intent_for(ty_collective collective, int detail, const ty_type *type);
bool ty_intents_agree(const ty_intent *a, const ty_intent *b);
// The error of rank `own`, which disagrees with rank `other`.
ty_status ty_disagreement(const ty_intent *intents, int own, int other);
