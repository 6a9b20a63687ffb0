// Between tensors and plain Lua values: nested tables, strings of bytes, and comparisons.
#include <limits.h>
#include <stdio.h>

#include "src/lua/core/binding.h"
#include "src/lua/core/parts.h"

typedef struct walker {
  lua_State *L;
  ty_type type;
  int64_t at[TY_MAX_RANK];
  char *next; // where the next element goes; NULL while the contents are only being checked
  bool has_float, has_integer, has_boolean;
  bool exact; // refuses a float that an integer dtype would change
} walker;

// "data[2][1]"
static ty_phrase show_index(const walker *w, int depth) {
  ty_phrase shown = {"data"};
  for (int i = 0; i < depth; i++) {
    size_t length = strlen(shown.text);
    snprintf(shown.text + length, sizeof shown.text - length, "[%" PRId64 "]", w->at[i]);
  }
  return shown;
}

// Of the list on top of the stack. Its name takes longer to write than most lists take to read.
static ty_status read_length(const walker *w, int depth, int64_t *length) {
  if (ty_lua_list_of(ty_lua_value_at(w->L, -1), length)) return TY_OK;
  ty_status status = ty_lua_list_length(w->L, -1, "", NULL, length);
  if (!status) return TY_OK;
  ty_error_free(status);
  return ty_lua_list_length(w->L, -1, show_index(w, depth).text, NULL, length);
}

// The shape is that of the first entries; the walk holds all others to it.
static ty_status find_shape(walker *w) {
  const void *tables[TY_MAX_RANK + 1];
  for (uint8_t *rank = &w->type.rank; lua_istable(w->L, -1); lua_rawgeti(w->L, -1, 1)) {
    tables[*rank] = lua_topointer(w->L, -1);
    for (int i = 0; i < *rank; i++)
      if (tables[i] == tables[*rank])
        return TY_INVALID("the table is cyclic: %s is %s again", show_index(w, *rank).text,
                          show_index(w, i).text);
    if (*rank == TY_MAX_RANK)
      return TY_INVALID("the tables are nested deeper than the %d axes that a tensor may have",
                        TY_MAX_RANK);
    w->at[*rank] = 1;
    TY_TRY(read_length(w, *rank, &w->type.shape[*rank]));
    ++*rank;
  }
  return TY_OK;
}

static ty_status visit_element(walker *w) {
  lua_State *L = w->L;
  int is_boolean = lua_isboolean(L, -1), is_integer = lua_isinteger(L, -1);
  if (!is_boolean && lua_type(L, -1) != LUA_TNUMBER) {
    ty_status error =
        ty_lua_mismatch(L, -1, show_index(w, w->type.rank).text, "a number or a boolean");
    if (lua_istable(L, -1))
      return ty_hint(
          error, "the table is ragged or cyclic: all entries must be nested as deep as the first");
    return ty_lua_test_tensor(L, -1) ? ty_hint(error, "join tensors with ty.stack") : error;
  }
  *(is_boolean ? &w->has_boolean : is_integer ? &w->has_integer : &w->has_float) = true;
  if (!w->next) return TY_OK;
  if (w->exact && !is_boolean && !is_integer && ty_is_integer(w->type.dtype)) {
    lua_tointegerx(L, -1, &is_integer);
    if (!is_integer)
      return ty_lua_mismatch(L, -1, show_index(w, w->type.rank).text, "a whole number");
  }
  int64_t integer = is_boolean ? lua_toboolean(L, -1) : is_integer ? lua_tointeger(L, -1) : 0;
  if (w->type.dtype != TY_BOOL && !ty_dtype_holds(w->type.dtype, integer))
    return TY_INVALID("%s is %" PRId64 ", which does not fit in %s",
                      show_index(w, w->type.rank).text, integer, ty_dtype_name(w->type.dtype));
  if (is_boolean || is_integer) ty_store_integer(w->type.dtype, w->next, integer);
  else ty_store_double(w->type.dtype, w->next, lua_tonumber(L, -1));
  w->next += ty_dtype_size(w->type.dtype);
  return TY_OK;
}

