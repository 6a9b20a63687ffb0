// The userdata of tensors and variables: its fields, and the methods that are not ops.
#include "src/build/initial.h"
#include "src/build/places.h"
#include "src/grad/grad.h"
#include "src/lua/core/devices.h"
#include "src/lua/core/parts.h"
#include "src/lua/jit/jit.h"
#include "src/lua/tensor/ids.h"
#include "src/ops/table.h"
#include "src/runtime/paging.h"

ty_lua_tensor *ty_lua_new_tensor(lua_State *L) {
  return ty_lua_new_object(L, sizeof(ty_lua_tensor), TY_LUA_TENSOR_META, 0);
}

ty_lua_tensor *ty_lua_check_self(lua_State *L, const char *method) {
  const ty_lua_state *state = ty_lua_state_of(L);
  ty_lua_tensor *x = ty_lua_tensor_at(L, state, 1);
  if (!x)
    ty_lua_raise(L, ty_blame(ty_hint(ty_lua_mismatch(L, 1, "the first argument", "a tensor"),
                                     "call a method with a colon: x:%s(...)", method),
                             method));
  if (x->call && !ty_lua_call_of(state, x))
    ty_lua_raise(L, ty_blame(ty_lua_check_alive(L, x), method));
  if (!x->call && !x->value.tensor.data && !x->variable && !x->node)
    ty_lua_raise(L, ty_lua_finalized("tensor"));
  return x;
}

const ty_type *ty_lua_type(const ty_lua_tensor *x) {
  return x->variable ? &x->variable->value.type : ty_type_of(x->node ? x->node : &x->value);
}

void ty_lua_hold_node(ty_lua_tensor *x, ty_value *node) {
  x->node = node;
  x->program = ty_program_retain(node->block->program);
}

ty_status ty_lua_write_pending(lua_State *L, ty_lua_tensor *x) {
  return ty_hold_write(&x->hold, &ty_lua_state_of(L)->context.runtime, &x->value.tensor, 0);
}

// The value stays the same, so this is no change to the tensor.
ty_status ty_lua_make_current(lua_State *L, const ty_lua_tensor *tensor) {
  ty_lua_tensor *x = (ty_lua_tensor *)tensor;
  const ty_runtime *runtime = &ty_lua_state_of(L)->context.runtime;
  if (x->variable) TY_TRY(ty_draw(&ty_lua_state_of(L)->context, x->variable));
  ty_hold_begin(&x->hold, runtime, &x->value.tensor);
  return ty_hold_restore(&x->hold, runtime, &x->value.tensor);
}

ty_status ty_lua_readable(lua_State *L, const ty_lua_tensor *x, const ty_tensor **data) {
  *data = x->variable ? &x->variable->value : &x->value.tensor;
  if (x->call) TY_TRY(ty_lua_force(L, x, "a value was read", data));
  TY_TRY(ty_lua_make_current(L, x));
  if (!x->node && !(*data)->data) return ty_lua_finalized("tensor");
  if (ty_lua_type(x)->kind != TY_DENSE)
    return TY_INVALID("it takes a dense tensor, not %s", TY_SHOW(ty_lua_type(x)));
  const ty_lua_recording *active = x->variable ? ty_lua_recording_now(L) : NULL;
  if (x->variable && (!active || active->call))
    return ty_lua_write_variables(L, "a variable was read");
  if (!x->node && !active) return TY_OK;
  ty_status error =
      ty_fail(TY_PRECONDITION_NOT_MET, "this %s has a value only while its program runs",
              TY_SHOW(ty_lua_type(x)));
  ty_hint(error, "return it from the program's function, and read what prog:run gives");
  return x->node && x->node->def ? ty_add_note(error, "made at", x->node->def->origin.stack)
                                 : error;
}

