#include "src/lua/io/json_value.h"

#include "src/formats/json_file.h"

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

static void push_list(lua_State *L, json_t *list) {
  lua_createtable(L, (int)json_array_size(list), 0);
  for (size_t i = 0; i < json_array_size(list); i++) {
    json_t *item = json_array_get(list, i);
    ty_lua_push_json(L, item == json_null() ? json_false() : item);
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
}

static void push_object(lua_State *L, json_t *object) {
  lua_createtable(L, 0, (int)json_object_size(object));
  const char *key;
  json_t *item;
  json_object_foreach(object, key, item) {
    ty_lua_push_json(L, item);
    lua_setfield(L, -2, key);
  }
}

void ty_lua_push_json(lua_State *L, json_t *value) {
  luaL_checkstack(L, 3, NULL);
  switch (value ? json_typeof(value) : JSON_NULL) {
  case JSON_OBJECT: push_object(L, value); break;
  case JSON_ARRAY: push_list(L, value); break;
  case JSON_STRING: lua_pushlstring(L, json_string_value(value), json_string_length(value)); break;
  case JSON_INTEGER: lua_pushinteger(L, json_integer_value(value)); break;
  case JSON_REAL: lua_pushnumber(L, json_real_value(value)); break;
  case JSON_NULL:
    if (ty_json_non_finite(value)) lua_pushnumber(L, *ty_json_non_finite(value));
    else lua_pushnil(L);
    break;
  default: lua_pushboolean(L, json_is_true(value));
  }
}