// Takes the numbers at the beginning of the innermost list on top of the stack that need no check,
// and gives their count.
static int64_t visit_plain_numbers(walker *w) {
  int64_t length, count = 0;
  const ty_lua_value *entries = ty_lua_list_of(ty_lua_value_at(w->L, -1), &length);
  if (!entries || !length || (entries->tag & TY_LUA_TYPE_BITS) != LUA_TNUMBER) return 0;
  bool is_float = entries->tag == TY_LUA_FLOAT;
  while (count < length && entries[count].tag == entries->tag) count++;
  *(is_float ? &w->has_float : &w->has_integer) = true;
  if (!w->next) return count;
  if (w->type.dtype != (is_float ? TY_F32 : TY_I64)) return 0;
  for (int64_t i = 0; i < count; i++)
    if (is_float) ((float *)w->next)[i] = (float)entries[i].number;
    else ((int64_t *)w->next)[i] = entries[i].integer;
  w->next += count * ty_dtype_size(w->type.dtype);
  return count;
}

static ty_status visit(walker *w, int depth) {
  if (depth == w->type.rank) return visit_element(w);
  int64_t length = w->type.shape[depth];
  if (!w->next) TY_TRY(read_length(w, depth, &length));
  if (length != w->type.shape[depth])
    return TY_INVALID("the table is ragged: %s has %" PRId64
                      " entries, but the first at that depth has %" PRId64,
                      show_index(w, depth).text, length, w->type.shape[depth]);
  int64_t done = depth + 1 == w->type.rank ? visit_plain_numbers(w) : 0;
  for (w->at[depth] = done + 1; w->at[depth] <= length; w->at[depth]++) {
    lua_rawgeti(w->L, -1, w->at[depth]);
    TY_TRY(visit(w, depth + 1));
    lua_pop(w->L, 1);
  }
  return TY_OK;
}

// Shared rows can make a small table stand for more than memory holds: that is found before the
// walk.
static ty_status convert(walker *w, int index, int dtype, ty_tensor *tensor) {
  ty_heap *heap = ty_lua_state_of(w->L)->context.runtime.heap;
  lua_pushvalue(w->L, index);
  TY_TRY(find_shape(w));
  tensor->type = w->type;
  if (w->type.rank > 1) TY_TRY(ty_tensor_allocate(heap, tensor));
  ty_tensor_release(tensor);
  lua_pushvalue(w->L, index);
  TY_TRY(visit(w, 0));
  if (dtype < 0 && w->has_boolean && (w->has_float || w->has_integer))
    return ty_hint(TY_INVALID("the table has both booleans and numbers"),
                   "name a dtype to convert them");
  if (dtype < 0)
    dtype = w->has_boolean ? TY_BOOL : w->has_integer && !w->has_float ? TY_I64 : TY_F32;
  tensor->type.dtype = w->type.dtype = dtype;
  TY_TRY(ty_tensor_allocate(heap, tensor));
  w->next = tensor->data;
  return visit(w, 0);
}

ty_status ty_lua_to_tensor(lua_State *L, int index, int dtype, bool exact, ty_tensor *tensor) {
  if (!lua_checkstack(L, 2 * TY_MAX_RANK + LUA_MINSTACK)) return ty_out_of_memory();
  int top = lua_gettop(L);
  *tensor = (ty_tensor){0};
  ty_status status =
      convert(&(walker){.L = L, .exact = exact}, lua_absindex(L, index), dtype, tensor);
  lua_settop(L, top);
  if (status) ty_tensor_release(tensor);
  return status;
}

static int optional_dtype(lua_State *L, int index, int fallback, const char *function) {
  ty_dtype dtype;
  if (lua_isnoneornil(L, index)) return fallback;
  ty_lua_check(L, ty_blame(ty_lua_dtype(L, index, &dtype), function));
  return dtype;
}

