// Comparing a box with many.
#include "kernels/cpu/boxes.h"

#include "kernels/cpu/simd/simd.h"

TY_INLINE vf32 shared_length(const ty_box *box, const ty_box_group *group, int axis, int first) {
  vf32 high = smaller_f32(load_f32(group->high[axis] + first), splat_f32(box->high[axis]));
  vf32 low = larger_f32(load_f32(group->low[axis] + first), splat_f32(box->low[axis]));
  return larger_f32(high - low, splat_f32(0));
}

static bool overlaps(const ty_box *box, const ty_box_group *groups, int64_t count, float most) {
  enum { CHECKED = 4 * LANES_f32 }; // boxes between two looks at the result
  for (int64_t at = 0; at < count;) {
    mf32 found = {0};
    for (int64_t end = TY_MIN(at + CHECKED, count); at < end; at += LANES_f32) {
      const ty_box_group *group = &groups[(uint64_t)at / TY_BOX_GROUP];
      int first = (int)((uint64_t)at % TY_BOX_GROUP);
      vf32 shared = shared_length(box, group, 0, first) * shared_length(box, group, 1, first);
      found |= (mf32)(shared / (box->area + load_f32(group->area + first) - shared) > most) &
               first_lanes_f32((int)(end - at));
    }
    FOLD_LANES(f32, found, other, found | other)
    if (found[0]) return true;
  }
  return false;
}

const ty_box_loops TY_SIMD_NAME(ty_box_loops) = {overlaps};
