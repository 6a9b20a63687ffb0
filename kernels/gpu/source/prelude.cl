// What every kernel may use. It is written in the part of C that OpenCL and CUDA share, and in
// these words, which the dialect of a driver defines:
//
//   i64, u64                    integers of 64 bits
//   HAS_F64                     defined if there is `double`
//   KERNEL(name)                begins a function that GROUP threads at a time run
//   FUNCTION                    begins one that kernels call
//   GLOBAL, SHARED              the memory of the device, and that of one group
//   ARRAY(x), AT(T, x)          declares a parameter that is an address; gives it as a GLOBAL T *
//   MEMBER, GROUP_NUMBER        the thread's number in its group, and the group's
//   BARRIER                     waits for the whole group
//   ATOMIC_MIN(address, value)  on a GLOBAL int
//   F32_OF(u32), BITS_OF_F32(f32), F64_OF(u64), BITS_OF_F64(f64)    the same bits in another type
//   HIGH_PRODUCT(a, b)          the upper half of the product of two u64
//
// Multiplications and additions are not contracted. T is the type that a kernel computes in.

#define GROUP 128
#define THREAD ((i64)GROUP_NUMBER * GROUP + MEMBER)

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;

#define MOST_I64 ((i64)(~(u64)0 >> 1))
#define LEAST_I64 (-MOST_I64 - 1)

// The words of arithmetic.def and formulas.h, on single numbers.
#define TY_INLINE FUNCTION
#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define F(name) JOIN(name##_, T)
#define K(number) ((T)(number))
#define M int
#define WRAP(a, op, b) ((i64)((u64)(a)op(u64)(b)))

#define BUILT_IN(T, name) FUNCTION T name##_##T(T a) { return name(a); }
#define DEFINE_REAL(T, type)                                                                       \
  typedef type T;                                                                                  \
  typedef type v##T;                                                                               \
  typedef int m##T;                                                                                \
  FUNCTION T splat_##T(T a) { return a; }                                                          \
  FUNCTION T select_##T(int test, T a, T b) { return test ? a : b; }                               \
  FUNCTION T larger_##T(T a, T b) { return a > b ? a : b; }                                        \
  FUNCTION T smaller_##T(T a, T b) { return a < b ? a : b; }                                       \
  FUNCTION T fma_##T(T a, T b, T c) { return fma(a, b, c); }                                       \
  FUNCTION T abs_##T(T a) { return fabs(a); }                                                      \
  FUNCTION T round_##T(T a) { return rint(a); }                                                    \
  FUNCTION T pow_##T(T a, T b) { return pow(a, b); }                                               \
  FUNCTION T atan2_##T(T a, T b) { return atan2(a, b); }                                           \
  BUILT_IN(T, floor) BUILT_IN(T, sqrt) BUILT_IN(T, exp) BUILT_IN(T, expm1) BUILT_IN(T, log)        \
  BUILT_IN(T, log1p) BUILT_IN(T, sin) BUILT_IN(T, cos) BUILT_IN(T, tan) BUILT_IN(T, asin)          \
  BUILT_IN(T, acos) BUILT_IN(T, atan) BUILT_IN(T, sinh) BUILT_IN(T, cosh) BUILT_IN(T, erf)         \
  FUNCTION T tanh_##T(T a) { return a > 20 ? 1 : a < -20 ? -1 : tanh(a); } /* PoCL stops short */   \
  FUNCTION T mod_##T(T a, T b) {                                                                   \
    T rest = fmod(a, b);                                                                           \
    return (rest > 0 && b < 0) || (rest < 0 && b > 0) ? rest + b : rest;                           \
  }                                                                                                \
  FUNCTION i64 truncate_##T(T a) {                                                                 \
    T edge = (T)9223372036854775808.0F;                                                            \
    return a >= edge ? MOST_I64 : a >= -edge ? (i64)a : a < 0 ? LEAST_I64 : 0;                     \
  }                                                                                                \
  FUNCTION u64 truncate_unsigned_##T(T a) {                                                        \
    T edge = (T)9223372036854775808.0F;                                                            \
    return a >= 2 * edge ? ~(u64)0 : a >= edge ? (u64)a : (u64)truncate_##T(a);                    \
  }                                                                                                \
  FUNCTION T sum_##T(T a, T b) { return a + b; }                                                   \
  FUNCTION T product_##T(T a, T b) { return a * b; }                                               \
  DEFINE_EXTREMES(T) DEFINE_GELU(T)

DEFINE_REAL(f32, float)
FUNCTION f32 of_bits_f32(i64 bits) { return F32_OF((u32)bits); }
#ifdef HAS_F64
DEFINE_REAL(f64, double)
FUNCTION f64 of_bits_f64(i64 bits) { return F64_OF((u64)bits); }
#endif

// The folds of every integer type.
#define sum_whole(a, b) WRAP(a, +, b)
#define product_whole(a, b) WRAP(a, *, b)
#define maximum_whole(a, b) ((a) > (b) ? (a) : (b))
#define minimum_whole(a, b) ((a) < (b) ? (a) : (b))

FUNCTION i64 maximum_i64(i64 a, i64 b) { return a > b ? a : b; }
FUNCTION i64 minimum_i64(i64 a, i64 b) { return a < b ? a : b; }

