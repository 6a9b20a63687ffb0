// The userdata of ops: a view of one op, which keeps its program alive.
#include <stdlib.h>

#include "src/lua/core/binding.h"
#include "src/lua/core/parts.h"

enum { PROGRAM = 1, DEEPEST_CALLSTACK = 1024 };

void ty_lua_push_op(lua_State *L, int program, const ty_op *op) {
  program = lua_absindex(L, program);
  *(int64_t *)ty_lua_new_object(L, sizeof op->id, TY_LUA_OP_META, 1) = op->id;
  lua_pushvalue(L, program);
  lua_setiuservalue(L, -2, PROGRAM);
}

// Leaves the program on the stack.
static ty_op *check_op(lua_State *L, int index, ty_runner **runner) {
  const int64_t *id = ty_lua_test_object(L, index, TY_LUA_OP_META);
  if (!id) ty_lua_raise(L, ty_lua_mismatch(L, index, "the argument", "an op"));
  lua_getiuservalue(L, index, PROGRAM);
  ty_runner *own = lua_touserdata(L, -1);
  if (!own->program) ty_lua_raise(L, ty_lua_finalized("program"));
  if (runner) *runner = own;
  return ty_program_op(own->program, *id);
}

static void push_integers(lua_State *L, ty_param_type type, ty_attr attr) {
  lua_newtable(L);
  for (int i = 0; i < (type == TY_PARAM_AXES ? TY_MAX_RANK : attr.ints.count); i++) {
    if (type == TY_PARAM_AXES && !(attr.i >> i & 1)) continue;
    lua_pushinteger(L, type == TY_PARAM_AXES        ? i + 1
                       : type == TY_PARAM_AXIS_LIST ? attr.ints.at[i] + 1
                                                    : TY_MAX(attr.ints.at[i], -1));
    ty_lua_append(L);
  }
}

static void push_attr(lua_State *L, ty_param_type type, ty_attr attr) {
  switch (type) {
  case TY_PARAM_FLOAT: lua_pushnumber(L, attr.f); break;
  case TY_PARAM_BOOL: lua_pushboolean(L, (int)attr.i); break;
  case TY_PARAM_STRING: lua_pushstring(L, attr.string); break;
  case TY_PARAM_DTYPE: lua_pushstring(L, ty_dtype_name(attr.i)); break;
  case TY_PARAM_AXIS:
  case TY_PARAM_NEW_AXIS: lua_pushinteger(L, attr.i + 1); break;
  case TY_PARAM_AXES:
  case TY_PARAM_AXIS_LIST:
  case TY_PARAM_PER_AXIS:
  case TY_PARAM_SHAPE: push_integers(L, type, attr); break;
  case TY_PARAM_DATA: {
    ty_lua_tensor *x = ty_lua_new_tensor(L);
    x->value.tensor = ty_tensor_share(attr.tensor);
    break;
  }
  case TY_PARAM_VARIABLE: ty_lua_push_variable(L, attr.pointer); break;
  case TY_PARAM_HOSTED: lua_pushnil(L); break;
  default: lua_pushinteger(L, attr.i);
  }
}

static void push_attrs(lua_State *L, const ty_op *op) {
  const ty_attr *attr = op->attrs;
  lua_newtable(L);
  for (const ty_param *param = op->def->params; param->name; param++) {
    if (ty_is_operand(param)) continue;
    push_attr(L, param->type, *attr++);
    if (*param->name) lua_setfield(L, -2, param->name);
    else lua_pop(L, 1);
  }
}

// Each block is a list of its ops.
static void push_blocks(lua_State *L, const ty_op *op) {
  int program = lua_gettop(L);
  lua_newtable(L);
  for (int i = 0; i < op->n_blocks; i++) {
    lua_newtable(L);
    for (const ty_op *inner = op->blocks[i]->first; inner; inner = inner->next) {
      ty_lua_push_op(L, program, inner);
      ty_lua_append(L);
    }
    ty_lua_append(L);
  }
}

