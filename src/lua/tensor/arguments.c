// Reading Lua arguments by the parameters in the op table. Nothing here raises or allocates in Lua.
#include "src/lua/jit/jit.h"
#include "src/ops/containers.h"
#include "src/ops/table.h"

enum { MOST_OPERANDS = 1 << 24 };

// The line is found first, since that may run finalizers, which may change the variable.
static ty_value *read_variable(lua_State *L, ty_builder *b, const ty_lua_tensor *x) {
  if (b->tracer || b->recording) return ty_read_variable(b, x->variable);
  ty_provenance from;
  ty_builder_fail(b, ty_lua_provenance(L, x, &from));
  ty_value *value = ty_read_variable(b, x->variable);
  if (value) ty_lineage_set(&value->from.lineage, from.lineage);
  return value;
}

// The builder holds a firm reference, so that reading a later operand cannot change this one.
static ty_value *read_held(lua_State *L, ty_builder *b, ty_lua_tensor *x) {
  ty_tensor *data = &x->value.tensor;
  if (data->buffer->capacity < TY_LEAST_OVERWRITTEN) return &x->value;
  ty_status status = ty_lua_write_pending(L, x);
  if (!status) status = ty_lua_make_current(L, x);
  if (status) return ty_builder_fail(b, status);
  return ty_adopt(b, ty_tensor_share(data)) ? &x->value : NULL;
}

// To give an object a finalizer, Lua searches all younger ones for it. So an eager call copies a
// small tensor, unless that is used often.
static ty_value *read_small(lua_State *L, int index, ty_builder *b, ty_lua_tensor *x) {
  enum { MOST_COPIES = 8 };
  ty_tensor copy;
  bool copies =
      !b->recording && !b->tracer && !x->value.from.lineage && x->n_copies++ < MOST_COPIES;
  ty_status status = copies ? ty_make_contiguous(&b->context->runtime, &x->value.tensor, &copy)
                            : ty_lua_give_buffer(L, index, x);
  return status ? ty_builder_fail(b, status) : copies ? ty_adopt(b, copy) : &x->value;
}

ty_value *ty_lua_operand(lua_State *L, int index, ty_builder *b, const char *what) {
  ty_lua_tensor *x = ty_lua_tensor_at(L, (const ty_lua_state *)b->context, index);
  b->has_idle_operand |= x && x->is_idle;
  if (x && x->value.tensor.data)
    return x->value.tensor.buffer ? read_held(L, b, x) : read_small(L, index, b, x);
  if (x && x->call) return ty_lua_traced_operand(L, b, x);
  if (x && x->variable) return read_variable(L, b, x);
  if (x && x->node && b->tracer)
    return ty_builder_fail(b, ty_lua_readable(L, x, &(const ty_tensor *){0}));
  if (x) return x->node ? ty_lift(b, x->node) : ty_builder_fail(b, ty_lua_finalized("tensor"));
  if (lua_isinteger(L, index)) return INT(lua_tointeger(L, index));
  if (lua_type(L, index) == LUA_TNUMBER) return NUM(lua_tonumber(L, index));
  if (lua_isboolean(L, index) && strcmp(what, "value") == 0)
    return ty_cast(b, INT(lua_toboolean(L, index)), TY_BOOL);
  ty_status error = ty_lua_mismatch(L, index, what, "a tensor");
  if (lua_isboolean(L, index))
    ty_hint(error, "Lua's ==, < and <= give one boolean; for a mask, use eq, lt or le");
  else if (lua_istable(L, index)) ty_hint(error, "make a tensor of it with ty.tensor");
  return ty_builder_fail(b, error);
}

ty_value **ty_lua_operands(lua_State *L, int index, ty_builder *b) {
  int count = (int)lua_rawlen(L, index);
  ty_value **values = ty_builder_alloc(b, count * sizeof(ty_value *));
  for (int i = 0; i < count && values; i++) {
    lua_rawgeti(L, index, i + 1);
    values[i] = ty_lua_operand(L, -1, b, "each value");
    lua_pop(L, 1);
  }
  return b->status ? NULL : values;
}

