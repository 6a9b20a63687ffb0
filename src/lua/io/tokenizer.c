// The part of a tokenizer that is written in C, for lua/tycho/tokenizer.lua. Ids count from 0.
#include "src/formats/tokenizer/tokenizer.h"
#include "src/lua/core/parts.h"
#include "src/lua/io/json_value.h"

#define TOKENIZER "tycho.vocabulary"

static ty_tokenizer *check_tokenizer(lua_State *L) {
  ty_tokenizer **tokenizer = luaL_checkudata(L, 1, TOKENIZER);
  if (!*tokenizer) ty_lua_raise(L, ty_lua_finalized("tokenizer"));
  return *tokenizer;
}

static ty_chars check_span(lua_State *L, int index) {
  ty_chars text;
  text.data = luaL_checklstring(L, index, &text.length);
  return text;
}

// Takes valid UTF-8, and gives a list. The third argument says that special tokens are only text.
static int l_encode(lua_State *L) {
  ty_tokenizer *tokenizer = check_tokenizer(L);
  ty_chars text = check_span(L, 2);
  // Made first: a finalizer that ran now could use the tokenizer, and replace its ids.
  lua_newtable(L);
  const ty_token_ids *ids;
  ty_status status = ty_tokenizer_encode(tokenizer, text, lua_toboolean(L, 3), &ids);
  ty_lua_check(L, ty_prefix(status, "encode: "));
  for (size_t i = 0; i < ids->count; i++) {
    lua_pushinteger(L, ids->items[i]);
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
  return 1;
}

// The text of an id, whether it is special, and for an added token "added", or "both" if it is the
// model's too. Nothing for an unknown id.
static int l_token(lua_State *L) {
  const ty_token *token = ty_tokenizer_token(check_tokenizer(L), luaL_checkinteger(L, 2));
  if (!token) return 0;
  lua_pushlstring(L, token->text.data, token->text.length);
  lua_pushboolean(L, token->special);
  lua_pushstring(L, token->is_in_model ? "both" : token->is_added ? "added" : NULL);
  return 3;
}

static int l_find(lua_State *L) {
  const ty_token *token = ty_tokenizer_find(check_tokenizer(L), check_span(L, 2));
  if (token) lua_pushinteger(L, token->id);
  else lua_pushnil(L);
  return 1;
}

static int l_free(lua_State *L) {
  ty_tokenizer **tokenizer = luaL_checkudata(L, 1, TOKENIZER);
  ty_tokenizer_free(*tokenizer);
  *tokenizer = NULL;
  return 0;
}

// Gives the tokenizer, its size, and a table with the parts of the file that Lua reads.
static int l_read_tokenizer(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"encode", l_encode}, {"token", l_token}, {"find", l_find}, {"__gc", l_free}, {0}};
  static const char *const parts[] = {"post_processor", "decoder", "padding"};
  const char *path = luaL_checkstring(L, 1);
  ty_lua_permit(L, TYCHO_ALLOW_FILES, "tokenizer");
  json_t **file = ty_lua_hold_json(L);
  ty_tokenizer **tokenizer = ty_lua_new_handle(L, TOKENIZER, methods);
  ty_lua_check(L, ty_prefix(ty_tokenizer_load(path, tokenizer, file), "tokenizer: %s: ", path));
  lua_pushinteger(L, (lua_Integer)ty_tokenizer_size(*tokenizer));
  lua_newtable(L);
  for (size_t i = 0; i < TY_COUNT(parts); i++) {
    ty_lua_push_json(L, json_object_get(*file, parts[i]));
    lua_setfield(L, -2, parts[i]);
  }
  return 3;
}

void ty_lua_open_tokenizer(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"read_tokenizer", l_read_tokenizer}, {0}});
}
