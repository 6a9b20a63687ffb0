// The keys of a table, in an order that is the same in every process and every locale.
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

// keys(t) lists the numbers and then the strings among the keys.
static int l_keys(lua_State *L) {
  enum { TABLE = 1, LIST, FEW = 32 };
  luaL_checktype(L, TABLE, LUA_TTABLE);
  lua_settop(L, TABLE);
  int64_t count = 0;
  bool is_list = ty_lua_list_of(ty_lua_value_at(L, TABLE), &count);
  lua_createtable(L, is_list ? (int)count : 4, 0);
  for (int64_t i = 1; i <= count && is_list; i++) {
    lua_pushinteger(L, i);
    lua_rawseti(L, LIST, i);
  }
  if (is_list) return 1;
  count = 0;
  for (lua_pushnil(L); lua_next(L, TABLE);) {
    lua_copy(L, -2, -1);
    if (lua_isstring(L, -1)) lua_rawseti(L, LIST, ++count);
    else lua_pop(L, 1);
  }
  key few[FEW], *keys = count <= FEW ? few : lua_newuserdatauv(L, count * sizeof *keys, 0);
  for (key *k = keys; k < keys + count; k++, lua_pop(L, 1)) {
    bool is_string = lua_rawgeti(L, LIST, k - keys + 1) == LUA_TSTRING;
    k->value = *ty_lua_value_at(L, -1);
    k->text = is_string ? lua_tolstring(L, -1, &k->length) : NULL;
  }
  qsort(keys, count, sizeof *keys, compare);
  for (int64_t i = 0; i < count; i++) { // nothing is allocated, so no string is collected meanwhile
    ty_lua_push(L, &keys[i].value);
    lua_rawseti(L, LIST, i + 1);
  }
  lua_settop(L, LIST);
  return 1;
}

void ty_lua_open_keys(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"keys", l_keys}, {0}});
}