static int release(lua_State *L) {
  ty_lua_tensor *x = ty_lua_test_tensor(L, 1);
  if (!x) return 0;
  ty_hold_end(&x->hold, &x->value.tensor);
  ty_tensor_release(&x->value.tensor);
  x->value.tensor.type = ty_scalar_type(TY_F32); // that of a tuple pointed into its buffer
  ty_lineage_set(&x->value.from.lineage, NULL);
  if (x->variable && x->is_own_variable && x->variable->references > 1)
    ty_lua_forget_variable(ty_lua_state_of(L), x->variable);
  ty_variable_release(x->variable);
  ty_program_release(x->program);
  x->variable = NULL;
  x->node = NULL;
  x->program = NULL;
  x->call = 0;
  return 0;
}

void ty_lua_push_nodes(lua_State *L, ty_value *const *nodes, int count) {
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) {
    ty_lua_hold_node(ty_lua_new_tensor(L), nodes[i]);
    lua_rawseti(L, -2, i + 1);
  }
}

// The userdata on top of the stack becomes that of its variable.
static void register_variable(lua_State *L, const ty_variable *variable) {
  ty_lua_push_slot(L, TY_LUA_VARIABLES);
  lua_pushvalue(L, -2);
  lua_rawsetp(L, -2, variable);
  lua_pop(L, 1);
}

void ty_lua_push_variable(lua_State *L, ty_variable *variable) {
  ty_lua_push_slot(L, TY_LUA_VARIABLES);
  lua_rawgetp(L, -1, variable);
  lua_remove(L, -2);
  const ty_lua_tensor *known = ty_lua_test_tensor(L, -1);
  if (known && known->variable == variable) return;
  lua_pop(L, 1);
  ty_lua_new_tensor(L)->variable = variable;
  variable->references++;
  register_variable(L, variable);
}

void ty_lua_push_shape(lua_State *L, const ty_type *type) {
  lua_createtable(L, type->rank, 0);
  for (int i = 0; i < type->rank; i++) {
    lua_pushinteger(L, TY_MAX(type->shape[i], -1));
    lua_rawseti(L, -2, i + 1);
  }
}

// In ty.jit, sizes are numbers as they are eagerly, so one that depends on data is a break. Inside
// a branch or a loop it stays unknown, as in a program.
static const ty_type *sizes_of_self(lua_State *L, const char *method) {
  ty_lua_tensor *x = ty_lua_check_self(L, method);
  ty_type *type = &x->value.tensor.type;
  const ty_lua_recording *active = x->call ? ty_lua_recording_now(L) : NULL;
  if (x->call && type->kind != TY_ARRAY && !ty_type_is_static(type) &&
      !(active && active->open.depth)) {
    const ty_tensor *data;
    ty_lua_check(
        L, ty_blame(ty_lua_force(L, x, "a size that depends on data was read", &data), method));
    memcpy(type->shape, data->type.shape, type->rank * sizeof *type->shape);
  }
  return ty_lua_type(x);
}

static inline const ty_lua_value *methods_of_self(lua_State *L) {
  const ty_lua_state *state = ty_lua_state_of(L);
  const ty_lua_tensor *x = ty_lua_tensor_at(L, state, 1);
  ty_kind kind = x ? ty_lua_type(x)->kind : TY_DENSE;
  if (kind != TY_ARRAY && kind != TY_TUPLE) return ty_lua_slot(state, TY_LUA_METHODS);
  return ty_lua_slot(state, kind == TY_ARRAY ? TY_LUA_ARRAY_METHODS : TY_LUA_TUPLE_METHODS);
}

_Noreturn static void refuse_field(lua_State *L, const char *name) {
  static const char *const fields[] = {"shape", "dtype", "ndim", "place", "kind"};
  const char *instead = ty_lua_habit("tensor", name);
  if (instead)
    ty_lua_raise(L,
                 ty_hint(ty_fail(TY_NOT_FOUND, "a tensor has no field '%s'", name), "%s", instead));
  ty_suggestion nearest = {.wanted = name};
  for (size_t i = 0; i < TY_COUNT(fields); i++) ty_suggest(&nearest, fields[i]);
  ty_lua_push(L, methods_of_self(L));
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) ty_suggest(&nearest, lua_tostring(L, -2));
  ty_lua_raise(
      L, ty_hint_nearest(ty_fail(TY_NOT_FOUND, "a tensor has no field '%s'", name), &nearest));
}