ty_status ty_lua_integer(lua_State *L, int index, const char *what, int64_t *value) {
  int is_whole = 0;
  *value = lua_type(L, index) == LUA_TNUMBER ? lua_tointegerx(L, index, &is_whole) : 0;
  return is_whole ? TY_OK : ty_lua_mismatch(L, index, what, "a whole number");
}

ty_status ty_lua_dtype(lua_State *L, int index, ty_dtype *dtype) {
  if (lua_type(L, index) == LUA_TSTRING && ty_dtype_parse(lua_tostring(L, index), dtype))
    return TY_OK;
  ty_phrase wanted;
  snprintf(wanted.text, sizeof wanted.text, "one of%s", ty_dtype_names);
  return ty_lua_mismatch(L, index, "the dtype", wanted.text);
}

ty_status ty_lua_list_length(lua_State *L, int index, const char *what, const char *spare,
                             int64_t *length) {
  if (ty_lua_list_of(ty_lua_value_at(L, index), length)) return TY_OK;
  if (!lua_istable(L, index)) return ty_lua_mismatch(L, index, what, "a table");
  int64_t last = 0;
  index = lua_absindex(L, index);
  *length = 0;
  for (lua_pushnil(L); lua_next(L, index);) {
    lua_pop(L, 1);
    if (lua_isinteger(L, -1) && lua_tointeger(L, -1) > 0) {
      last = TY_MAX(last, lua_tointeger(L, -1));
      ++*length;
    } else if (!spare || lua_type(L, -1) != LUA_TSTRING ||
               strcmp(lua_tostring(L, -1), spare) != 0) {
      ty_status error = TY_INVALID("%s must be a list, but it has %s as a key", what,
                                   ty_lua_describe(L, -1).text);
      lua_pop(L, 1);
      return error;
    }
  }
  int64_t hole = 1;
  for (; last != *length && lua_rawgeti(L, index, hole) != LUA_TNIL; hole++) lua_pop(L, 1);
  if (last == *length) return TY_OK;
  lua_pop(L, 1);
  return TY_INVALID("%s has a hole: entry %" PRId64 " is nil", what, hole);
}

ty_value *ty_lua_size(lua_State *L, int index, ty_builder *b, const char *what) {
  const ty_lua_tensor *x = ty_lua_test_tensor(L, index);
  if (x && ty_lua_type(x)->rank == 0 && ty_is_integer(ty_lua_type(x)->dtype))
    return ty_to_index(b, ty_lua_operand(L, index, b, what));
  int64_t size;
  ty_builder_fail(b, ty_lua_integer(L, index, what, &size));
  return INT(size);
}

typedef struct reader {
  lua_State *L;
  ty_builder *b;
  ty_value **in;
  int n_in;
  ty_value *sizes[TY_MAX_SIZES]; // those that are tensors; they become the last operands
  int n_sizes;
} reader;

static ty_status resolve_axis(const reader *r, const ty_param *param, int64_t given,
                              int64_t *axis) {
  const ty_type *type = ty_type_of(r->in[0]);
  return ty_resolve_axis(given, type->rank + (param->type == TY_PARAM_NEW_AXIS), type, axis);
}

// Reads the value on top of the stack.
static ty_status read_size(reader *r, const char *what, int64_t *entry) {
  ty_value *size = ty_lua_size(r->L, -1, r->b, what);
  if (!size) return TY_OK;
  if (size->weak && size->number.i == TY_SIZE_OPERAND)
    return ty_lua_mismatch(r->L, -1, what, "from 0 up");
  *entry = size->weak ? size->number.i : TY_SIZE_OPERAND;
  if (!size->weak) r->sizes[r->n_sizes++] = size;
  return TY_OK;
}

static ty_status read_extent(lua_State *L, int index, const char *what, int64_t *extent) {
  TY_TRY(ty_lua_integer(L, index, what, extent));
  if (*extent >= 0 && *extent <= INT32_MAX) return TY_OK;
  return TY_INVALID("%s must not be %s: %" PRId64, what, *extent < 0 ? "negative" : "2^31 or more",
                    *extent);
}

static ty_status read_list_entry(reader *r, const ty_param *param, int64_t *entry) {
  if (param->type == TY_PARAM_PER_AXIS) return read_extent(r->L, -1, param->name, entry);
  if (param->type == TY_PARAM_SHAPE) return read_size(r, "each size", entry);
  TY_TRY(ty_lua_integer(r->L, -1, "each axis", entry));
  return resolve_axis(r, param, *entry, entry);
}

