// The op table: finding an entry, and the macros with which the families write theirs.
#pragma once

#include "src/ir/facts.h"

// The entries in the order of the reference page; NULL after the last. `family` may be NULL.
const ty_op_def *ty_op_at(size_t index, const char **family);

enum { TY_MOST_ADDED_OPS = 1024 };
// Registers a complete entry from outside, which must stay alive, so that `ty_op_find` finds it.
// Callers must hold a lock, and count their uses of it.
void ty_op_table_add(const ty_op_def *def);

// Whether an op has this name, in the table or outside it.
bool ty_is_op_name(const char *name);

// "sum(x, axes?, { keepdims = false })"
void ty_signature_write(ty_text *out, const ty_op_def *def);

#define PARAM(name, type)                                                                          \
  {                                                                                                \
    name, TY_PARAM_##type, TY_REQUIRED, { 0 }                                                      \
  }
#define OPTIONAL(name, type, ...)                                                                  \
  {                                                                                                \
    name, TY_PARAM_##type, TY_OPTIONAL, { __VA_ARGS__ }                                            \
  }
#define OPTION(name, type, ...)                                                                    \
  {                                                                                                \
    name, TY_PARAM_##type, TY_OPTION, { __VA_ARGS__ }                                              \
  }
#define HIDDEN(name, type)                                                                         \
  {                                                                                                \
    name, TY_PARAM_##type, TY_HIDDEN, { 0 }                                                        \
  }
// For a function whose window has `count` axes. A primitive serves any number, and gives 1.
#define PER_AXIS(name, form, count, each)                                                          \
  {                                                                                                \
    name, TY_PARAM_PER_AXIS, TY_##form, {                                                          \
      .ints = { count, (const int64_t[TY_MOST_WINDOW_AXES]){each, each, each} }                    \
    }                                                                                              \
  }
#define TENSOR(name) PARAM(name, TENSOR)
#define REST PARAM(TY_REST, TENSORS)
#define BASE_OPTION OPTION("base", BASE, 1)

// First lines that examples share.
#define WITH_MATRIX "local x = ty.tensor { { 3.0, 1, 2 }, { 4, 6, 5 } }\n"
#define WITH_IMAGES "local images = ty.randn { 1, 3, 8, 8 }\n"
