// Turns each line of arithmetic.def into loops, and adds those of `where` and `cast`.
#include "src/runtime/loops.h"
#include "kernels/cpu/dispatch.h"

#include "kernels/cpu/simd/lanes.h"
#include "kernels/cpu/simd/library.h"

// Formulas ask whether an integer is negative, also where its type is unsigned.
#pragma GCC diagnostic ignored "-Wtype-limits"

#define SIGNATURE(name)                                                                            \
  static bool name(void *out, const void *const *in, unsigned uniform, int64_t count)
#define UNUSED __attribute__((unused))
#define WRAP(a, op, b) ((__typeof__(b))((uint64_t)(a)op(uint64_t)(b)))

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
      a_at += a_step;                                                                              \
      b_at += b_step;                                                                              \
      c_at += c_step;                                                                              \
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

// Numbers that all fit in an i32 pass to and from floats in vectors, on every instruction set.
#define DEFINE_ARE_SMALL(_, ID, number, name, kind, type, ...)                                     \
  static bool are_small_##ID(const void *in, unsigned uniform, int64_t count) {                    \
    int is_large = 0;                                                                              \
    for (int64_t i = 0, end = uniform & 1 ? 1 : count; i < end; i++) {                             \
      __auto_type a = read_##ID(((const type *)in)[i]);                                            \
      is_large |= !(a < 0x7FFFFF00) | ((__typeof__(a))-1 < 0 && a < -0x7FFFFF00);                  \
    }                                                                                              \
    return !is_large;                                                                              \
  }

