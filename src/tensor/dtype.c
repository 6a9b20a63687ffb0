#include "src/tensor/dtype.h"

#include <assert.h>

#define ROW(_, ID, number, name, kind, type, block, accumulator, ...)                              \
  [TY_##ID] = {#name, TY_##kind##_KIND, sizeof(type), block, TY_##accumulator, __VA_ARGS__},
const ty_dtype_info ty_dtypes[TY_DTYPE_COUNT] = {TY_EACH_DTYPE(ROW, )};

#define NAME(_, ID, number, name, ...) " " #name
const char ty_dtype_names[] = TY_EACH_DTYPE(NAME, );

bool ty_dtype_find(ty_naming naming, const char *code, ty_dtype *dtype) {
  for (int i = 0; i < TY_DTYPE_COUNT; i++) {
    const char *names[] = {[TY_OWN_NAMES] = ty_dtypes[i].name,
                           [TY_NUMPY_NAMES] = ty_dtypes[i].numpy,
                           [TY_SAFETENSORS_NAMES] = ty_dtypes[i].safetensors};
    const char *own = names[naming];
    if (!own || strcmp(own, code) != 0) continue;
    *dtype = i;
    return true;
  }
  return false;
}

bool ty_dtype_parse(const char *name, ty_dtype *dtype) {
  return ty_dtype_find(TY_OWN_NAMES, name, dtype);
}

uint64_t ty_dtype_greatest(ty_dtype dtype) {
  assert(!ty_is_float(dtype));
  if (dtype == TY_BOOL) return 1;
  return UINT64_MAX >> (64 - 8 * ty_dtype_size(dtype) + !ty_is_unsigned(dtype));
}

int64_t ty_dtype_least(ty_dtype dtype) {
  return ty_is_unsigned(dtype) ? 0 : -(int64_t)ty_dtype_greatest(dtype) - 1;
}

bool ty_dtype_holds(ty_dtype dtype, int64_t integer) {
  if (ty_is_float(dtype)) return true;
  return integer < 0 ? integer >= ty_dtype_least(dtype)
                     : (uint64_t)integer <= ty_dtype_greatest(dtype);
}

ty_dtype ty_wider_dtype(ty_dtype a, ty_dtype b) {
  if (ty_is_float(a) != ty_is_float(b)) return ty_is_float(a) ? a : b;
  return a == TY_BOOL || ty_dtype_size(b) > ty_dtype_size(a) ? b : a;
}

static bool covers(ty_dtype wide, ty_dtype narrow) {
  return ty_dtype_least(wide) <= ty_dtype_least(narrow) &&
         ty_dtype_greatest(wide) >= ty_dtype_greatest(narrow);
}

bool ty_dtype_promote(ty_dtype a, ty_dtype b, ty_dtype *result) {
  *result = ty_wider_dtype(a, b);
  if (a == b) return true;
  if (ty_is_float(*result)) return ty_is_float(a) != ty_is_float(b);
  // If neither holds the other's values, they meet in i32 or i64. So do i8 and u8, as documented.
  const ty_dtype candidates[] = {*result, TY_I32, TY_I64};
  for (size_t i = 0; i < sizeof candidates / sizeof *candidates; i++) {
    if (!covers(candidates[i], a) || !covers(candidates[i], b)) continue;
    *result = candidates[i];
    return true;
  }
  return false;
}

// Through memcpy, since callers pass storage of any type.
#define LOAD(type) (*(type *)memcpy(&(type){0}, element, sizeof(type)))
#define STORE(type, value) memcpy(element, &(type){(type)(value)}, sizeof(type))

// Cases of a switch on the dtype.
#define LOAD_CASE(Result, ID, number, name, kind, type, ...)                                       \
  case TY_##ID:                                                                                    \
    return (Result)LOAD(type);
#define LOAD_HALF_CASE(_, ID, number, name, kind, type, ...)                                       \
  case TY_##ID:                                                                                    \
    return ty_##name##_to_f32(LOAD(type));
#define STORE_CASE(value, ID, number, name, kind, type, ...)                                       \
  case TY_##ID:                                                                                    \
    STORE(type, value);                                                                            \
    break;
#define STORE_HALF_CASE(value, ID, number, name, kind, type, ...)                                  \
  case TY_##ID: STORE(type, ty_f32_to_##name((float)(value))); break;

// NOLINTBEGIN(bugprone-branch-clone): instances of generic code
double ty_load_double(ty_dtype dtype, const void *element) {
  switch (dtype) {
    TY_EACH_WHOLE_DTYPE(LOAD_CASE, double)
    TY_EACH_HALF_DTYPE(LOAD_HALF_CASE, )
    TY_EACH_FLOAT_DTYPE(LOAD_CASE, double)
  }
  return 0;
}

int64_t ty_load_integer(ty_dtype dtype, const void *element) {
  switch (dtype) {
    TY_EACH_WHOLE_DTYPE(LOAD_CASE, int64_t)
  default: return ty_truncate(ty_load_double(dtype, element));
  }
}

void ty_store_integer(ty_dtype dtype, void *element, int64_t value) {
  if (dtype == TY_BOOL) value = value != 0;
  switch (dtype) {
    TY_EACH_WHOLE_DTYPE(STORE_CASE, value)
    TY_EACH_HALF_DTYPE(STORE_HALF_CASE, value)
    TY_EACH_FLOAT_DTYPE(STORE_CASE, value)
  }
}

void ty_store_double(ty_dtype dtype, void *element, double value) {
  switch (dtype) {
    TY_EACH_HALF_DTYPE(STORE_HALF_CASE, value)
    TY_EACH_FLOAT_DTYPE(STORE_CASE, value)
  case TY_BOOL: STORE(uint8_t, value != 0); break;
  case TY_U64: STORE(uint64_t, ty_truncate_unsigned(value)); break;
  default: ty_store_integer(dtype, element, ty_truncate(value));
  }
}
// NOLINTEND(bugprone-branch-clone)

ty_whole ty_load_whole(ty_dtype dtype, const void *element) {
  int64_t bits = ty_load_integer(dtype, element);
  bool is_negative = bits < 0 && !ty_is_unsigned(dtype);
  return (ty_whole){is_negative ? 0 - (uint64_t)bits : (uint64_t)bits, is_negative};
}

bool ty_store_whole(ty_dtype dtype, void *element, ty_whole value) {
  uint64_t most =
      value.is_negative ? 0 - (uint64_t)ty_dtype_least(dtype) : ty_dtype_greatest(dtype);
  if (value.magnitude > most) return false;
  ty_store_integer(dtype, element,
                   (int64_t)(value.is_negative ? 0 - value.magnitude : value.magnitude));
  return true;
}