__attribute__((noinline)) static int get_field(lua_State *L) {
  const char *name = lua_tostring(L, 2);
  const ty_type *type = ty_lua_type(ty_lua_check_self(L, name));
  if (strcmp(name, "shape") == 0) ty_lua_push_shape(L, sizes_of_self(L, name));
  else if (strcmp(name, "dtype") == 0) lua_pushstring(L, ty_dtype_name(type->dtype));
  else if (strcmp(name, "ndim") == 0) lua_pushinteger(L, type->rank);
  else if (strcmp(name, "kind") == 0) lua_pushstring(L, ty_kind_name(type->kind));
  else if (strcmp(name, "place") == 0) lua_pushstring(L, ty_place_name(type->place));
  else refuse_field(L, name);
  return 1;
}

static int get(lua_State *L) {
  const ty_lua_value *key = ty_lua_value_at(L, 2);
  if ((key->tag & TY_LUA_TYPE_BITS) != LUA_TSTRING) return ty_lua_subscript(L);
  const ty_lua_value *method = key->tag == TY_LUA_SHORT_STRING
                                   ? ty_lua_field_of(methods_of_self(L)->object, key->object)
                                   : NULL;
  if (!method) return get_field(L);
  ty_lua_push(L, method);
  return 1;
}

static int refuse_write(lua_State *L) {
  ty_lua_raise(
      L, ty_hint(TY_INVALID("tensors are immutable"),
                 "x:put(index, value) gives a new tensor, and v:assign(x) changes a variable"));
}

// A number if the sizes are known, and else an i64 scalar.
static int push_count(lua_State *L, const ty_type *type, int64_t axes, const char *method) {
  int64_t count = 1;
  for (int axis = 0; axis < type->rank && count >= 0; axis++)
    if (axes >> axis & 1) count = type->shape[axis] < 0 ? TY_UNKNOWN : count * type->shape[axis];
  if (count >= 0) {
    lua_pushinteger(L, count);
    return 1;
  }
  ty_lua_tensor *result = ty_lua_new_tensor(L);
  ty_builder b;
  ty_lua_begin(L, &b);
  ty_lua_finish(L, &b, ty_size_count(&b, ty_lua_operand(L, 1, &b, "x"), axes), result, method);
  return 1;
}

static int push_size(lua_State *L, int64_t axis) {
  const ty_type *type = ty_lua_type(ty_lua_check_self(L, "size"));
  ty_lua_check(L, ty_blame(ty_resolve_axis(axis, type->rank, type, &axis), "size"));
  if (type->shape[axis] < 0) type = sizes_of_self(L, "size");
  return push_count(L, type, 1 << axis, "size");
}

static int l_size(lua_State *L) {
  int64_t axis;
  ty_lua_check_self(L, "size");
  ty_lua_check(
      L, ty_blame(ty_hint(ty_lua_integer(L, 2, "the axis", &axis), "x.shape has all the sizes"),
                  "size"));
  return push_size(L, axis);
}

static int length(lua_State *L) { return push_size(L, 1); }

static int l_numel(lua_State *L) {
  const ty_type *type = sizes_of_self(L, "numel");
  return push_count(L, type, ty_all_axes(type->rank), "numel");
}

// The type of the first argument, with the dtype or the place that the second names.
static ty_type read_target(lua_State *L) {
  ty_type type = *ty_lua_type(ty_lua_check_self(L, "to"));
  const char *name = ty_lua_check_name(L, 2, "to: the dtype or place");
  if (ty_names_place(name)) type.place = ty_lua_check_place(L, name, "to");
  else
    ty_lua_check(L, ty_blame(ty_hint(ty_lua_dtype(L, 2, &type.dtype),
                                     "the places are 'cpu', 'gpu', 'opencl' and 'cuda'"),
                             "to"));
  return type;
}