static int l_tensor(lua_State *L) {
  lua_settop(L, 2);
  ty_lua_context(L);
  int dtype = optional_dtype(L, 2, -1, "tensor");
  ty_lua_tensor *result = ty_lua_new_tensor(L);
  if (ty_lua_test_tensor(L, 1)) {
    ty_builder b;
    ty_lua_begin(L, &b);
    ty_value *x = ty_lua_operand(L, 1, &b, "data");
    ty_lua_finish(L, &b, dtype < 0 ? x : ty_cast(&b, x, dtype), result, "tensor");
    return 1;
  }
  ty_lua_check(L, ty_blame(ty_lua_to_tensor(L, 1, dtype, false, &result->value.tensor), "tensor"));
  uint64_t read = ty_lua_last_read(L);
  if (read && ty_lua_may_take_read(L)) result->value.from.read = read;
  ty_lua_account(L);
  return 1;
}

static ty_status read_bytes(lua_State *L, ty_tensor *tensor) {
  int64_t rank;
  if (lua_type(L, 1) != LUA_TSTRING) return ty_lua_mismatch(L, 1, "the bytes", "a string");
  TY_TRY(ty_lua_list_length(L, 2, "the shape", NULL, &rank));
  if (rank > TY_MAX_RANK) return TY_INVALID("a tensor has at most %d axes", TY_MAX_RANK);
  for (int64_t *size = tensor->type.shape; tensor->type.rank < rank; size++, lua_pop(L, 1)) {
    lua_rawgeti(L, 2, ++tensor->type.rank);
    TY_TRY(ty_lua_integer(L, -1, "each size", size));
    if (*size < 0) return ty_lua_mismatch(L, -1, "each size", "from 0 up");
  }
  TY_TRY(ty_check_extent(&tensor->type));
  int64_t bytes = ty_bytes(&tensor->type);
  if (bytes != (int64_t)lua_rawlen(L, 1))
    return TY_INVALID("%s takes %" PRId64 " bytes, but the string has %" PRId64,
                      TY_SHOW(&tensor->type), bytes, (int64_t)lua_rawlen(L, 1));
  TY_TRY(ty_tensor_allocate(ty_lua_state_of(L)->context.runtime.heap, tensor));
  unsigned char *data = memcpy(tensor->data, lua_tostring(L, 1), bytes);
  for (int64_t i = 0; i < bytes && tensor->type.dtype == TY_BOOL; i++) data[i] = data[i] != 0;
  return TY_OK;
}

static int l_frombytes(lua_State *L) {
  lua_settop(L, 3);
  ty_lua_context(L);
  ty_value *value = &ty_lua_new_tensor(L)->value;
  ty_tensor *tensor = &value->tensor;
  value->from.read = ty_lua_last_read(L);
  tensor->type.dtype = optional_dtype(L, 3, TY_F32, "frombytes");
  ty_lua_check(L, ty_blame(read_bytes(L, tensor), "frombytes"));
  ty_lua_account(L);
  return 1;
}

// Pushes a tensor that holds the data on the CPU in row-major order, whatever Lua does meanwhile.
static const ty_tensor *push_snapshot(lua_State *L, int index, const char *method) {
  const ty_runtime *runtime = &ty_lua_context(L)->runtime;
  ty_tensor *snapshot = &ty_lua_new_tensor(L)->value.tensor;
  const ty_tensor *data;
  ty_lua_check(L, ty_blame(ty_lua_readable(L, ty_lua_test_tensor(L, index), &data), method));
  ty_lua_check(L, ty_blame(ty_move(runtime, data, TY_CPU, snapshot), method));
  return snapshot;
}

static ty_status too_large_for_lua(uint64_t value) {
  return ty_hint(ty_fail(TY_OUT_OF_RANGE, "%" PRIu64 " is too large for a Lua integer", value),
                 "x:to \"f64\" gives the nearest floats, and x:to \"i64\" the same bits");
}