static ty_status read_list(reader *r, int index, const ty_param *param, ty_ints *list) {
  TY_TRY(ty_lua_list_length(r->L, index, param->name, NULL, &list->count));
  if (list->count > TY_MAX_RANK)
    return TY_INVALID("%s has %" PRId64 " entries, and a tensor has at most %d axes", param->name,
                      list->count, TY_MAX_RANK);
  int64_t *entries = ty_builder_alloc(r->b, list->count * sizeof *entries);
  list->at = entries;
  for (int i = 0; i < list->count && entries; i++) {
    lua_rawgeti(r->L, index, i + 1);
    TY_TRY(read_list_entry(r, param, &entries[i]));
    lua_pop(r->L, 1);
  }
  return TY_OK;
}

// Reads the pair on top of the stack.
static ty_status read_margins(reader *r, int64_t *margins) {
  static const char what[] = "the padding of an axis";
  int64_t count = 0;
  if (lua_istable(r->L, -1)) TY_TRY(ty_lua_list_length(r->L, -1, what, NULL, &count));
  if (count != 2) return ty_lua_mismatch(r->L, -1, what, "{ before, after }");
  for (int i = 0; i < 2; i++) {
    lua_rawgeti(r->L, -1, i + 1);
    TY_TRY(read_size(r, i ? "after" : "before", &margins[i]));
    lua_pop(r->L, 1);
  }
  return TY_OK;
}

// One pair, or a list with a pair for each axis.
static ty_status read_padding(reader *r, int index, const char *what, ty_ints *padding) {
  lua_State *L = r->L;
  int64_t pairs, *margins = ty_builder_alloc(r->b, TY_MAX_SIZES * sizeof *margins);
  TY_TRY(ty_lua_list_length(L, index, what, NULL, &pairs));
  bool is_list = lua_rawgeti(L, index, 1) == LUA_TTABLE;
  lua_pop(L, 1);
  if (!is_list) pairs = 1;
  else if (pairs != ty_rank_of(r->in[0]))
    return TY_INVALID("%s needs a pair for each of its %d axes, not %" PRId64,
                      TY_SHOW(ty_type_of(r->in[0])), ty_rank_of(r->in[0]), pairs);
  *padding = (ty_ints){2 * pairs, margins};
  for (int64_t i = 0; i < pairs && margins; i++) {
    if (is_list) lua_rawgeti(L, index, i + 1);
    else lua_pushvalue(L, index);
    TY_TRY(read_margins(r, margins + 2 * i));
    lua_pop(L, 1);
  }
  return TY_OK;
}

static ty_status read_axes(reader *r, int index, const ty_param *param, int64_t *bits) {
  int64_t one = 0;
  ty_ints list = {1, &one};
  if (lua_istable(r->L, index)) {
    TY_TRY(read_list(r, index, param, &list));
  } else {
    TY_TRY(ty_lua_integer(r->L, index, "an axis", &one));
    TY_TRY(resolve_axis(r, param, one, &one));
  }
  *bits = list.count ? 0 : ty_all_axes(ty_rank_of(r->in[0]));
  for (int i = 0; i < list.count && list.at; i++) {
    if (*bits >> list.at[i] & 1)
      return TY_INVALID("axis %" PRId64 " is listed twice", list.at[i] + 1);
    *bits |= 1 << list.at[i];
  }
  return TY_OK;
}

static ty_status read_per_axis(reader *r, int index, const ty_param *param, ty_ints *list) {
  int64_t one = 0;
  ty_ints given = {1, &one};
  TY_TRY(lua_istable(r->L, index) ? read_list(r, index, param, &given)
                                  : read_extent(r->L, index, param->name, &one));
  if (r->b->status) return TY_OK;
  return ty_fit_to_axes(param, given, param->fallback.ints.count, &r->b->scratch, list);
}

