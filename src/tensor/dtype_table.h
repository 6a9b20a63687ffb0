// The table of dtypes: one row says everything about each. Code reads it as `ty_dtypes`, or expands
// one of these lists to get a function for each dtype. X gets the list's other arguments first.
//
//   ID, number    the constant TY_ID and its value, which tycho.h publishes and which never changes
//   name          in Lua, in messages and in saved programs
//   kind          see ty_dtype_kind
//   type, block   the C type in which `block` elements are stored together
//   accumulator   the dtype in which it is summed
//   precision     the bits in the significand of a float
//   device        the type that stores it in kernels/gpu/source
//   the rest      its codes in NumPy (NULL for none), safetensors, ONNX (0 for none) and DLPack
#pragma once

// clang-format off
#define TY_EACH_WHOLE_DTYPE(X, ...) \
  X(__VA_ARGS__, BOOL,  0, bool, BOOLEAN,  uint8_t,  1, I64,  0, "u8",  "b1", "BOOL",  9, 6) \
  X(__VA_ARGS__, I8,    1, i8,   SIGNED,   int8_t,   1, I64,  0, "i8",  "i1", "I8",    3, 0) \
  X(__VA_ARGS__, U8,    2, u8,   UNSIGNED, uint8_t,  1, I64,  0, "u8",  "u1", "U8",    2, 1) \
  X(__VA_ARGS__, I16,   9, i16,  SIGNED,   int16_t,  1, I64,  0, "i16", "i2", "I16",   5, 0) \
  X(__VA_ARGS__, U16,  10, u16,  UNSIGNED, uint16_t, 1, I64,  0, "u16", "u2", "U16",   4, 1) \
  X(__VA_ARGS__, I32,   3, i32,  SIGNED,   int32_t,  1, I64,  0, "i32", "i4", "I32",   6, 0) \
  X(__VA_ARGS__, U32,  11, u32,  UNSIGNED, uint32_t, 1, I64,  0, "u32", "u4", "U32",  12, 1) \
  X(__VA_ARGS__, I64,   4, i64,  SIGNED,   int64_t,  1, I64,  0, "i64", "i8", "I64",   7, 0) \
  X(__VA_ARGS__, U64,  12, u64,  UNSIGNED, uint64_t, 1, U64,  0, "u64", "u8", "U64",  13, 1)

// Floats that are stored as bits and computed in f32. Each has ty_NAME_to_f32 and ty_f32_to_NAME in
// dtype.h, and widen_NAME and narrow_NAME in kernels/gpu/source/prelude.cl.
#define TY_EACH_HALF_DTYPE(X, ...) \
  X(__VA_ARGS__, F16,   5, f16,  FLOAT,    uint16_t, 1, F32, 11, "u16", "f2", "F16",  10, 2) \
  X(__VA_ARGS__, BF16,  6, bf16, FLOAT,    uint16_t, 1, F32,  8, "u16", NULL, "BF16", 16, 4)

// Floats that kernels compute in.
#define TY_EACH_FLOAT_DTYPE(X, ...) \
  X(__VA_ARGS__, F32,   7, f32,  FLOAT,    float,    1, F32, 24, "f32", "f4", "F32",   1, 2) \
  X(__VA_ARGS__, F64,   8, f64,  FLOAT,    double,   1, F64, 53, "f64", "f8", "F64",  11, 2)

#define TY_EACH_DTYPE(X, ...) \
  TY_EACH_WHOLE_DTYPE(X, __VA_ARGS__) \
  TY_EACH_HALF_DTYPE(X, __VA_ARGS__) \
  TY_EACH_FLOAT_DTYPE(X, __VA_ARGS__)
// clang-format on