static int ascending(const void *a, const void *b) {
  return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static void push_origins(lua_State *L, const ty_op *op) {
  size_t count = 0;
  for (const ty_origin *origin = &op->origin; origin; origin = origin->next) count++;
  int64_t *ids = lua_newuserdatauv(L, count * sizeof *ids, 0), *next = ids;
  for (const ty_origin *origin = &op->origin; origin; origin = origin->next)
    *next++ = origin->op_id;
  qsort(ids, count, sizeof *ids, ascending);
  lua_newtable(L);
  for (size_t i = 0; i < count; i++) {
    if (i == 0 || ids[i] != ids[i - 1]) {
      lua_pushinteger(L, ids[i]);
      ty_lua_append(L);
    }
  }
}

static void push_callstack(lua_State *L, const ty_op *op) {
  lua_newtable(L);
  for (const ty_frame *frame = op->origin.stack; frame; frame = frame->caller) {
    ty_text text = {0};
    ty_frame_write(&text, frame, ": ");
    ty_lua_push_text(L, &text);
    ty_lua_append(L);
  }
}

static const char *const fields[] = {"id",      "name",   "inputs",   "results", "attrs",
                                     "blocks",  "file",   "line",     "layer",   "phase",
                                     "origins", "source", "callstack"};
enum {
  ID,
  NAME,
  INPUTS,
  RESULTS,
  ATTRS,
  BLOCKS,
  FILE_NAME,
  LINE,
  LAYER,
  PHASE,
  ORIGINS,
  SOURCE,
  CALLSTACK
};

static size_t check_field(lua_State *L) {
  ty_suggestion nearest = {.wanted = ty_lua_check_name(L, 2, "the field of an op")};
  for (size_t i = 0; i < TY_COUNT(fields); i++)
    if (strcmp(nearest.wanted, fields[i]) == 0) return i;
  for (size_t i = 0; i < TY_COUNT(fields); i++) ty_suggest(&nearest, fields[i]);
  ty_lua_raise(L, ty_hint_nearest(ty_fail(TY_NOT_FOUND, "an op has no field '%s'", nearest.wanted),
                                  &nearest));
}

static int get(lua_State *L) {
  size_t field = check_field(L);
  const ty_op *op = check_op(L, 1, NULL);
  const ty_frame *frame = op->origin.stack;
  switch (field) {
  case ID: lua_pushinteger(L, op->id); break;
  case NAME: lua_pushstring(L, op->def->name); break;
  case INPUTS: ty_lua_push_nodes(L, op->in, op->n_in); break;
  case RESULTS: ty_lua_push_nodes(L, op->out, op->n_out); break;
  case ATTRS: push_attrs(L, op); break;
  case BLOCKS: push_blocks(L, op); break;
  case FILE_NAME: lua_pushstring(L, frame ? frame->file : NULL); break;
  case LINE: frame && frame->line ? lua_pushinteger(L, frame->line) : lua_pushnil(L); break;
  case LAYER: lua_pushstring(L, op->origin.layer); break;
  case PHASE: lua_pushstring(L, op->origin.backward ? "backward" : "forward"); break;
  case ORIGINS: push_origins(L, op); break;
  case SOURCE: lua_pushstring(L, frame ? frame->source : NULL); break;
  default: push_callstack(L, op);
  }
  return 1;
}

static ty_status read_callstack(lua_State *L, const char **lines, int64_t *count) {
  TY_TRY(ty_lua_list_length(L, 3, "it", NULL, count));
  if (*count > DEEPEST_CALLSTACK)
    return TY_INVALID("it has more than %d entries", DEEPEST_CALLSTACK);
  for (int i = 0; i < *count; i++) {
    if (lua_rawgeti(L, 3, i + 1) != LUA_TSTRING)
      return TY_INVALID("entry %d is %s", i + 1, ty_lua_describe(L, -1).text);
    lines[i] = lua_tostring(L, -1);
    if (strlen(lines[i]) != lua_rawlen(L, -1))
      return TY_INVALID("entry %d holds a zero byte", i + 1);
    lua_pop(L, 1);
  }
  return TY_OK;
}

static int set(lua_State *L) {
  lua_settop(L, 3);
  if (check_field(L) != CALLSTACK)
    ty_lua_raise(
        L, ty_fail(TY_PRECONDITION_NOT_MET, "of an op's fields, only callstack can be written"));
  ty_runner *runner;
  ty_op *op = check_op(L, 1, &runner);
  const char *lines[DEEPEST_CALLSTACK];
  int64_t count = 0;
  ty_status status =
      ty_prefix(read_callstack(L, lines, &count), "a callstack is a list of strings: ");
  if (ty_error_is_open(status)) status->kind = TY_PRECONDITION_NOT_MET;
  ty_lua_check(L, status);
  ty_lua_check(L, ty_check_idle(runner->program));
  ty_runner_forget(runner);
  ty_lua_check(L, ty_op_set_callstack(op, lines, count));
  return 0;
}

static int equal(lua_State *L) {
  bool both = ty_lua_test_object(L, 1, TY_LUA_OP_META) && ty_lua_test_object(L, 2, TY_LUA_OP_META);
  lua_pushboolean(L, both && check_op(L, 1, NULL) == check_op(L, 2, NULL));
  return 1;
}

static int to_string(lua_State *L) {
  ty_text text = {0};
  ty_op_write(&text, check_op(L, 1, NULL));
  ty_lua_push_text(L, &text);
  return 1;
}

void ty_lua_open_op(lua_State *L) {
  static const luaL_Reg meta[] = {
      {"__index", get}, {"__newindex", set}, {"__eq", equal}, {"__tostring", to_string}, {0}};
  ty_lua_new_meta(L, TY_LUA_OP_META, "tycho.op", meta);
  lua_pop(L, 1);
}
