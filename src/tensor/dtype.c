#include "src/tensor/dtype.h"

static const char *const names[TY_DTYPE_COUNT] = {"bool", "i8",   "u8",  "i32", "i64",
                                                  "f16",  "bf16", "f32", "f64"};

const char *ty_dtype_name(ty_dtype dtype) { return names[dtype]; }

bool ty_dtype_parse(const char *name, ty_dtype *dtype) {
  for (*dtype = 0; *dtype < TY_DTYPE_COUNT; ++*dtype)
    if (strcmp(name, names[*dtype]) == 0) return true;
  return false;
}

bool ty_dtype_promote(ty_dtype a, ty_dtype b, ty_dtype *result) {
  *result = a > b ? a : b;
  if (a != b && (a == TY_I8 || b == TY_I8) && *result == TY_U8) *result = TY_I32;
  return a == b || !ty_is_float(a) || !ty_is_float(b);
}

bool ty_dtype_holds(ty_dtype dtype, int64_t integer) {
  int64_t element;
  if (ty_is_float(dtype)) return true;
  ty_store_integer(dtype, &element, integer);
  return ty_load_integer(dtype, &element) == integer;
}

// Through memcpy, since callers pass storage of any type.
#define LOAD(type) (*(type *)memcpy(&(type){0}, element, sizeof(type)))
#define STORE(type, value) memcpy(element, &(type){(type)(value)}, sizeof(type))

static int64_t load_whole(ty_dtype dtype, const void *element) {
  switch (dtype) {
  case TY_I8: return LOAD(int8_t);
  case TY_I32: return LOAD(int32_t);
  case TY_I64: return LOAD(int64_t);
  default: return LOAD(uint8_t);
  }
}

double ty_load_double(ty_dtype dtype, const void *element) {
  switch (dtype) {
  case TY_F16: return ty_f16_to_f32(LOAD(uint16_t));
  case TY_BF16: return ty_bf16_to_f32(LOAD(uint16_t));
  case TY_F32: return LOAD(float);
  case TY_F64: return LOAD(double);
  default: return (double)load_whole(dtype, element);
  }
}

int64_t ty_load_integer(ty_dtype dtype, const void *element) {
  return ty_is_float(dtype) ? ty_truncate(ty_load_double(dtype, element))
                            : load_whole(dtype, element);
}

void ty_store_integer(ty_dtype dtype, void *element, int64_t value) {
  switch (dtype) {
  case TY_BOOL: STORE(uint8_t, value != 0); break;
  case TY_I8:
  case TY_U8: STORE(uint8_t, value); break;
  case TY_I32: STORE(int32_t, value); break;
  case TY_I64: STORE(int64_t, value); break;
  case TY_F16: STORE(uint16_t, ty_f32_to_f16((float)value)); break;
  case TY_BF16: STORE(uint16_t, ty_f32_to_bf16((float)value)); break;
  case TY_F32: STORE(float, value); break;
  default: STORE(double, value);
  }
}

void ty_store_double(ty_dtype dtype, void *element, double value) {
  switch (dtype) {
  case TY_BOOL: STORE(uint8_t, value != 0); break;
  case TY_F16: STORE(uint16_t, ty_f32_to_f16((float)value)); break;
  case TY_BF16: STORE(uint16_t, ty_f32_to_bf16((float)value)); break;
  case TY_F32: STORE(float, value); break;
  case TY_F64: STORE(double, value); break;
  default: ty_store_integer(dtype, element, ty_truncate(value));
  }
}
