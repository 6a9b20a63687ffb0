#include "src/lua/json_value.h"

#include <math.h>

static int l_release(lua_State *L) {
  json_t **value = luaL_checkudata(L, 1, "tycho.json");
  json_decref(*value);
  *value = NULL;
  return 0;
}

json_t **ty_lua_hold_json(lua_State *L) {
  static const luaL_Reg methods[] = {{"__close", l_release}, {"__gc", l_release}, {0}};
  json_t **value = ty_lua_new_handle(L, "tycho.json", methods);
  lua_toclose(L, -1);
  return value;
}

static void push_real(lua_State *L, double number, bool all_real) {
  if (all_real && fabs(number) < 0x1p53 && number == floor(number))
    lua_pushinteger(L, (lua_Integer)number);
  else lua_pushnumber(L, number);
}

static void push_list(lua_State *L, json_t *list, bool all_real) {
  lua_createtable(L, (int)json_array_size(list), 0);
  for (size_t i = 0; i < json_array_size(list); i++) {
    json_t *item = json_array_get(list, i);
    ty_lua_push_json(L, json_is_null(item) ? json_false() : item, all_real);
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
}

static void push_object(lua_State *L, json_t *object, bool all_real) {
  lua_createtable(L, 0, (int)json_object_size(object));
  const char *key;
  json_t *item;
  json_object_foreach(object, key, item) {
    ty_lua_push_json(L, item, all_real);
    lua_setfield(L, -2, key);
  }
}

void ty_lua_push_json(lua_State *L, json_t *value, bool all_real) {
  luaL_checkstack(L, 3, NULL);
  switch (value ? json_typeof(value) : JSON_NULL) {
  case JSON_OBJECT: push_object(L, value, all_real); break;
  case JSON_ARRAY: push_list(L, value, all_real); break;
  case JSON_STRING: lua_pushlstring(L, json_string_value(value), json_string_length(value)); break;
  case JSON_INTEGER: lua_pushinteger(L, json_integer_value(value)); break;
  case JSON_REAL: push_real(L, json_real_value(value), all_real); break;
  case JSON_NULL: lua_pushnil(L); break;
  default: lua_pushboolean(L, json_is_true(value));
  }
}