// For such numbers, the floor of the quotient in f64 is the true one.
#define SMALL_idiv (int32_t) floor((double)a / b)
#define SMALL_mod WRAP(a, -, WRAP(SMALL_idiv, *, b))
#define DIVISION_LOOP(op, ID, In, Wide, value)                                                     \
  SCALAR_LOOP(op##_##ID##_small, In, int32_t, In, 2, SMALL_##op)                                   \
  SCALAR_LOOP(op##_##ID##_large, In, Wide, In, 2, value)                                           \
  SIGNATURE(op##_##ID) {                                                                           \
    int has_zero = 0;                                                                              \
    for (int64_t i = 0, end = uniform & 2 ? 1 : count; i < end; i++)                               \
      has_zero |= ((const In *)in[1])[i] == 0;                                                     \
    if (has_zero) return false;                                                                    \
    bool is_small =                                                                                \
        are_small_##ID(in[0], uniform, count) && are_small_##ID(in[1], uniform >> 1, count);       \
    return (is_small ? op##_##ID##_small : op##_##ID##_large)(out, in, uniform, count);            \
  }

// Loops that only move or cut off bits are shared by the dtypes of one size.
typedef uint8_t bits8;
typedef uint16_t bits16;
typedef uint32_t __attribute__((may_alias)) bits32;
typedef uint64_t __attribute__((may_alias)) bits64;
#define BY_SIZE(type, for_1, for_2, for_4, for_8)                                                  \
  (sizeof(type) == 1   ? (for_1)                                                                   \
   : sizeof(type) == 2 ? (for_2)                                                                   \
   : sizeof(type) == 4 ? (for_4)                                                                   \
                       : (for_8))

#define WHERE_PASS(In, test, a_at, b_at)                                                           \
  for (int64_t i = 0; i < count; i++) {                                                            \
    In a = (a_at), b = (b_at);                                                                     \
    ((In *)out)[i] = (test) ? a : b;                                                               \
  }
#define WHERE_LOOP(bytes, In)                                                                      \
  SIGNATURE(where_##bytes) {                                                                       \
    const uint8_t *mask = in[0], mask0 = *mask;                                                    \
    const In *x = in[1], *y = in[2], x0 = *x, y0 = *y;                                             \
    if (!uniform) WHERE_PASS(In, mask[i], x[i], y[i])                                              \
    else if (uniform == 2) WHERE_PASS(In, mask[i], x0, y[i])                                       \
    else if (uniform == 4) WHERE_PASS(In, mask[i], x[i], y0)                                       \
    else                                                                                           \
      WHERE_PASS(In, uniform & 1 ? mask0 : mask[i], uniform & 2 ? x0 : x[i],                       \
                 uniform & 4 ? y0 : y[i])                                                          \
    return true;                                                                                   \
  }

// A cast reads an element as a number of C, and writes that as an element.
#define READ_PLAIN(_, ID, number, name, kind, type, ...)                                           \
  TY_INLINE type read_##ID(type a) { return a; }
#define READ_HALF(_, ID, number, name, kind, type, ...)                                            \
  TY_INLINE float read_##ID(type a) { return ty_##name##_to_f32(a); }
TY_EACH_WHOLE_DTYPE(READ_PLAIN, )
TY_EACH_HALF_DTYPE(READ_HALF, )
TY_EACH_FLOAT_DTYPE(READ_PLAIN, )

#define CAST_LOOP(FROM, TO, Out, value)                                                            \
  SCALAR_LOOP(cast_##FROM##_##TO, ty_element_##FROM, ty_element_##FROM, Out, 1, value)
#define CAST_TO_WHOLE(FROM, TO, Out, truncate)                                                     \
  CAST_LOOP(FROM, TO##_small, Out, (int32_t)read_##FROM(a))                                        \
  CAST_LOOP(FROM, TO##_large, Out,                                                                 \
            ty_is_float(TY_##FROM) ? (bits64)truncate((double)read_##FROM(a))                      \
                                   : (bits64)read_##FROM(a))                                       \
  SIGNATURE(cast_##FROM##_##TO) {                                                                  \
    bool is_small = ty_is_float(TY_##FROM) && are_small_##FROM(in[0], uniform, count);             \
    return (is_small ? cast_##FROM##_##TO##_small : cast_##FROM##_##TO##_large)(out, in, uniform,  \
                                                                                count);            \
  }
#define CAST_TO_WHOLES(FROM)                                                                       \
  CAST_LOOP(FROM, truth, bits8, read_##FROM(a) != 0)                                               \
  CAST_TO_WHOLE(FROM, 1, bits8, ty_truncate)                                                       \
  CAST_TO_WHOLE(FROM, 2, bits16, ty_truncate)                                                      \
  CAST_TO_WHOLE(FROM, 4, bits32, ty_truncate)                                                      \
  CAST_TO_WHOLE(FROM, 8, bits64, ty_truncate)                                                      \
  CAST_TO_WHOLE(FROM, unsigned_8, bits64, ty_truncate_unsigned)
#define CAST_TO_FLOAT(FROM, TO, ...) CAST_LOOP(FROM, TO, ty_element_##TO, read_##FROM(a))
#define CAST_TO_HALF(FROM, TO, number, name, kind, type, ...)                                      \
  CAST_LOOP(FROM, TO, type,                                                                        \
            TY_##FROM == TY_##TO ? (type)a : ty_f32_to_##name((float)read_##FROM(a)))
#define CAST_LOOPS(FROM)                                                                           \
  CAST_TO_WHOLES(FROM)                                                                             \
  TY_EACH_HALF_DTYPE(CAST_TO_HALF, FROM) TY_EACH_FLOAT_DTYPE(CAST_TO_FLOAT, FROM)

// The compiler does not find the instructions for f16 by itself.
#define VECTOR_CAST(name, from, to)                                                                \
  SIGNATURE(name) {                                                                                \
    const char *x = in[0];                                                                         \
    int64_t i = 0;                                                                                 \
    for (; !uniform && i + LANES_f32 <= count; i += LANES_f32)                                     \
      write_##to##_f32(out, i, LANES_f32, read_##from##_f32(x, i, LANES_f32));                     \
    for (; i < count; i += LANES_f32)                                                              \
      write_##to##_f32(out, i, count - i,                                                          \
                       uniform ? spread_##from##_f32(x) : read_##from##_f32(x, i, count - i));     \
    return true;                                                                                   \
  }
VECTOR_CAST(widen_f16, f16, real)
VECTOR_CAST(narrow_f16, real, f16)

// Expands MACRO(ID) for each dtype, where MACRO itself goes through the dtypes. The preprocessor
// does not expand a list inside itself, so NOTHING() puts the inner one off until RESCAN.
#define NOTHING()
#define RESCAN(...) __VA_ARGS__
#define DEFERRED(MACRO, ID, ...) MACRO NOTHING()(ID)
#define EACH_SOURCE_DTYPE(MACRO) RESCAN(TY_EACH_DTYPE(DEFERRED, MACRO))

// NOLINTBEGIN(bugprone-branch-clone,bugprone-signed-char-misuse): instances of generic code
WHERE_LOOP(1, bits8)
WHERE_LOOP(2, bits16)
WHERE_LOOP(4, bits32)
WHERE_LOOP(8, bits64)
TY_EACH_DTYPE(DEFINE_ARE_SMALL, )
EACH_SOURCE_DTYPE(CAST_LOOPS)

// X gets the arguments of a line of arithmetic.def, and then a row of the table of dtypes.
#define APPLY(X, ...) X(__VA_ARGS__)
#define EACH_WHOLE(...) TY_EACH_WHOLE_DTYPE(APPLY, __VA_ARGS__)
#define EACH_NUMBER(...) EACH_WHOLE(__VA_ARGS__) TY_EACH_FLOAT_DTYPE(APPLY, __VA_ARGS__)

#define WHOLE_LOOP(op, operands, value, ID, number, name, kind, type, block, WIDE, ...)            \
  SCALAR_LOOP(op##_##ID, type, ty_element_##WIDE, type, operands, value)
#define CHECKED_LOOP(op, value, ID, number, name, kind, type, block, WIDE, ...)                    \
  DIVISION_LOOP(op, ID, type, ty_element_##WIDE, value)
#define TEST_LOOP(op, operands, value, ID, number, name, kind, type, ...)                          \
  SCALAR_LOOP(op##_##ID, type, type, uint8_t, operands, value)
#define INLINE VECTOR_LOOP
#define INLINE_F32 INLINE
#define WHOLE(...) EACH_WHOLE(WHOLE_LOOP, __VA_ARGS__)
#define DIVISION(...) EACH_WHOLE(CHECKED_LOOP, __VA_ARGS__)
#define TEST(...) EACH_NUMBER(TEST_LOOP, __VA_ARGS__)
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
#undef INLINE
#undef WHOLE
#undef DIVISION
#undef TEST

#define ENTRY(op, can_fail, ID, ...) {TY_OP_##op, TY_##ID, TY_##ID, can_fail, op##_##ID},
#define TEST_ENTRY(op, ID, ...) {TY_OP_##op, TY_##ID, TY_BOOL, false, op##_##ID},
#define CAST_ENTRY(FROM, TO, ...)                                                                  \
  {TY_OP_cast, TY_##FROM, TY_##TO, false,                                                          \
   TY_##FROM == TY_F16 && TY_##TO == TY_F32   ? widen_f16                                          \
   : TY_##FROM == TY_F32 && TY_##TO == TY_F16 ? narrow_f16                                         \
                                              : cast_##FROM##_##TO},
#define WHOLE_CAST_ENTRY(FROM, TO, number, name, kind, type, ...)                                  \
  {TY_OP_cast, TY_##FROM, TY_##TO, false,                                                          \
   TY_##TO == TY_BOOL ? cast_##FROM##_truth                                                        \
   : TY_##TO == TY_U64 && !(TY_DTYPE_BIT(TY_##FROM) & TY_WHOLES)                                   \
       ? cast_##FROM##_unsigned_8                                                                  \
       : BY_SIZE(type, cast_##FROM##_1, cast_##FROM##_2, cast_##FROM##_4, cast_##FROM##_8)},
#define CAST_ENTRIES(FROM)                                                                         \
  TY_EACH_WHOLE_DTYPE(WHOLE_CAST_ENTRY, FROM)                                                      \
  TY_EACH_HALF_DTYPE(CAST_ENTRY, FROM) TY_EACH_FLOAT_DTYPE(CAST_ENTRY, FROM)
#define WHERE_ENTRY(_, ID, number, name, kind, type, ...)                                          \
  {TY_OP_where, TY_##ID, TY_##ID, false, BY_SIZE(type, where_1, where_2, where_4, where_8)},
#define INLINE(name, ...)                                                                          \
  {TY_OP_##name, TY_F32, TY_F32, false, name##_loop_f32},                                          \
      {TY_OP_##name, TY_F64, TY_F64, false, name##_loop_f64},
#define WHOLE(name, ...) EACH_WHOLE(ENTRY, name, false)
#define DIVISION(name, ...) EACH_WHOLE(ENTRY, name, true)
#define TEST(name, ...) EACH_NUMBER(TEST_ENTRY, name)

// Casts come first, since each eager one searches for its loop.
static const ty_loop_entry entries[] = {EACH_SOURCE_DTYPE(CAST_ENTRIES)
#include "src/runtime/arithmetic.def"
                                            TY_EACH_DTYPE(WHERE_ENTRY, )};

const ty_loop_table TY_SIMD_NAME(ty_loops) = {entries, TY_COUNT(entries)};
