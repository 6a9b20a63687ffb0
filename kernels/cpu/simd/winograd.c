// The transforms of F(2×2, 3×3), with the points 0, ±1 and infinity, and of F(4×4, 3×3), with ±2 as
// well. Each is a matrix applied to the columns of a square and then to its rows:
//
//   output = Aᵀ [(G weight Gᵀ) ⊙ (Bᵀ image B)] A,   weight' = Gᵀ [(A output' Aᵀ) ⊙ (Bᵀ image B)] G
#include "kernels/cpu/planes.h"
#include "kernels/cpu/simd/simd.h"

enum { MOST = 6 };
typedef enum transform { BT, A, G, AT, GT } transform;

TY_INLINE vf32 scaled_onto(float factor, vf32 x, vf32 y) {
  return fma_f32(splat_f32(factor), x, y);
}

TY_INLINE void line_by_two(transform which, const vf32 *x, vf32 *y) {
  if (which == BT) {
    y[0] = x[0] - x[2];
    y[1] = x[1] + x[2];
    y[2] = x[2] - x[1];
    y[3] = x[1] - x[3];
  } else if (which == A) {
    y[0] = x[0];
    y[1] = x[0] + x[1];
    y[2] = x[0] - x[1];
    y[3] = -x[1];
  } else if (which == G) {
    vf32 ends = x[0] + x[2];
    y[0] = x[0];
    y[1] = (ends + x[1]) * 0.5F;
    y[2] = (ends - x[1]) * 0.5F;
    y[3] = x[2];
  } else if (which == AT) {
    y[0] = x[0] + x[1] + x[2];
    y[1] = x[1] - x[2] - x[3];
  } else {
    vf32 middle = (x[1] + x[2]) * 0.5F;
    y[0] = x[0] + middle;
    y[1] = (x[1] - x[2]) * 0.5F;
    y[2] = middle + x[3];
  }
}

TY_INLINE void line_by_four(transform which, const vf32 *x, vf32 *y) {
  if (which == BT) {
    vf32 even = scaled_onto(-4, x[2], x[4]), odd = scaled_onto(-4, x[1], x[3]);
    vf32 even_two = x[4] - x[2], odd_two = x[3] - x[1];
    y[0] = scaled_onto(4, x[0] - x[2], even_two);
    y[1] = even + odd;
    y[2] = even - odd;
    y[3] = scaled_onto(2, odd_two, even_two);
    y[4] = scaled_onto(-2, odd_two, even_two);
    y[5] = scaled_onto(-4, odd_two, x[5] - x[3]);
  } else if (which == A) {
    vf32 even = x[0] + x[2], odd = x[1] + x[3];
    vf32 even_two = scaled_onto(4, x[2], x[0]), odd_two = scaled_onto(4, x[3], x[1]);
    y[0] = x[0];
    y[1] = even + odd;
    y[2] = even - odd;
    y[3] = scaled_onto(2, odd_two, even_two);
    y[4] = scaled_onto(-2, odd_two, even_two);
    y[5] = x[3];
  } else if (which == G) {
    vf32 even = x[0] + x[2], even_two = scaled_onto(4, x[2], x[0]);
    y[0] = x[0] * 0.25F;
    y[1] = (even + x[1]) * (-1.0F / 6);
    y[2] = (even - x[1]) * (-1.0F / 6);
    y[3] = scaled_onto(2, x[1], even_two) * (1.0F / 24);
    y[4] = scaled_onto(-2, x[1], even_two) * (1.0F / 24);
    y[5] = x[2];
  } else {
    vf32 sum = x[1] + x[2], difference = x[1] - x[2], sum_two = x[3] + x[4],
         difference_two = x[3] - x[4];
    if (which == AT) {
      y[0] = x[0] + sum + sum_two;
      y[1] = scaled_onto(2, difference_two, difference);
      y[2] = scaled_onto(4, sum_two, sum);
      y[3] = scaled_onto(8, difference_two, difference) + x[5];
    } else {
      y[0] = scaled_onto(0.25F, x[0], scaled_onto(-4, sum, sum_two) * (1.0F / 24));
      y[1] = scaled_onto(-2, difference, difference_two) * (1.0F / 12);
      y[2] = scaled_onto(1.0F / 6, sum_two - sum, x[5]);
    }
  }
}

TY_INLINE void square(int side, transform which, float *to, int64_t to_down, int64_t to_across,
                      const float *from, int64_t down, int64_t across) {
  int given = which == A ? side : which == G ? 3 : side + 2;
  int made = which == AT ? side : which == GT ? 3 : side + 2;
  vf32 half[MOST][MOST], x[MOST], y[MOST];
  UNROLLED(column, given) {
    UNROLLED(i, given) x[i] = load_f32(from + i * down + column * across);
    side == 2 ? line_by_two(which, x, y) : line_by_four(which, x, y);
    UNROLLED(i, made) half[i][column] = y[i];
  }
  UNROLLED(row, made) {
    side == 2 ? line_by_two(which, half[row], y) : line_by_four(which, half[row], y);
    UNROLLED(i, made) store_f32(to + row * to_down + i * to_across, y[i]);
  }
}

#define TO_POINTS(name, side, which)                                                               \
  static void name##_##side(float *to, int64_t point_step, const float *from, int64_t down,        \
                            int64_t across) {                                                      \
    square(side, which, to, ((side) + 2) * point_step, point_step, from, down, across);            \
  }
#define FROM_POINTS(name, side, which)                                                             \
  static void name##_##side(float *to, int64_t down, int64_t across, const float *from,            \
                            int64_t point_step) {                                                  \
    square(side, which, to, down, across, from, ((side) + 2) * point_step, point_step);            \
  }
#define TRANSFORMS(side)                                                                           \
  TO_POINTS(image, side, BT)                                                                       \
  TO_POINTS(output, side, A)                                                                       \
  TO_POINTS(weight, side, G)                                                                       \
  FROM_POINTS(to_output, side, AT)                                                                 \
  FROM_POINTS(to_weight, side, GT)
#define TABLE(side)                                                                                \
  { side, image_##side, output_##side, weight_##side, to_output_##side, to_weight_##side }

TRANSFORMS(2)
TRANSFORMS(4)

const ty_winograds TY_SIMD_NAME(ty_winograds) = {TABLE(2), TABLE(4)};
