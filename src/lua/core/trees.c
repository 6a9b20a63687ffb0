// Nested tables, for tycho/tree.lua. They are walked in every step of training, and in an order
// that is the same in every process and every locale.
#include <stdlib.h>

#include "src/lua/core/binding.h"
#include "src/lua/core/parts.h"

typedef struct key {
  ty_lua_value value; // the list keeps a string alive
  const char *text;   // NULL for a number
  size_t length;
} key;

static long double number_of(const key *k) {
  return k->value.tag == TY_LUA_INTEGER ? (long double)k->value.integer : k->value.number;
}

static int compare(const void *first, const void *second) {
  const key *a = first, *b = second;
  if (!a->text && !b->text) return (number_of(a) > number_of(b)) - (number_of(a) < number_of(b));
  if (!a->text || !b->text) return a->text ? 1 : -1;
  int order = memcmp(a->text, b->text, TY_MIN(a->length, b->length));
  return order ? order : (a->length > b->length) - (a->length < b->length);
}

// Pushes a list of the numbers and then the strings among the keys of the table on top of the
// stack. Other keys are left out, or refused in the name of `call`.
static void push_keys(lua_State *L, const char *call) {
  enum { FEW = 32 };
  int table = lua_gettop(L), list = table + 1;
  int64_t count = 0;
  bool is_list = ty_lua_list_of(ty_lua_value_at(L, table), &count);
  lua_createtable(L, is_list ? (int)count : 4, 0);
  for (int64_t i = 1; i <= count && is_list; i++) {
    lua_pushinteger(L, i);
    lua_rawseti(L, list, i);
  }
  if (is_list) return;
  count = 0;
  for (lua_pushnil(L); lua_next(L, table);) {
    lua_copy(L, -2, -1);
    if (lua_isstring(L, -1)) lua_rawseti(L, list, ++count);
    else if (!call) lua_pop(L, 1);
    else
      ty_lua_raise(
          L, ty_prefix(ty_lua_mismatch(L, -1, "each key", "a string or a number"), "%s: ", call));
  }
  key few[FEW], *keys = count <= FEW ? few : lua_newuserdatauv(L, count * sizeof *keys, 0);
  for (key *k = keys; k < keys + count; k++, lua_pop(L, 1)) {
    bool is_string = lua_rawgeti(L, list, k - keys + 1) == LUA_TSTRING;
    k->value = *ty_lua_value_at(L, -1);
    k->text = is_string ? lua_tolstring(L, -1, &k->length) : NULL;
  }
  qsort(keys, count, sizeof *keys, compare);
  for (int64_t i = 0; i < count; i++) { // nothing is allocated, so no string is collected meanwhile
    ty_lua_push(L, &keys[i].value);
    lua_rawseti(L, list, i + 1);
  }
  lua_settop(L, list);
}

static int l_keys(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  lua_settop(L, 1);
  push_keys(L, NULL);
  return 1;
}

// The stack of `flatten`.
enum { CALL = 1, ROOT, KEEPS_MODULES, LEAVES, PATHS };
enum { DEEPEST = 64 };

typedef struct walk {
  lua_Integer count;
  const void *open[DEEPEST];
} walk;

static bool is_module(lua_State *L, int index) {
  if (luaL_getmetafield(L, index, "__call") == LUA_TNIL) return false;
  bool found = lua_tocfunction(L, -1) == ty_lua_call_module;
  lua_pop(L, 1);
  return found;
}

// An optimizer has no fields of its own, and would pass for an empty table.
static bool is_leaf(lua_State *L, int index) {
  if (!lua_istable(L, index)) return true;
  int type = luaL_getmetafield(L, index, "__name");
  bool is_optimizer = type == LUA_TSTRING && strcmp(lua_tostring(L, -1), "tycho.optimizer") == 0;
  if (type != LUA_TNIL) lua_pop(L, 1);
  return is_optimizer || (lua_toboolean(L, KEEPS_MODULES) && is_module(L, index));
}

// Lua takes longer to write a number than this file takes for all else about a leaf.
static void push_key_as_text(lua_State *L, int index) {
  lua_Integer number = lua_isinteger(L, index) ? lua_tointeger(L, index) : 0;
  char digits[24], *end = digits + sizeof digits, *first = end;
  for (; number > 0; number /= 10) *--first = (char)('0' + number % 10);
  if (first < end) lua_pushlstring(L, first, end - first);
  else if (lua_type(L, index) == LUA_TSTRING) lua_pushvalue(L, index);
  else luaL_tolstring(L, index, NULL);
}

static void open_table(lua_State *L, walk *w, int depth, int table, int path) {
  const char *call = lua_tostring(L, CALL);
  for (int i = 0; i < depth; i++)
    if (w->open[i] == lua_topointer(L, table))
      ty_lua_raise(L, TY_INVALID("%s: the table is cyclic at '%s'", call, lua_tostring(L, path)));
  if (depth == DEEPEST)
    ty_lua_raise(L, TY_INVALID("%s: tables are nested over %d deep", call, DEEPEST));
  w->open[depth] = lua_topointer(L, table);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
}

// Replaces a value and its path, on top of the stack, with its structure.
static void flatten(lua_State *L, walk *w, int depth) {
  int path = lua_gettop(L), value = path - 1, source = path + 1, keys = path + 2, copy = path + 3;
  if (is_leaf(L, value)) {
    lua_rawseti(L, PATHS, ++w->count);
    lua_rawseti(L, LEAVES, w->count);
    lua_pushinteger(L, w->count);
    return;
  }
  open_table(L, w, depth, value, path);
  bool has_parameters = is_module(L, value);
  if (has_parameters) lua_getfield(L, value, "parameters");
  lua_pushvalue(L, value);
  if (has_parameters) lua_call(L, 1, 1);
  if (!lua_istable(L, source))
    ty_lua_raise(L, ty_lua_mismatch(L, source, "what m:parameters gives", "a table"));
  push_keys(L, lua_tostring(L, CALL));
  int count = (int)lua_rawlen(L, keys), listed = (int)TY_MIN(lua_rawlen(L, source), (size_t)count);
  lua_createtable(L, listed, count - listed);
  for (int i = 1; i <= count; i++) {
    lua_rawgeti(L, keys, i);
    lua_pushvalue(L, -1);
    lua_rawget(L, source);
    bool has_outer = lua_rawlen(L, path) > 0;
    if (has_outer) lua_pushvalue(L, path);
    if (has_outer) lua_pushliteral(L, ".");
    push_key_as_text(L, copy + 1);
    if (has_outer) lua_concat(L, 3);
    flatten(L, w, depth + 1);
    lua_rawset(L, copy);
  }
  lua_replace(L, value);
  lua_settop(L, value);
}

// flatten(call, root, keeps_modules) gives the leaves, their paths, and the tree with the number of
// each leaf in its place.
static int l_flatten(lua_State *L) {
  luaL_checkstring(L, CALL);
  lua_settop(L, KEEPS_MODULES);
  int expected = lua_istable(L, ROOT) ? (int)TY_MIN(lua_rawlen(L, ROOT), 1024) : 1;
  lua_createtable(L, expected, 0);
  lua_createtable(L, expected, 0);
  lua_pushvalue(L, ROOT);
  lua_pushliteral(L, "");
  walk w;
  w.count = 0;
  flatten(L, &w, 0);
  return 3;
}

void ty_lua_open_trees(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"keys", l_keys}, {"flatten", l_flatten}, {0}});
}