static void push_element(lua_State *L, ty_dtype dtype, const void *element, const char *method) {
  if (ty_is_float(dtype)) {
    lua_pushnumber(L, ty_load_double(dtype, element));
    return;
  }
  int64_t bits = ty_load_integer(dtype, element);
  if (bits < 0 && ty_is_unsigned(dtype)) ty_lua_raise(L, ty_blame(too_large_for_lua(bits), method));
  if (dtype == TY_BOOL) lua_pushboolean(L, bits != 0);
  else lua_pushinteger(L, bits);
}

static void push_item(lua_State *L, int index, const char *method, const char *hint) {
  const ty_tensor *data;
  ty_lua_check(L, ty_blame(ty_lua_readable(L, ty_lua_test_tensor(L, index), &data), method));
  if (ty_numel(&data->type) != 1)
    ty_lua_raise(L, ty_blame(ty_hint(TY_INVALID("%s does not have exactly one element",
                                                TY_SHOW(&data->type)),
                                     "%s", hint),
                             method));
  bool copies = data->type.place != TY_CPU;
  if (copies) data = push_snapshot(L, index, method);
  push_element(L, data->type.dtype, data->data, method);
  if (copies) lua_remove(L, -2);
}

static void note_read(lua_State *L) {
  if (!ty_lua_state_of(L)->recordings || ty_lua_result_is_logged(L)) return;
  ty_lua_check(L, ty_lua_note_exit(L, TY_CUT_BY_READ, lua_touserdata(L, 1), NULL, &(uint64_t){0}));
}

static int l_item(lua_State *L) {
  const ty_tensor *own = &ty_lua_check_self(L, "item")->value.tensor;
  if (own->data && !own->buffer && !own->type.rank)
    push_element(L, own->type.dtype, own->data, "item");
  else push_item(L, 1, "item", "x:totable() gives all elements");
  note_read(L);
  return 1;
}

static void push_nested(lua_State *L, const ty_type *type, int axis, const char **next) {
  if (axis == type->rank) {
    push_element(L, type->dtype, *next, "totable");
    *next += ty_dtype_size(type->dtype);
    return;
  }
  lua_createtable(L, (int)type->shape[axis], 0);
  for (int64_t i = 1; i <= type->shape[axis]; i++) {
    push_nested(L, type, axis + 1, next);
    lua_rawseti(L, -2, i);
  }
}

static int l_totable(lua_State *L) {
  const ty_type *type = ty_lua_type(ty_lua_check_self(L, "totable"));
  for (int axis = 1; axis <= type->rank; axis++)
    if (ty_size_product(type, 0, axis) > INT_MAX / 4)
      ty_lua_raise(L, ty_blame(ty_fail(TY_RESOURCE_EXHAUSTED, "%s is too large for Lua tables",
                                       TY_SHOW(type)),
                               "totable"));
  const ty_tensor *data = push_snapshot(L, 1, "totable");
  note_read(L);
  push_nested(L, &data->type, 0, &(const char *){data->data});
  return 1;
}

static int l_tobytes(lua_State *L) {
  ty_lua_check_self(L, "tobytes");
  const ty_tensor *data = push_snapshot(L, 1, "tobytes");
  note_read(L);
  lua_pushlstring(L, data->data, ty_bytes(&data->type));
  return 1;
}

// A long double holds every integer of 64 bits.
static long double exact_value(ty_dtype dtype, const void *element) {
  if (ty_is_float(dtype)) return ty_load_double(dtype, element);
  ty_whole whole = ty_load_whole(dtype, element);
  return whole.is_negative ? -(long double)whole.magnitude : (long double)whole.magnitude;
}