static ty_value *converted(ty_builder *b, ty_value *x, const ty_type *target) {
  return ty_cast(b, ty_to_place(b, x, target->place), target->dtype);
}

static int l_to(lua_State *L) {
  ty_type target = read_target(L);
  ty_builder b;
  ty_lua_tensor *result = ty_lua_begin_result(L, &b);
  ty_lua_finish(L, &b, converted(&b, ty_lua_operand(L, 1, &b, "x"), &target), result, "to");
  const ty_lua_tensor *x = ty_lua_test_tensor(L, 1);
  ty_lua_copy_ids(result, x);
  ty_note_conversion(&x->value.tensor, &result->value.tensor);
  return 1;
}

static int l_named(lua_State *L) {
  ty_lua_tensor *x = ty_lua_check_self(L, "named");
  const char *name = ty_lua_check_name(L, 2, "named: the name");
  lua_settop(L, 1);
  if (x->variable && !x->variable->name) ty_lua_check(L, ty_variable_rename(x->variable, name));
  const ty_lua_recording *active = ty_lua_recording_now(L);
  if (!active || active->call) return 1;
  ty_builder b;
  ty_lua_begin(L, &b);
  ty_value *value =
      x->variable ? ty_first_version(&b, x->variable) : ty_lift(&b, ty_lua_operand(L, 1, &b, "x"));
  if (value) ty_builder_fail(&b, ty_value_set_name(value, name));
  ty_lua_finish(L, &b, NULL, NULL, "named");
  return 1;
}

static ty_value *build_assign(ty_builder *b, const ty_args *args) {
  ty_assign_variable(b, TY_ATTR(args, assign, variable).pointer, args->in[0]);
  return NULL;
}

// One call of the builder, so that ty.jit can take it as a statement.
static const ty_op_def assign_call = {.name = "assign",
                                      .params = {PARAM("variable", VARIABLE)},
                                      .traits = TY_PRIVATE | TY_ANY_KIND | TY_TAKES_HALVES,
                                      .build = build_assign,
                                      .n_attrs = 1};

// In `v:assign(v:put(i, row))` the write has waited until now, when the old value is given up.
static void write_into_variable(ty_builder *b, ty_variable *variable, ty_lua_tensor *x) {
  if (!x || !x->hold.pending || b->status || b->recording || b->tracer || b->context->check_nan)
    return;
  const ty_tensor *old = &variable->value, *next = &x->value.tensor;
  if (old->buffer == next->buffer && ty_same_type(&old->type, &next->type) &&
      ty_tensor_is_contiguous(next))
    ty_builder_fail(b, ty_hold_write(&x->hold, &b->context->runtime, next, 1));
}

static int l_assign(lua_State *L) {
  ty_lua_tensor *x = ty_lua_check_self(L, "assign");
  if (!x->variable)
    ty_lua_raise(L, ty_blame(ty_hint(TY_INVALID("only a variable can change"),
                                     "make one with ty.param or ty.state"),
                             "assign"));
  lua_settop(L, 2);
  ty_lua_spelling spelling;
  if (!ty_lua_repeat(L, &assign_call, 2, NULL, &spelling)) {
    ty_builder b;
    ty_lua_begin(L, &b);
    write_into_variable(&b, x->variable, ty_lua_test_tensor(L, 2));
    ty_value *value = ty_lua_operand(L, 2, &b, "the new value");
    ty_apply(&b, &(ty_args){&assign_call, &value, 1, &(ty_attr){.pointer = x->variable}});
    ty_lua_finish(L, &b, NULL, NULL, "assign");
    ty_lua_learn(&spelling, NULL);
  }
  // An assignment in a program or in a branch may not be the last that ran.
  const ty_lua_recording *active = ty_lua_recording_now(L);
  bool may_keep_value = active && (!active->call || active->open.depth);
  const ty_lua_tensor *new = ty_lua_test_tensor(L, 2);
  if (!x->variable->is_parameter)
    x->is_idle = (new &&new->is_idle) || (x->is_idle && may_keep_value);
  // A recorded assignment has no version yet, and only takes the mark away.
  if (active) x->ids_mark = 0;
  else ty_lua_copy_ids(x, new);
  lua_settop(L, 1);
  return 1;
}

