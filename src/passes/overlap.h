// Which ops may move up with the start of a bucket's all-reduce. The code that fills buckets needs
// to know this too.
#pragma once

#include "src/ir/ir.h"

enum { TY_LONGEST_MOVED_CHAIN = 8 };

static inline bool ty_is_light(const ty_op *op) {
  return op->def->view || op->def->traits & TY_ELEMENTWISE;
}