// By value, whatever the dtypes. Two handles on one value of a program are equal too.
static int equal(lua_State *L) {
  const ty_lua_tensor *a = ty_lua_test_tensor(L, 1), *b = ty_lua_test_tensor(L, 2);
  bool same = a && b && a->node && a->node == b->node;
  if (a && b && !same) {
    const ty_tensor *x = push_snapshot(L, 1, "=="), *y = push_snapshot(L, 2, "==");
    same = ty_same_shape(&x->type, &y->type);
    for (int64_t i = 0, count = ty_numel(&x->type); i < count && same; i++) {
      const char *p = (const char *)x->data + i * ty_dtype_size(x->type.dtype),
                 *q = (const char *)y->data + i * ty_dtype_size(y->type.dtype);
      same = exact_value(x->type.dtype, p) == exact_value(y->type.dtype, q);
    }
  }
  lua_pushboolean(L, same);
  return 1;
}

static int order(lua_State *L, int relation, const char *symbol) {
  lua_settop(L, 2);
  for (int i = 1; i <= 2; i++) {
    if (ty_lua_test_tensor(L, i)) push_item(L, i, symbol, "for a mask, use lt, le, gt or ge");
    else if (lua_type(L, i) == LUA_TNUMBER) lua_pushvalue(L, i);
    else
      ty_lua_raise(L, ty_blame(ty_lua_mismatch(L, i, "each side", "a tensor or a number"), symbol));
    if (lua_isboolean(L, -1)) {
      lua_pushinteger(L, lua_toboolean(L, -1));
      lua_remove(L, -2);
    }
  }
  lua_pushboolean(L, lua_compare(L, 3, 4, relation));
  return 1;
}

static int less(lua_State *L) { return order(L, LUA_OPLT, "<"); }
static int less_or_equal(lua_State *L) { return order(L, LUA_OPLE, "<="); }

// A limit that no Lua integer holds is the float that a cast turns into it.
static void set_range(lua_State *L, ty_dtype dtype) {
  uint64_t greatest = ty_dtype_greatest(dtype);
  ty_lua_set_integer(L, "least", ty_dtype_least(dtype));
  if (greatest > INT64_MAX) lua_pushnumber(L, (double)greatest);
  else lua_pushinteger(L, (int64_t)greatest);
  lua_setfield(L, -2, "greatest");
}

// dtypes() gives the rows of the table of dtypes, as a list.
#define LISTED(_, ID, ...) TY_##ID,
static int l_dtypes(lua_State *L) {
  static const ty_dtype listed[] = {TY_EACH_DTYPE(LISTED, )};
  static const char *const kinds[] = {"bool",  "signed",  "unsigned",
                                      "float", "complex", "quantized"};
  lua_newtable(L);
  for (size_t i = 0; i < TY_COUNT(listed); i++) {
    const ty_dtype_info *info = &ty_dtypes[listed[i]];
    lua_newtable(L);
    ty_lua_set_string(L, "name", info->name);
    ty_lua_set_string(L, "kind", kinds[info->kind]);
    ty_lua_set_integer(L, "size", info->size);
    ty_lua_set_string(L, "accumulator", ty_dtype_name(info->accumulator));
    if (info->onnx) ty_lua_set_integer(L, "onnx", info->onnx);
    if (ty_is_float(listed[i])) ty_lua_set_integer(L, "precision", info->precision);
    else set_range(L, listed[i]);
    ty_lua_append(L);
  }
  return 1;
}

void ty_lua_open_data(lua_State *L) {
  ty_lua_add_functions(
      L, (luaL_Reg[]){{"tensor", l_tensor}, {"frombytes", l_frombytes}, {"dtypes", l_dtypes}, {0}});
  ty_lua_push_slot(L, TY_LUA_METHODS);
  ty_lua_add_functions(
      L, (luaL_Reg[]){{"item", l_item}, {"totable", l_totable}, {"tobytes", l_tobytes}, {0}});
  ty_lua_push_slot(L, TY_LUA_TENSOR_META);
  ty_lua_add_functions(L,
                       (luaL_Reg[]){{"__eq", equal}, {"__lt", less}, {"__le", less_or_equal}, {0}});
  lua_pop(L, 2);
}
