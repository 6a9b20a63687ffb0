// Restoring what runs of a program change: variables, the random state and positions in data sets.
#include "src/build/initial.h"
#include "src/lua/core/binding.h"
#include "src/lua/core/parts.h"
#include "src/ops/reader.h"

#define META "tycho.snapshot"

typedef struct saved_variable {
  ty_variable *variable;
  ty_tensor value;
  uint64_t first_version, version; // when it was saved, and last rewound
} saved_variable;

typedef struct saved_reader {
  ty_reader *reader;
  ty_position at;
} saved_reader;

typedef struct snapshot {
  TY_VEC(saved_variable) variables;
  TY_VEC(saved_reader) readers;
} snapshot;

static void save_variable(lua_State *L, snapshot *s, ty_variable *variable) {
  ty_lua_check(L, ty_draw(ty_lua_context(L), variable));
  if (!TY_VEC_RESERVE(&s->variables, s->variables.count + 1)) ty_lua_raise(L, ty_out_of_memory());
  variable->references++;
  s->variables.items[s->variables.count++] = (saved_variable){
      variable, ty_tensor_share(&variable->value), variable->version, variable->version};
}

static void save_reader(lua_State *L, snapshot *s, ty_reader *reader) {
  if (!TY_VEC_RESERVE(&s->readers, s->readers.count + 1)) ty_lua_raise(L, ty_out_of_memory());
  reader->hosted.references++;
  s->readers.items[s->readers.count++] =
      (saved_reader){reader, {reader->at.done, ty_tensor_share(&reader->at.order)}};
}

// snapshot(program, more) gives a value that puts all back when it is closed. `more` is a list of
// other variables.
static int l_snapshot(lua_State *L) {
  const ty_program *program = ty_lua_check_program(L, "profile")->program;
  luaL_checktype(L, 2, LUA_TTABLE);
  snapshot *s = memset(lua_newuserdatauv(L, sizeof *s, 0), 0, sizeof *s);
  luaL_setmetatable(L, META);
  for (size_t i = 0; i < program->variables.count; i++)
    save_variable(L, s, program->variables.items[i]);
  for (int i = 1; i <= (int)lua_rawlen(L, 2); i++) {
    lua_rawgeti(L, 2, i);
    const ty_lua_tensor *x = ty_lua_test_tensor(L, -1);
    if (x && x->variable) save_variable(L, s, x->variable);
    lua_pop(L, 1);
  }
  for (const ty_op *op = program->body.first; op; op = ty_op_following(op))
    if (ty_reader_of(op)) save_reader(L, s, ty_reader_of(op));
  return 1;
}

static void rewind_reader(const saved_reader *saved) {
  ty_tensor_release(&saved->reader->at.order);
  saved->reader->at = (ty_position){saved->at.done, ty_tensor_share(&saved->at.order)};
}

// A copy, so that the next run is like any step of training: it writes over the variable, and finds
// no packed form of it.
static ty_status rewind_variable(const ty_runtime *runtime, saved_variable *saved) {
  if (saved->variable->version == saved->version) return TY_OK;
  ty_tensor copy = {saved->value.type};
  if (copy.type.kind == TY_DENSE) {
    TY_TRY(ty_tensor_allocate(runtime->heap, &copy));
    ty_copy(runtime, &copy, &saved->value);
  } else {
    copy = ty_tensor_share(&saved->value);
  }
  ty_variable_set(saved->variable, copy);
  saved->version = saved->variable->version;
  return TY_OK;
}

static int l_rewind(lua_State *L) {
  snapshot *s = luaL_checkudata(L, 1, META);
  const ty_runtime *runtime = &ty_lua_context(L)->runtime;
  for (size_t i = 0; i < s->readers.count; i++) rewind_reader(&s->readers.items[i]);
  for (size_t i = 0; i < s->variables.count; i++)
    ty_lua_check(L, rewind_variable(runtime, &s->variables.items[i]));
  return 0;
}

static int restore(lua_State *L) {
  snapshot *s = luaL_checkudata(L, 1, META);
  while (s->variables.count) {
    saved_variable saved = TY_VEC_POP(&s->variables);
    if (saved.variable->version == saved.first_version) ty_tensor_release(&saved.value);
    else ty_variable_set(saved.variable, saved.value);
    ty_variable_release(saved.variable);
  }
  while (s->readers.count) {
    saved_reader saved = TY_VEC_POP(&s->readers);
    rewind_reader(&saved);
    ty_tensor_release(&saved.at.order);
    ty_hosted_release(&saved.reader->hosted);
  }
  TY_VEC_FREE(&s->variables);
  TY_VEC_FREE(&s->readers);
  return 0;
}

void ty_lua_open_snapshot(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"snapshot", l_snapshot}, {0}});
  luaL_newmetatable(L, META);
  ty_lua_add_functions(
      L, (luaL_Reg[]){{"__gc", restore}, {"__close", restore}, {"rewind", l_rewind}, {0}});
  lua_pushvalue(L, -1);
  lua_setfield(L, -2, "__index");
  lua_pop(L, 1);
}
