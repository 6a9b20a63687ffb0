// Turns each line of arithmetic.def into loops, and adds those of `where` and `cast`.
#include "src/runtime/loops.h"
#include "kernels/cpu/dispatch.h"

#include "kernels/cpu/simd/library.h"

typedef int8_t i8;
typedef uint8_t u8, boolean;
typedef int32_t i32;
typedef int64_t i64;
typedef uint16_t f16, bf16;

#define SIGNATURE(name)                                                                            \
  static bool name(void *out, const void *const *in, unsigned uniform, int64_t count)
#define UNUSED __attribute__((unused))
#define WRAP(a, op, b) ((int64_t)((uint64_t)(a)op(uint64_t)(b)))

// A uniform operand is read again and again from one vector.
#define VECTOR_OPERAND(x, k, operands)                                                             \
  bool x##_moves = (k) < (operands) && !(uniform >> (k)&1);                                        \
  V x##_all = (k) < (operands) && !x##_moves ? F(splat)(*(const T *)in[k]) : K(0);                 \
  const T *x##_at = x##_moves ? in[k] : (const void *)&x##_all;                                    \
  int64_t x##_step = x##_moves ? LANES : 0;

// The tail goes through the same vector code, so an element's bits do not depend on its position.
#define VECTOR_LOOP(name, operands, value)                                                         \
  TY_INLINE V F(name##_of)(V a, UNUSED V b, UNUSED V c) { return value; }                          \
  SIGNATURE(F(name##_loop)) {                                                                      \
    VECTOR_OPERAND(a, 0, operands)                                                                 \
    VECTOR_OPERAND(b, 1, operands) VECTOR_OPERAND(c, 2, operands) T *to = out;                     \
    _Pragma("GCC unroll 2") for (; count >= LANES; count -= LANES, to += LANES) {                  \
      F(store)(to, F(name##_of)(F(load)(a_at), F(load)(b_at), F(load)(c_at)));                     \
      a_at += a_step, b_at += b_step, c_at += c_step;                                              \
    }                                                                                              \
    int rest = (int)count;                                                                         \
    if (!rest) return true;                                                                        \
    V last = F(name##_of)(F(load_part)(a_at, rest), F(load_part)(b_at, rest),                      \
                          F(load_part)(c_at, rest));                                               \
    F(store_part)(to, last, rest);                                                                 \
    return true;                                                                                   \
  }

// The compiler vectorises the forms in which it knows which operands move.
#define SCALAR_PASS(Wide, Out, value, a_at, b_at)                                                  \
  for (int64_t i = 0; i < count; i++) {                                                            \
    UNUSED Wide a = (a_at), b = (b_at);                                                            \
    ((Out *)out)[i] = (Out)(value);                                                                \
  }
#define SCALAR_LOOP(name, In, Wide, Out, operands, value)                                          \
  SIGNATURE(name) {                                                                                \
    const In *x = in[0], *y = in[(operands)-1], x0 = *x, y0 = *y;                                  \
    if (!uniform) SCALAR_PASS(Wide, Out, value, x[i], y[i])                                        \
    else if ((operands) == 2 && uniform == 2) SCALAR_PASS(Wide, Out, value, x[i], y0)              \
    else SCALAR_PASS(Wide, Out, value, x0, (operands) == 2 && uniform == 1 ? y[i] : y0)            \
    return true;                                                                                   \
  }

#define DIVISION_LOOP(name, In, value)                                                             \
  SCALAR_LOOP(name##_checked, In, i64, In, 2, value)                                               \
  SIGNATURE(name) {                                                                                \
    for (int64_t i = 0; i < (uniform & 2 ? 1 : count); i++)                                        \
      if (((const In *)in[1])[i] == 0) return false;                                               \
    return name##_checked(out, in, uniform, count);                                                \
  }

#define WHERE_PASS(In, test, a_at, b_at)                                                           \
  for (int64_t i = 0; i < count; i++) {                                                            \
    In a = (a_at), b = (b_at);                                                                     \
    ((In *)out)[i] = (test) ? a : b;                                                               \
  }
#define WHERE_LOOP(In, DTYPE)                                                                      \
  SIGNATURE(where_##In) {                                                                          \
    const u8 *mask = in[0], mask0 = *mask;                                                         \
    const In *x = in[1], *y = in[2], x0 = *x, y0 = *y;                                             \
    if (!uniform) WHERE_PASS(In, mask[i], x[i], y[i])                                              \
    else if (uniform == 2) WHERE_PASS(In, mask[i], x0, y[i])                                       \
    else if (uniform == 4) WHERE_PASS(In, mask[i], x[i], y0)                                       \
    else                                                                                           \
      WHERE_PASS(In, uniform & 1 ? mask0 : mask[i], uniform & 2 ? x0 : x[i],                       \
                 uniform & 4 ? y0 : y[i])                                                          \
    return true;                                                                                   \
  }

#define INTEGERS(X, ...)                                                                           \
  X(boolean, TY_BOOL, __VA_ARGS__)                                                                 \
  X(i8, TY_I8, __VA_ARGS__)                                                                        \
  X(u8, TY_U8, __VA_ARGS__) X(i32, TY_I32, __VA_ARGS__) X(i64, TY_I64, __VA_ARGS__)
#define NUMBERS(X, ...)                                                                            \
  INTEGERS(X, __VA_ARGS__) X(f32, TY_F32, __VA_ARGS__) X(f64, TY_F64, __VA_ARGS__)
#define DTYPES(X)                                                                                  \
  X(boolean, TY_BOOL)                                                                              \
  X(i8, TY_I8)                                                                                     \
  X(u8, TY_U8)                                                                                     \
  X(i32, TY_I32) X(i64, TY_I64) X(f16, TY_F16) X(bf16, TY_BF16) X(f32, TY_F32) X(f64, TY_F64)
#define TARGETS(X, ...)                                                                            \
  NUMBERS(X, __VA_ARGS__) X(f16, TY_F16, __VA_ARGS__) X(bf16, TY_BF16, __VA_ARGS__)

#define WIDEN(FROM, a) ((FROM) == TY_F16 ? ty_f16_to_f32((f16)(a)) : ty_bf16_to_f32((bf16)(a)))
#define CONVERT(Out, TO, FROM, a)                                                                  \
  ((TO) == TY_BOOL                         ? (Out)((a) != 0)                                       \
   : (TO) == TY_F16                        ? (Out)ty_f32_to_f16((float)(a))                        \
   : (TO) == TY_BF16                       ? (Out)ty_f32_to_bf16((float)(a))                       \
   : ty_is_float(FROM) && !ty_is_float(TO) ? (Out)ty_truncate((double)(a))                         \
                                           : (Out)(a))
#define CAST_LOOP(Out, TO, In, FROM)                                                               \
  SCALAR_LOOP(cast_##In##_##Out, In, In, Out, 1,                                                   \
              (FROM) == (TO)     ? (Out)a                                                          \
              : ty_is_half(FROM) ? CONVERT(Out, TO, FROM, WIDEN(FROM, a))                          \
                                 : CONVERT(Out, TO, FROM, a))
#define CAST_LOOPS(In, FROM) TARGETS(CAST_LOOP, In, FROM)

// NOLINTBEGIN(bugprone-branch-clone,bugprone-signed-char-misuse): instances of generic code
DTYPES(WHERE_LOOP)
DTYPES(CAST_LOOPS)

#define WHOLE_LOOP(In, DTYPE, name, operands, value)                                               \
  SCALAR_LOOP(name##_##In, In, i64, In, operands, value)
#define CHECKED_LOOP(In, DTYPE, name, value) DIVISION_LOOP(name##_##In, In, value)
#define TEST_LOOP(In, DTYPE, name, operands, value)                                                \
  SCALAR_LOOP(name##_##In, In, In, u8, operands, value)
#define REAL VECTOR_LOOP
#define INLINE REAL
#define INLINE_F32 REAL
#define WHOLE(...) INTEGERS(WHOLE_LOOP, __VA_ARGS__)
#define DIVISION(...) INTEGERS(CHECKED_LOOP, __VA_ARGS__)
#define TEST(...) NUMBERS(TEST_LOOP, __VA_ARGS__)
#define T f32
#include "src/runtime/arithmetic.def"
#undef T
#undef WHOLE
#undef DIVISION
#undef TEST
// NOLINTEND(bugprone-branch-clone,bugprone-signed-char-misuse)

#define WHOLE(...)
#define DIVISION(...)
#define TEST(...)
#define T f64
#include "src/runtime/arithmetic.def"
#undef T
#undef REAL
#undef WHOLE
#undef DIVISION
#undef TEST

#define ENTRY(In, DTYPE, name, can_fail) {#name, DTYPE, DTYPE, can_fail, name##_##In},
#define TEST_ENTRY(In, DTYPE, name) {#name, DTYPE, TY_BOOL, false, name##_##In},
#define CAST_ENTRY(Out, TO, In, FROM) {"cast", FROM, TO, false, cast_##In##_##Out},
#define MOVE_ENTRIES(In, DTYPE) ENTRY(In, DTYPE, where, false) TARGETS(CAST_ENTRY, In, DTYPE)
#define REAL(name, ...)                                                                            \
  {#name, TY_F32, TY_F32, false, name##_loop_f32}, {#name, TY_F64, TY_F64, false, name##_loop_f64},
#define WHOLE(name, ...) INTEGERS(ENTRY, name, false)
#define DIVISION(name, ...) INTEGERS(ENTRY, name, true)
#define TEST(name, ...) NUMBERS(TEST_ENTRY, name)

static const ty_loop_entry entries[] = {
#include "src/runtime/arithmetic.def"
    DTYPES(MOVE_ENTRIES)};

const ty_loop_table TY_SIMD_NAME(ty_loops) = {entries, TY_COUNT(entries)};
