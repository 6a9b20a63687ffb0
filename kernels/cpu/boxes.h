// The vector part of non-maximum suppression.
#pragma once

#include "kernels/cpu/dispatch.h"

enum { TY_BOX_GROUP = 16 };

typedef struct ty_box {
  float low[2], high[2], area;
} ty_box;

// Unused places hold zeros.
typedef struct ty_box_group {
  float low[2][TY_BOX_GROUP], high[2][TY_BOX_GROUP], area[TY_BOX_GROUP];
} ty_box_group;

typedef struct ty_box_loops {
  // Whether the intersection over the union is above `most` for one of `count` boxes.
  bool (*overlaps)(const ty_box *box, const ty_box_group *groups, int64_t count, float most);
} ty_box_loops;

TY_SIMD_DECLARE(ty_box_loops, ty_box_loops);
