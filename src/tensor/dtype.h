// Element types, and single elements of any of them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef enum __attribute__((packed)) ty_dtype {
  TY_BOOL,
  TY_I8,
  TY_U8,
  TY_I32,
  TY_I64,
  TY_F16,
  TY_BF16,
  TY_F32,
  TY_F64,
  TY_DTYPE_COUNT
} ty_dtype;

// Sets of dtypes.
#define TY_DTYPE_BIT(dtype) (1U << (dtype))
enum {
  TY_INTEGERS = 1U << TY_I8 | 1U << TY_U8 | 1U << TY_I32 | 1U << TY_I64,
  TY_HALVES = 1U << TY_F16 | 1U << TY_BF16,
  TY_FLOATS = 1U << TY_F32 | 1U << TY_F64, // those that kernels compute in
  TY_ALL_DTYPES = (1U << TY_DTYPE_COUNT) - 1
};

static inline bool ty_is_float(ty_dtype dtype) { return dtype >= TY_F16; }
static inline bool ty_is_half(ty_dtype dtype) { return TY_DTYPE_BIT(dtype) & TY_HALVES; }
static inline bool ty_is_integer(ty_dtype dtype) { return TY_DTYPE_BIT(dtype) & TY_INTEGERS; }

static inline int64_t ty_dtype_size(ty_dtype dtype) {
  static const uint8_t sizes[TY_DTYPE_COUNT] = {1, 1, 1, 4, 8, 2, 2, 4, 8};
  return sizes[dtype];
}

// The bits in the significand of a float.
static inline int ty_dtype_precision(ty_dtype dtype) {
  return dtype == TY_F64 ? 53 : dtype == TY_F32 ? 24 : dtype == TY_F16 ? 11 : 8;
}

const char *ty_dtype_name(ty_dtype dtype);
bool ty_dtype_parse(const char *name, ty_dtype *dtype);
// The dtype in which two meet. False for two different floats.
bool ty_dtype_promote(ty_dtype a, ty_dtype b, ty_dtype *result);
bool ty_dtype_holds(ty_dtype dtype, int64_t integer);

// Reading and writing one element convert as a cast does.
double ty_load_double(ty_dtype dtype, const void *element);
int64_t ty_load_integer(ty_dtype dtype, const void *element);
void ty_store_double(ty_dtype dtype, void *element, double value);
void ty_store_integer(ty_dtype dtype, void *element, int64_t value);

// Truncates, saturates at the ends of i64, and makes NaN 0: C leaves the last two undefined.
static inline int64_t ty_truncate(double x) {
  if (x >= 0x1p63) return INT64_MAX;
  if (x >= -0x1p63) return (int64_t)x;
  return x < 0 ? INT64_MIN : 0;
}

static inline uint32_t ty_float_bits(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

static inline float ty_bits_float(uint32_t bits) {
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

static inline float ty_bf16_to_f32(uint16_t half) { return ty_bits_float((uint32_t)half << 16); }

static inline uint16_t ty_f32_to_bf16(float x) {
  uint32_t bits = ty_float_bits(x);
  if (x != x) return bits >> 16 | 0x40;
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

static inline float ty_f16_to_f32(uint16_t half) {
  uint32_t sign = (uint32_t)(half & 0x8000) << 16, rest = (uint32_t)(half & 0x7FFF) << 13;
  // The product moves the exponent's bias, and normalises a subnormal.
  uint32_t finite = ty_float_bits(ty_bits_float(rest) * 0x1p112F);
  return ty_bits_float(sign | ((half & 0x7C00) == 0x7C00 ? rest | 0x7F800000 : finite));
}

static inline uint16_t ty_f32_to_f16(float x) {
  uint32_t bits = ty_float_bits(x) & 0x7FFFFFFF, sign = ty_float_bits(x) >> 16 & 0x8000;
  if (bits > 0x7F800000) return sign | 0x7E00;
  if (bits >= ty_float_bits(65520.0F)) return sign | 0x7C00;
  // Beside 0.5 an f32 has the spacing of f16's subnormals, so the sum rounds to one.
  if (bits < ty_float_bits(0x1p-14F))
    return sign | (ty_float_bits(ty_bits_float(bits) + 0.5F) - ty_float_bits(0.5F));
  return sign | (bits - (112U << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
}
