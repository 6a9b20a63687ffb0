#include "agent.h"

#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <string.h>
#include <tycho_lua.h>

enum { LONGEST_SCRIPT = 64 << 10, TENSOR_BYTES = 16 << 20, INSTRUCTIONS_A_CALL = 10000000 };

void agent_close(agent *a) {
  if (a->L) lua_close(a->L);
  a->L = NULL;
}

static bool dismiss(agent *a, const char *reason) {
  printf("\n%s is out:\n%s\n\n", a->path, reason);
  agent_close(a);
  return false;
}

static bool check(agent *a, tycho_error *error) {
  if (!error) return true;
  dismiss(a, tycho_error_report(error));
  tycho_error_free(error);
  return false;
}

static void out_of_time(lua_State *L, lua_Debug *event) { luaL_error(L, "it takes too long"); }

static bool call(agent *a, int arguments) {
  lua_sethook(a->L, out_of_time, LUA_MASKCOUNT, INSTRUCTIONS_A_CALL);
  return lua_pcall(a->L, arguments, 1, 0) == LUA_OK || check(a, tycho_lua_to_error(a->L, -1));
}

// No io, os, debug or package, and nothing that loads code.
static void open_libraries(lua_State *L) {
  luaL_requiref(L, LUA_GNAME, luaopen_base, true);
  luaL_requiref(L, LUA_MATHLIBNAME, luaopen_math, true);
  luaL_requiref(L, LUA_STRLIBNAME, luaopen_string, true);
  luaL_requiref(L, LUA_TABLIBNAME, luaopen_table, true);
  for (const char **name = (const char *[]){"load", "loadfile", "dofile", NULL}; *name; name++) {
    lua_pushnil(L);
    lua_setglobal(L, *name);
  }
  lua_settop(L, 0);
}

static bool run_script(agent *a) {
  char text[LONGEST_SCRIPT];
  FILE *file = fopen(a->path, "rb");
  if (!file) return dismiss(a, "it cannot be opened");
  size_t size = fread(text, 1, sizeof text, file);
  fclose(file);
  if (size == sizeof text) return dismiss(a, "it is too long");
  return check(a, tycho_lua_load(a->L, a->path, text, size)) && call(a, 0) &&
         (lua_istable(a->L, 1) || dismiss(a, "it must return a table with `act` and `learn`"));
}

bool agent_open(agent *a, const char *path) {
  *a = (agent){path, luaL_newstate()};
  if (!a->L) return dismiss(a, "there is no memory for it");
  open_libraries(a->L);
  if (!check(a, tycho_lua_open(a->L, 0))) return false; // no files, network, plug-ins or compiler
  lua_setglobal(a->L, "ty");
  tycho_context *context = tycho_lua_context(a->L);
  return check(a, tycho_limit_threads(context, 1)) &&
         check(a, tycho_limit_memory(context, TENSOR_BYTES)) && run_script(a);
}

static void push_function(agent *a, const char *name) {
  lua_settop(a->L, 1);
  lua_pushstring(a->L, name);
  lua_rawget(a->L, 1); // a metamethod could raise, and nothing here would catch it
}

static bool push_rows(agent *a, const float *data, int width) {
  tycho_type type = {TYCHO_F32, 2, {BALLS, width}};
  tycho_tensor *tensor;
  bool pushed = check(a, tycho_tensor_copy(tycho_lua_context(a->L), &type, data, &tensor)) &&
                check(a, tycho_lua_push_tensor(a->L, tensor));
  tycho_tensor_free(tensor);
  return pushed;
}

bool agent_act(agent *a, float balls[BALLS][2], float stands[BALLS]) {
  tycho_tensor *answer;
  push_function(a, "act");
  if (!push_rows(a, balls[0], 2) || !call(a, 1) ||
      !check(a, tycho_lua_to_tensor(a->L, -1, &answer)))
    return false;
  tycho_type type = tycho_tensor_type(answer);
  bool fits =
      type.dtype == TYCHO_F32 && type.rank == 2 && type.shape[0] == BALLS && type.shape[1] == 1;
  if (fits) memcpy(stands, tycho_tensor_data(answer), BALLS * sizeof *stands);
  tycho_tensor_free(answer);
  return fits || dismiss(a, "`act` must give a column of f32, with a row for each ball");
}

bool agent_learn(agent *a, float balls[BALLS][2], const float arrivals[BALLS]) {
  push_function(a, "learn");
  return push_rows(a, balls[0], 2) && push_rows(a, arrivals, 1) && call(a, 2);
}
