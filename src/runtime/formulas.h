// The functions that arithmetic.def calls. Each backend defines the vector types and the few
// operations in which they are written.
#pragma once

// `maximum` and `minimum` propagate NaN.
#define DEFINE_EXTREMES(T)                                                                         \
  TY_INLINE v##T maximum_##T(v##T a, v##T b) {                                                     \
    return select_##T((m##T)(a != a), a, larger_##T(a, b));                                        \
  }                                                                                                \
  TY_INLINE v##T minimum_##T(v##T a, v##T b) {                                                     \
    return select_##T((m##T)(a != a), a, smaller_##T(a, b));                                       \
  }

// GELU is x times a smooth step from 0 to 1: the normal distribution function, or its tanh
// approximation.
#define GELU_LINEAR 0.79788456080286536 /* sqrt(2 / pi) */
#define GELU_CUBIC (0.044715 * GELU_LINEAR)
#define DEFINE_GELU(T)                                                                             \
  TY_INLINE v##T normal_step_##T(v##T x) {                                                         \
    return fma_##T(erf_##T(x * (T)0.70710678118654752), splat_##T(0.5F), splat_##T(0.5F));         \
  }                                                                                                \
  TY_INLINE v##T gelu_slope_##T(v##T x) {                                                          \
    return fma_##T(x * (T)(GELU_LINEAR / 2), exp_##T(x * x * -0.5F), normal_step_##T(x));          \
  }                                                                                                \
  TY_INLINE v##T tanh_step_##T(v##T x) {                                                           \
    v##T inner = x * fma_##T(x * x, splat_##T((T)GELU_CUBIC), splat_##T((T)GELU_LINEAR));          \
    return fma_##T(tanh_##T(inner), splat_##T(0.5F), splat_##T(0.5F));                             \
  }                                                                                                \
  TY_INLINE v##T gelu_tanh_slope_##T(v##T x) {                                                     \
    v##T step = tanh_step_##T(x);                                                                  \
    v##T square = smaller_##T(splat_##T(1e4F), x * x); /* beyond, the step is flat */              \
    v##T rate = fma_##T(square, splat_##T((T)(6 * GELU_CUBIC)), splat_##T((T)(2 * GELU_LINEAR)));  \
    return fma_##T(step * (1 - step) * x, rate, step);                                             \
  }