static ty_lua_tensor *tensor_in(lua_State *L, int list, int position) {
  lua_rawgeti(L, list, position);
  ty_lua_tensor *x = ty_lua_test_tensor(L, -1);
  lua_pop(L, 1);
  return x;
}

// assign_together(variables, values) is eager, and assigns all or none. The types must agree.
static int l_assign_together(lua_State *L) {
  enum { VARIABLES = 1, VALUES, MOVED };
  const ty_runtime *runtime = &ty_lua_context(L)->runtime;
  int count = (int)lua_rawlen(L, VARIABLES);
  ty_lua_check(L, ty_lua_write_variables(L, "variables were loaded"));
  lua_settop(L, VALUES);
  lua_createtable(L, count, 0);
  for (int i = 1; i <= count; i++) {
    ty_tensor *moved = &ty_lua_new_tensor(L)->value.tensor;
    const ty_variable *variable = tensor_in(L, VARIABLES, i)->variable;
    ty_builder b;
    lua_rawgeti(L, VALUES, i);
    ty_builder_begin(&b, ty_lua_context(L), NULL);
    const ty_value *x = ty_lift(&b, ty_lua_operand(L, lua_gettop(L), &b, "the new value"));
    if (!variable) ty_builder_fail(&b, ty_lua_finalized("variable"));
    else if (x)
      ty_builder_fail(&b, ty_move(runtime, &x->tensor, variable->value.type.place, moved));
    ty_lua_finish(L, &b, NULL, NULL, "assign");
    lua_pop(L, 1);
    lua_rawseti(L, MOVED, i);
  }
  for (int i = 1; i <= count; i++) {
    ty_variable *variable = tensor_in(L, VARIABLES, i)->variable;
    ty_variable_set(variable, ty_tensor_share(&tensor_in(L, MOVED, i)->value.tensor));
    ty_lineage_set(&variable->from.lineage, NULL);
  }
  return 0;
}

// convert(v, target) gives a variable another dtype or place, for m:to.
static int l_convert(lua_State *L) {
  ty_variable *variable = ty_lua_check_self(L, "to")->variable;
  luaL_argexpected(L, variable, 1, "variable");
  ty_type target = read_target(L);
  ty_lua_check(L, ty_lua_write_variables(L, "a variable was converted"));
  if (ty_defer_conversion(variable, &target)) return 0;
  ty_builder b;
  ty_builder_begin(&b, ty_lua_context(L), NULL);
  const ty_value *value = converted(&b, ty_read_variable(&b, variable), &target);
  if (value) {
    ty_note_conversion(&variable->value, &value->tensor);
    ty_variable_set(variable, ty_tensor_share(&value->tensor));
  }
  ty_lua_finish(L, &b, NULL, NULL, "to");
  return 0;
}

// For the one on top of the stack.
static void list_new_parameter(lua_State *L) {
  if (ty_lua_push_slot(L, TY_LUA_NEW_PARAMETERS) == LUA_TTABLE) {
    lua_pushvalue(L, -2);
    ty_lua_append(L);
  }
  lua_pop(L, 1);
}

// list_new_parameters(list) has those that are made from now on appended to the list, which may be
// nil. It gives the list that took them so far.
static int l_list_new_parameters(lua_State *L) {
  lua_settop(L, 1);
  ty_lua_push_slot(L, TY_LUA_NEW_PARAMETERS);
  lua_insert(L, 1);
  lua_setiuservalue(L, lua_upvalueindex(1), TY_LUA_NEW_PARAMETERS);
  return 1;
}

// For the userdata on top of the stack, whose variable has just been made.
static void own_variable(lua_State *L, ty_lua_tensor *x, bool is_parameter) {
  x->variable->is_parameter = is_parameter;
  x->is_own_variable = true;
  register_variable(L, x->variable);
  if (is_parameter) list_new_parameter(L);
}

