#include "src/lua/tensor/unreadable.h"

#include <stdio.h>

#include "src/lua/core/binding.h"

#define META "tycho.unreadable"

// The user values, which are strings. The userdata itself holds the kind of the error.
enum { PATH = 1, NAME, REASON, HINT };

// The userdata keeps the text alive. NULL if there is none.
static const char *part(lua_State *L, int index, int which) {
  lua_getiuservalue(L, index, which);
  const char *text = lua_tostring(L, -1);
  lua_pop(L, 1);
  return text;
}

// Of two operands, either may be the entry.
static int refuse(lua_State *L) {
  int at = luaL_testudata(L, 1, META) ? 1 : 2;
  const ty_error_kind *kind = luaL_checkudata(L, at, META);
  ty_status error = ty_fail(*kind, "the entry '%s' of %s cannot be used: %s", part(L, at, NAME),
                            part(L, at, PATH), part(L, at, REASON));
  ty_lua_raise(L, part(L, at, HINT) ? ty_hint(error, "%s", part(L, at, HINT)) : error);
}

static int to_string(lua_State *L) {
  luaL_checkudata(L, 1, META);
  lua_pushfstring(L, "unreadable: %s", part(L, 1, REASON));
  return 1;
}

static void push_metatable(lua_State *L) {
  static const char *const uses[] = {"__index", "__newindex", "__call", "__len",    "__pairs",
                                     "__unm",   "__add",      "__sub",  "__mul",    "__div",
                                     "__idiv",  "__mod",      "__pow",  "__concat", "__lt",
                                     "__le",    "__band",     "__bor",  "__bxor",   "__bnot"};
  luaL_newmetatable(L, META);
  // Each time, since the functions belong to one opening of the library.
  for (size_t i = 0; i < TY_COUNT(uses); i++)
    ty_lua_add_functions(L, (luaL_Reg[]){{uses[i], refuse}, {0}});
  ty_lua_add_functions(L, (luaL_Reg[]){{"__tostring", to_string}, {0}});
}

void ty_lua_push_unreadable(lua_State *L, const char *path, const char *name,
                            const ty_error *fault) {
  const char *parts[] = {
      [PATH] = path, [NAME] = name, [REASON] = fault->message, [HINT] = fault->hint};
  *(ty_error_kind *)lua_newuserdatauv(L, sizeof fault->kind, HINT) = fault->kind;
  for (int which = PATH; which <= HINT; which++) {
    lua_pushstring(L, parts[which]);
    lua_setiuservalue(L, -2, which);
  }
  push_metatable(L);
  lua_setmetatable(L, -2);
}

bool ty_lua_describe_unreadable(lua_State *L, int index, ty_phrase *shown) {
  if (!lua_checkstack(L, 2) || luaL_getmetafield(L, index, "__index") == LUA_TNIL) return false;
  bool is_entry = lua_tocfunction(L, -1) == refuse;
  lua_pop(L, 1);
  if (!is_entry || lua_type(L, index) != LUA_TUSERDATA) return false;
  snprintf(shown->text, sizeof shown->text, "the unreadable entry '%.80s' (%.120s)",
           part(L, index, NAME), part(L, index, REASON));
  return true;
}

int ty_lua_why_unreadable(lua_State *L) {
  lua_pushstring(L, luaL_testudata(L, 1, META) ? part(L, 1, REASON) : NULL);
  return 1;
}
