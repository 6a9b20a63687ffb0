// Weighted sums of neighbouring elements or rows.
#include "kernels/cpu/resample.h"

#include "kernels/cpu/simd/simd.h"

#define T f32
#include "kernels/cpu/simd/resample.inc"
#undef T
#define T f64
#include "kernels/cpu/simd/resample.inc"
#undef T

static bool pack(ty_tap_vector *next, const ty_taps *a, int64_t size) {
  for (int64_t first = 0; first < a->count; first += LANES_f32)
    for (int64_t t = 0; t < a->taps; t++, next++) {
      *next = (ty_tap_vector){
          .start = TY_MIN(a->indices[first * a->taps + t], TY_MAX(size - LANES_f32, 0)),
          .count = TY_MIN(size, LANES_f32)};
      for (int64_t i = 0; i < TY_MIN(LANES_f32, a->count - first); i++) {
        int64_t at = (first + i) * a->taps + t, lane = a->indices[at] - next->start;
        if (lane < 0 || lane >= LANES_f32) return false;
        next->order[i] = (int32_t)lane;
        next->weights[i] = ((const f32 *)a->weights)[at];
      }
    }
  return true;
}

TY_INLINE void each_vector(f32 *restrict out, const f32 *in, ty_taps a, int64_t taps) {
  for (int64_t left = a.count; left > 0; left -= LANES_f32, out += LANES_f32) {
    vf32 sum = splat_f32(-0.0F);
    for (int64_t t = 0; t < taps; t++, a.vectors++) {
      const f32 *from = in + a.vectors->start;
      vf32 near = a.vectors->count < LANES_f32 ? load_part_f32(from, (int)a.vectors->count)
                                               : load_f32(from);
      vf32 weights = load_f32(a.vectors->weights);
      near = permuted_f32(near, (mf32)load_f32((const f32 *)a.vectors->order));
      sum = select_f32(weights != 0, sum + weights * near, sum);
    }
    if (left < LANES_f32) store_part_f32(out, sum, (int)left);
    else store_f32(out, sum);
  }
}

static void packed_axis(void *out, const void *in, const ty_taps *a, int64_t inner) {
  if (!a->vectors) axis_f32(out, in, a, inner);
  else if (a->taps == 2) each_vector(out, in, *a, 2);
  else each_vector(out, in, *a, a->taps);
}

const ty_resampling TY_SIMD_NAME(ty_resampling) = {
    {packed_axis, rows_f32}, {axis_f64, rows_f64}, LANES_f32, pack};