static ty_status read_attr(reader *r, int index, const ty_param *param, ty_attr *attr) {
  lua_State *L = r->L;
  ty_dtype dtype = TY_F32;
  switch (param->type) {
  case TY_PARAM_INT: return ty_lua_integer(L, index, param->name, &attr->i);
  case TY_PARAM_PER_AXIS: return read_per_axis(r, index, param, &attr->ints);
  case TY_PARAM_BASE:
    TY_TRY(ty_lua_integer(L, index, param->name, &attr->i));
    return attr->i == 0 || attr->i == 1 ? TY_OK : ty_lua_mismatch(L, index, param->name, "0 or 1");
  case TY_PARAM_FLOAT:
    attr->f = lua_tonumber(L, index);
    return lua_type(L, index) == LUA_TNUMBER ? TY_OK
                                             : ty_lua_mismatch(L, index, param->name, "a number");
  case TY_PARAM_BOOL:
    attr->i = lua_toboolean(L, index);
    return lua_isboolean(L, index) ? TY_OK
                                   : ty_lua_mismatch(L, index, param->name, "true or false");
  case TY_PARAM_STRING:
    attr->string = lua_type(L, index) == LUA_TSTRING ? lua_tostring(L, index) : NULL;
    return attr->string ? TY_OK : ty_lua_mismatch(L, index, param->name, "a string");
  case TY_PARAM_DTYPE:
    TY_TRY(ty_lua_dtype(L, index, &dtype));
    attr->i = dtype;
    return TY_OK;
  case TY_PARAM_AXIS:
  case TY_PARAM_NEW_AXIS:
    TY_TRY(ty_lua_integer(L, index, "the axis", &attr->i));
    return resolve_axis(r, param, attr->i, &attr->i);
  case TY_PARAM_AXES: return read_axes(r, index, param, &attr->i);
  case TY_PARAM_PADDING: return read_padding(r, index, param->name, &attr->ints);
  default: return read_list(r, index, param, &attr->ints);
  }
}

static ty_status use_fallback(const reader *r, const ty_param *param, ty_attr *attr) {
  *attr = param->fallback;
  if (param->type == TY_PARAM_AXES) attr->i = ty_all_axes(ty_rank_of(r->in[0]));
  if (param->type != TY_PARAM_AXIS && param->type != TY_PARAM_NEW_AXIS) return TY_OK;
  attr->i = -1;
  return param->fallback.i ? resolve_axis(r, param, param->fallback.i, &attr->i) : TY_OK;
}

// Gives `r->in` room for this many more operands. NULL if the builder has failed.
static ty_value **make_room(reader *r, int64_t count) {
  ty_value **in =
      ty_builder_alloc(r->b, (count + TY_MAX_PARAMS + TY_MAX_SIZES) * sizeof(ty_value *));
  if (in) r->in = memcpy(in, r->in, r->n_in * sizeof(ty_value *));
  return in;
}

static void read_rest(reader *r, int first, int last) {
  ty_value **in = make_room(r, last);
  for (int i = first; i <= last && in && !r->b->status; i++) {
    in[r->n_in++] = ty_lua_operand(r->L, i, r->b, "it");
    ty_prefix(r->b->status, "operand %d: ", i - first + 1);
  }
}

static ty_status read_operands(reader *r, int index, const ty_param *param) {
  const ty_lua_tensor *whole = ty_lua_test_tensor(r->L, index);
  int n_parts = 0;
  ty_value **parts =
      whole && ty_lua_type(whole)->kind == TY_TUPLE
          ? ty_tuple_parts(r->b, ty_lua_operand(r->L, index, r->b, param->name), &n_parts)
          : NULL;
  int64_t count = n_parts;
  if (!n_parts) TY_TRY(ty_lua_list_length(r->L, index, param->name, NULL, &count));
  if (count < 1 || count > MOST_OPERANDS)
    return TY_INVALID("%s must hold from 1 to %d tensors, not %" PRId64, param->name, MOST_OPERANDS,
                      count);
  ty_value **in = make_room(r, count);
  if (!in) return TY_OK;
  for (int i = 0; i < n_parts && parts; i++) in[r->n_in++] = parts[i];
  for (int i = 1; i <= count && !n_parts && !r->b->status; i++) {
    lua_rawgeti(r->L, index, i);
    in[r->n_in++] = ty_lua_operand(r->L, -1, r->b, "it");
    ty_prefix(r->b->status, "entry %d of the list: ", i);
    lua_pop(r->L, 1);
  }
  return TY_OK;
}