static int new_variable(lua_State *L, const char *function, bool is_parameter) {
  const ty_runtime *runtime = &ty_lua_context(L)->runtime;
  ty_lua_tensor *x = ty_lua_test_tensor(L, 1);
  if (!x) ty_lua_raise(L, ty_blame(ty_lua_mismatch(L, 1, "the first value", "a tensor"), function));
  const ty_tensor *data;
  ty_status status = ty_lua_readable(L, x, &data);
  if (!x->call) ty_hint(status, "make variables before the program, or in a module's init");
  ty_lua_check(L, ty_blame(status, function));
  if (is_parameter && !ty_is_float(data->type.dtype))
    ty_lua_raise(
        L, ty_blame(ty_hint(TY_INVALID("only floats can be trained, not %s", TY_SHOW(&data->type)),
                            "use ty.state"),
                    function));
  ty_lua_tensor *result = ty_lua_new_tensor(L);
  ty_tensor value;
  ty_lua_check(L, ty_blame(ty_make_contiguous(runtime, data, &value), function));
  ty_lua_check(L, ty_variable_new(value, &result->variable));
  ty_lua_copy_ids(result, x);
  own_variable(L, result, is_parameter);
  if (!is_parameter) {
    result->is_idle = x->is_idle;
    ty_provenance from, *own = &result->variable->from;
    ty_lua_check(L, ty_lua_provenance(L, x, &from));
    ty_lineage_set(&own->lineage, from.lineage);
    ty_lua_check(L, ty_lua_note_exit(L, TY_CUT_BY_READ, x, NULL, &own->read));
  }
  ty_lua_account(L);
  return 1;
}

static int l_param(lua_State *L) { return new_variable(L, "param", true); }
static int l_state(lua_State *L) { return new_variable(L, "state", false); }

// undrawn_param(random_state, shape, dtype, bound) is a parameter whose values are uniform within
// the bound, or normal without one. The caller has checked the arguments.
static int l_undrawn_param(lua_State *L) {
  const ty_tensor *random;
  ty_lua_check(L, ty_lua_readable(L, ty_lua_check_self(L, "param"), &random));
  ty_initial initial = {.is_normal = lua_isnoneornil(L, 4), .bound = lua_tonumber(L, 4)};
  memcpy(initial.random, random->data, sizeof initial.random);
  ty_lua_check(L, ty_lua_dtype(L, 3, &initial.dtype));
  ty_type type = ty_scalar_type(initial.dtype);
  for (; type.rank < TY_MAX_RANK && lua_geti(L, 2, type.rank + 1); lua_pop(L, 1))
    type.shape[type.rank++] = lua_tointeger(L, -1);
  ty_lua_check(L, ty_blame(ty_check_extent(&type), "param"));
  ty_lua_tensor *result = ty_lua_new_tensor(L);
  ty_lua_check(L, ty_variable_new_undrawn(&type, &initial, &result->variable));
  // One that can never fit fails at the line that makes it.
  ty_context *context = ty_lua_context(L);
  if ((size_t)ty_bytes(&type) > ty_heap_limit(context->runtime.heap))
    ty_lua_check(L, ty_draw(context, result->variable));
  own_variable(L, result, true);
  return 1;
}

// undrawn_copy(v) is a variable that would draw the same values as v, or nil if v has its values.
static int l_undrawn_copy(lua_State *L) {
  const ty_lua_tensor *x = ty_lua_check_self(L, "state_dict");
  ty_lua_tensor *copy = ty_lua_new_tensor(L);
  if (!x->variable || !x->variable->initial) return 0;
  ty_lua_check(L, ty_variable_new_undrawn(ty_lua_type(x), x->variable->initial, &copy->variable));
  own_variable(L, copy, false);
  return 1;
}

// role(x) is "param", "state", "tensor", or nil for any other value.
static int l_role(lua_State *L) {
  const ty_lua_tensor *x = ty_lua_test_tensor(L, 1);
  lua_pushstring(L, !x                          ? NULL
                    : !x->variable              ? "tensor"
                    : x->variable->is_parameter ? "param"
                                                : "state");
  return 1;
}