// The conversions of src/tensor/dtype.h, but with no arithmetic on subnormal numbers.
FUNCTION f32 widen_bf16(u16 x) { return F32_OF((u32)x << 16); }

FUNCTION u16 narrow_bf16(f32 x) {
  u32 bits = BITS_OF_F32(x);
  return (u16)(x != x ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

FUNCTION f32 widen_f16(u16 x) {
  u32 rest = x & 0x7FFF, exponent = rest >> 10;
  u32 bits = exponent == 0    ? BITS_OF_F32((f32)rest / 16777216.0F)
             : exponent == 31 ? rest << 13 | 0x7F800000
                              : (rest << 13) + (112U << 23);
  return F32_OF((u32)(x & 0x8000) << 16 | bits);
}

FUNCTION u16 narrow_f16(f32 x) {
  u32 bits = BITS_OF_F32(x) & 0x7FFFFFFF;
  u32 rest = bits > 0x7F800000    ? 0x7E00
             : bits >= 0x477FF000 ? 0x7C00
             : bits < 0x38800000  ? BITS_OF_F32(F32_OF(bits) + 0.5F) - 0x3F000000
                                  : (bits - (112U << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
  return (u16)((BITS_OF_F32(x) >> 16 & 0x8000) | rest);
}

// Kahan's summation, as in kernels/cpu/compensated.h. `excess` starts at 0.
#define IS_FINITE(x) ((x) - (x) == 0)
#define ADD_COMPENSATED(sum, excess, term)                                                         \
  {                                                                                                \
    T corrected = (term) - (excess), next = (sum) + corrected, over = next - (sum) - corrected;    \
    (excess) = IS_FINITE(over) ? over : K(0);                                                      \
    (sum) = next;                                                                                  \
  }

// Attention gives a pair of a query and a key that is hidden from it the weight -0.
#define HIDDEN K(-0.0F)
#define IS_HIDDEN(weight) ((weight) == 0 && K(1) / (weight) < 0)

// The arguments of ty_gpu_add_walk, and the offset of an element from its number.
#define AXIS(w, k) i64 w##_size##k, i64 w##_step##k
#define WALK(w)                                                                                    \
  i64 w##_rank, AXIS(w, 0), AXIS(w, 1), AXIS(w, 2), AXIS(w, 3), AXIS(w, 4), AXIS(w, 5),            \
      AXIS(w, 6), AXIS(w, 7)
#define UNWIND(w, k, offset) offset += rest % w##_size##k * w##_step##k, rest /= w##_size##k
#define DESCEND(w, k, offset) if (w##_rank > k) UNWIND(w, k, offset);
#define FIND(offset, w, number)                                                                    \
  i64 offset = 0;                                                                                  \
  {                                                                                                \
    i64 rest = number;                                                                             \
    DESCEND(w, 7, offset) DESCEND(w, 6, offset) DESCEND(w, 5, offset) DESCEND(w, 4, offset)        \
    DESCEND(w, 3, offset) DESCEND(w, 2, offset) DESCEND(w, 1, offset)                              \
    offset += rest * w##_step0;                                                                    \
  }

// The arguments of ty_gpu_add_lines. Each of `lines` has `length` elements, and is cut in `parts`,
// each of which `lanes` threads of one group share. Neighbouring threads read neighbouring memory.
// A thread that has no work repeats the last, since all must reach each barrier, and writes nothing.
#define LINES i64 lines, i64 length, i64 lanes, i64 parts
#define SHARE_LINES(are_columns)                                                                   \
  i64 spacing = (are_columns) ? GROUP / lanes : 1;                                                 \
  i64 lane = (are_columns) ? MEMBER / spacing : MEMBER % lanes;                                    \
  i64 number = (are_columns) ? (i64)GROUP_NUMBER * spacing + MEMBER % spacing : THREAD / lanes;    \
  bool is_live = number < lines * parts;                                                           \
  i64 slot = is_live ? number : lines * parts - 1, line = slot % lines, part = slot / lines;       \
  i64 share = (length + parts - 1) / parts, begin = part * share + lane;                           \
  i64 end = minimum_i64((part + 1) * share, length);
#define ALONG_ROWS SHARE_LINES(0) i64 first = line * length, pitch = 1;
#define DOWN_COLUMNS SHARE_LINES(1) i64 first = line, pitch = lines;
// `k` is the position in the line, and `e` the number of the element.
#define EACH for (i64 k = begin, e = first + k * pitch; k < end; k += lanes, e += lanes * pitch)

// Gives all lanes of a line the fold of their values of `x`. `pool` is a SHARED array of GROUP.
#define FOLD_LANES(pool, x, fold)                                                                  \
  pool[MEMBER] = x;                                                                                \
  BARRIER;                                                                                         \
  if (lane == 0) {                                                                                 \
    for (i64 other = 1; other < lanes; other++) x = fold(x, pool[MEMBER + other * spacing]);       \
    pool[MEMBER] = x;                                                                              \
  }                                                                                                \
  BARRIER;                                                                                         \
  x = pool[MEMBER - lane * spacing];                                                               \
  BARRIER;

// The record of kernels/gpu/faults.c. The least key is that of the first fault.
#define FAULTS ARRAY(faults), i64 key
#define NOTE_FAULT(step) ATOMIC_MIN(AT(int, faults), (int)key + (step))