// The options are a table that comes last, even where optional arguments before it are left out.
static int find_options(lua_State *L, int count, const ty_op_def *def) {
  const ty_param *param = def->params;
  int required = 0, positional = 0;
  for (; param->name && param->form < TY_OPTION; param++, positional++)
    required += param->form == TY_REQUIRED;
  if (param->form != TY_OPTION || count <= required || !lua_istable(L, count)) return 0;
  return count > positional || !lua_rawlen(L, count) ? count : 0;
}

// Leaves the value of each option on the stack, and its index in `found`.
static ty_status read_options(lua_State *L, int options, const ty_op_def *def, int *found) {
  for (lua_pushnil(L); lua_next(L, options); lua_insert(L, -2)) {
    if (lua_type(L, -2) != LUA_TSTRING)
      return TY_INVALID("options go by name, but the table has %s as a key",
                        ty_lua_describe(L, -2).text);
    ty_suggestion nearest = {.wanted = lua_tostring(L, -2)};
    const ty_param *param = def->params;
    for (; param->name && (param->form != TY_OPTION || strcmp(param->name, nearest.wanted) != 0);
         param++) {
    }
    if (param->name) {
      found[param - def->params] = lua_gettop(L) - 1;
      continue;
    }
    for (param = def->params; param->name; param++)
      if (param->form == TY_OPTION) ty_suggest(&nearest, param->name);
    return ty_hint_nearest(TY_INVALID("unknown option '%s'", nearest.wanted), &nearest);
  }
  return TY_OK;
}

static ty_status read_all(reader *r, int count, const ty_op_def *def, ty_attr *attr) {
  lua_State *L = r->L;
  while (count && lua_isnil(L, count)) count--;
  int found[TY_MAX_PARAMS] = {0}, options = find_options(L, count, def), used = 0;
  if (options) TY_TRY(read_options(L, count--, def, found));
  for (const ty_param *param = def->params; param->name && !r->b->status; param++) {
    if (param->type == TY_PARAM_TENSORS && strcmp(param->name, TY_REST) == 0) {
      read_rest(r, used + 1, count);
      return TY_OK;
    }
    // A dtype comes last, even where optional arguments before it are left out.
    bool is_skipped = param->form == TY_OPTIONAL && param[1].type == TY_PARAM_DTYPE &&
                      used + 1 == count && lua_type(L, count) == LUA_TSTRING;
    int index = is_skipped || param->form == TY_HIDDEN ? 0
                : param->form == TY_OPTION             ? found[param - def->params]
                : ++used <= count                      ? used
                                                       : 0;
    if (index && lua_isnil(L, index)) index = 0;
    if (!index && param->form == TY_REQUIRED)
      return TY_INVALID("argument %d (%s) is missing or nil", used, param->name);
    if (param->type == TY_PARAM_TENSORS) TY_TRY(read_operands(r, index, param));
    else if (ty_is_operand(param))
      r->in[r->n_in++] = index ? ty_lua_operand(L, index, r->b, param->name) : NULL;
    else TY_TRY(index ? read_attr(r, index, param, attr++) : use_fallback(r, param, attr++));
  }
  if (used >= count || r->b->status) return TY_OK;
  return TY_INVALID("argument %d, %s, is one too many", used + 1,
                    ty_lua_describe(L, used + 1).text);
}

void ty_lua_read_arguments(lua_State *L, int count, ty_builder *b, ty_args *args, ty_value **in,
                           ty_attr *attrs) {
  reader r;
  r.L = L;
  r.b = b;
  r.in = in;
  r.n_in = r.n_sizes = 0;
  int top = lua_gettop(L);
  ty_status status = read_all(&r, count, args->def, attrs);
  lua_settop(L, top);
  if (status && ty_error_is_open(status) && !status->hint) {
    ty_text signature = {0};
    ty_signature_write(&signature, args->def);
    ty_hint(status, "the call is %s", ty_text_string(&signature));
    ty_text_free(&signature);
  }
  if (status) ty_builder_fail(b, status);
  for (int i = 0; i < r.n_sizes; i++) r.in[r.n_in++] = r.sizes[i];
  *args = (ty_args){args->def, r.in, r.n_in, attrs};
}
