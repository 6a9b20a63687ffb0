// Element types, and single elements of any of them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "src/tensor/dtype_table.h"

// Their order means nothing.
#define TY_DTYPE_CONSTANT(_, ID, number, ...) TY_##ID = (number),
typedef enum __attribute__((packed)) ty_dtype { TY_EACH_DTYPE(TY_DTYPE_CONSTANT, ) } ty_dtype;

#define TY_DTYPE_POSITION(_, ID, ...) TY_DTYPE_POSITION_##ID,
enum { TY_EACH_DTYPE(TY_DTYPE_POSITION, ) TY_DTYPE_COUNT };

// The C type of each, as in ty_element_I8.
#define TY_DTYPE_TYPEDEF(_, ID, number, name, kind, type, ...) typedef type ty_element_##ID;
TY_EACH_DTYPE(TY_DTYPE_TYPEDEF, )

typedef enum ty_dtype_kind {
  TY_BOOLEAN_KIND,
  TY_SIGNED_KIND,
  TY_UNSIGNED_KIND,
  TY_FLOAT_KIND,
  TY_COMPLEX_KIND,  // no dtype is of this kind yet
  TY_QUANTIZED_KIND // nor of this, in which a block of elements shares a scale
} ty_dtype_kind;

// A row of dtype_table.h, which describes the fields.
typedef struct ty_dtype_info {
  const char *name;
  ty_dtype_kind kind;
  int size, block; // the bytes and the elements of a block
  ty_dtype accumulator;
  int precision;
  const char *device, *numpy, *safetensors;
  int onnx, dlpack;
} ty_dtype_info;

extern const ty_dtype_info ty_dtypes[TY_DTYPE_COUNT];
// For messages: every name, each after a space.
extern const char ty_dtype_names[];

// Sets of dtypes.
#define TY_DTYPE_BIT(dtype) (1U << (dtype))
#define TY_OR_DTYPE_BIT(_, ID, ...) | TY_DTYPE_BIT(TY_##ID)
enum {
  TY_WHOLES = 0 TY_EACH_WHOLE_DTYPE(TY_OR_DTYPE_BIT, ), // the integers and bool
  TY_INTEGERS = TY_WHOLES & ~TY_DTYPE_BIT(TY_BOOL),
  TY_HALVES = 0 TY_EACH_HALF_DTYPE(TY_OR_DTYPE_BIT, ),
  TY_FLOATS = 0 TY_EACH_FLOAT_DTYPE(TY_OR_DTYPE_BIT, ), // those that kernels compute in
  TY_ALL_DTYPES = 0 TY_EACH_DTYPE(TY_OR_DTYPE_BIT, )
};
_Static_assert(TY_DTYPE_COUNT < 31 && TY_ALL_DTYPES == (1U << TY_DTYPE_COUNT) - 1,
               "the numbers of the dtypes have no gap, and a set of them fits in an int");

static inline bool ty_is_float(ty_dtype dtype) {
  return TY_DTYPE_BIT(dtype) & (TY_HALVES | TY_FLOATS);
}
static inline bool ty_is_half(ty_dtype dtype) { return TY_DTYPE_BIT(dtype) & TY_HALVES; }
static inline bool ty_is_integer(ty_dtype dtype) { return TY_DTYPE_BIT(dtype) & TY_INTEGERS; }

// True of bool too.
static inline bool ty_is_unsigned(ty_dtype dtype) {
  return dtype == TY_BOOL || ty_dtypes[dtype].kind == TY_UNSIGNED_KIND;
}

static inline const char *ty_dtype_name(ty_dtype dtype) { return ty_dtypes[dtype].name; }
static inline int64_t ty_dtype_size(ty_dtype dtype) { return ty_dtypes[dtype].size; }
static inline int ty_dtype_precision(ty_dtype dtype) { return ty_dtypes[dtype].precision; }
static inline ty_dtype ty_accumulator(ty_dtype dtype) { return ty_dtypes[dtype].accumulator; }

// The dtype of the result of a sum or a product. Floats keep theirs.
static inline ty_dtype ty_total_dtype(ty_dtype dtype) {
  return ty_is_float(dtype) ? dtype : ty_accumulator(dtype);
}

// The bytes that `count` elements take, in whole blocks.
static inline int64_t ty_dtype_bytes(ty_dtype dtype, int64_t count) {
  const ty_dtype_info *info = &ty_dtypes[dtype];
  return (info->block == 1 ? count : (count + info->block - 1) / info->block) * info->size;
}

// The range of an integer dtype, or of bool.
int64_t ty_dtype_least(ty_dtype dtype);
uint64_t ty_dtype_greatest(ty_dtype dtype);
bool ty_dtype_holds(ty_dtype dtype, int64_t integer);

bool ty_dtype_parse(const char *name, ty_dtype *dtype);

typedef enum ty_naming { TY_OWN_NAMES, TY_NUMPY_NAMES, TY_SAFETENSORS_NAMES } ty_naming;
bool ty_dtype_find(ty_naming naming, const char *code, ty_dtype *dtype);

// A float if only one is, and otherwise the larger, or `a` if they have one size.
ty_dtype ty_wider_dtype(ty_dtype a, ty_dtype b);
// Type promotion. False for two different floats, and if no integer dtype holds both.
bool ty_dtype_promote(ty_dtype a, ty_dtype b, ty_dtype *result);

// Reading and writing one element convert as a cast does.
double ty_load_double(ty_dtype dtype, const void *element);
int64_t ty_load_integer(ty_dtype dtype, const void *element);
void ty_store_double(ty_dtype dtype, void *element, double value);
void ty_store_integer(ty_dtype dtype, void *element, int64_t value);

// The magnitude of an integer of any dtype, with its sign apart, since no C type holds them all.
typedef struct ty_whole {
  uint64_t magnitude;
  bool is_negative;
} ty_whole;

ty_whole ty_load_whole(ty_dtype dtype, const void *element);
// False, and stores nothing, if the dtype does not hold it.
bool ty_store_whole(ty_dtype dtype, void *element, ty_whole value);

// Truncates, saturates at the ends of i64, and makes NaN 0: C leaves the last two undefined.
static inline int64_t ty_truncate(double x) {
  if (x >= 0x1p63) return INT64_MAX;
  if (x >= -0x1p63) return (int64_t)x;
  return x < 0 ? INT64_MIN : 0;
}

// The same for u64, whose end is the upper limit. A negative number wraps round.
static inline uint64_t ty_truncate_unsigned(double x) {
  if (x >= 0x1p64) return UINT64_MAX;
  return x >= 0x1p63 ? (uint64_t)x : (uint64_t)ty_truncate(x);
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