// are_alike(a, b) gives whether two values are dense tensors with one dtype, shape and place.
static int l_are_alike(lua_State *L) {
  const ty_lua_tensor *x = ty_lua_test_tensor(L, 1), *y = ty_lua_test_tensor(L, 2);
  const ty_type *a = x ? ty_lua_type(x) : NULL, *b = y ? ty_lua_type(y) : NULL;
  lua_pushboolean(L, a && b && a->kind == TY_DENSE && a->place == b->place && ty_same_type(a, b));
  return 1;
}

// rename(v, name) says what the next program to use a variable will call it.
static int l_rename(lua_State *L) {
  const ty_lua_tensor *x = ty_lua_check_self(L, "rename");
  if (x->variable) ty_lua_check(L, ty_variable_rename(x->variable, luaL_checkstring(L, 2)));
  return 0;
}

static int to_string(lua_State *L) {
  const ty_lua_tensor *x = ty_lua_check_self(L, "tostring");
  const ty_tensor *data = x->variable ? &x->variable->value : &x->value.tensor;
  if (x->call) ty_lua_check(L, ty_lua_force(L, x, "a value was printed", &data));
  if (x->variable) ty_lua_check(L, ty_lua_write_variables(L, "a variable was printed"));
  ty_lua_check(L, ty_lua_make_current(L, x));
  ty_place place = x->node ? TY_CPU : data->type.place;
  if (place) {
    ty_tensor *copy = &ty_lua_new_tensor(L)->value.tensor;
    ty_lua_check(L, ty_copy_to_cpu(&ty_lua_context(L)->runtime, data, copy));
    data = copy;
  }
  ty_text text = {0};
  if (x->node) {
    ty_value_write(&text, x->node);
    ty_text_add(&text, " : ");
    ty_type_write(&text, ty_type_of(x->node), x->program->symbols.items);
  } else {
    if (x->variable) ty_text_add(&text, x->variable->is_parameter ? "param " : "state ");
    if (place) ty_text_printf(&text, "%s ", ty_place_name(place));
    ty_tensor_write(&text, data);
  }
  ty_lua_push_text(L, &text);
  return 1;
}

void ty_lua_open_tensor(lua_State *L) {
  static const luaL_Reg meta[] = {{"__gc", release},
                                  {"__newindex", refuse_write},
                                  {"__len", length},
                                  {"__tostring", to_string},
                                  {0}};
  static const luaL_Reg methods[] = {{"size", l_size},   {"numel", l_numel},   {"to", l_to},
                                     {"named", l_named}, {"assign", l_assign}, {0}};
  ty_lua_add_functions(L, (luaL_Reg[]){{"param", l_param},
                                       {"state", l_state},
                                       {"undrawn_param", l_undrawn_param},
                                       {"undrawn_copy", l_undrawn_copy},
                                       {"role", l_role},
                                       {"are_alike", l_are_alike},
                                       {"list_new_parameters", l_list_new_parameters},
                                       {"assign_together", l_assign_together},
                                       {"convert", l_convert},
                                       {"rename", l_rename},
                                       {0}});
  ty_lua_new_meta(L, TY_LUA_TENSOR_META, "tycho.tensor", meta);
  ty_lua_state_of(L)->tensor_meta = lua_topointer(L, -1);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushliteral(L, "step");
  lua_pushcclosure(L, get, 2);
  lua_setfield(L, -2, "__index");
  lua_pop(L, 1);
  lua_newtable(L);
  ty_lua_add_functions(L, methods);
  lua_pushvalue(L, -1);
  lua_setfield(L, -3, "methods");
  lua_setiuservalue(L, lua_upvalueindex(1), TY_LUA_METHODS);
  ty_lua_new_weak_table(L, "v");
  lua_setiuservalue(L, lua_upvalueindex(1), TY_LUA_VARIABLES);
}
