// The part of a tokenizer that is written in C, for lua/tycho/tokenizer.lua. Ids count from 0.
#include "src/formats/tokenizer/batch.h"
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

static int64_t integer_field(lua_State *L, int table, const char *key) {
  lua_getfield(L, table, key);
  int64_t value = lua_tointeger(L, -1);
  lua_pop(L, 1);
  return value;
}

static bool flag_field(lua_State *L, int table, const char *key) {
  lua_getfield(L, table, key);
  bool value = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return value;
}

// These two leave a userdata on the stack, which holds the list.
static void read_texts(lua_State *L, int list, ty_batch *batch) {
  int64_t count = (int64_t)lua_rawlen(L, list);
  ty_chars *texts = lua_newuserdatauv(L, count * sizeof *texts, 0);
  for (int64_t i = 0; i < count; i++, lua_pop(L, 1)) {
    luaL_argexpected(L, lua_rawgeti(L, list, i + 1) == LUA_TSTRING, list, "list of strings");
    texts[i] = check_span(L, -1);
  }
  batch->texts = texts;
  batch->rows = count / batch->texts_in_row;
}

static void read_pieces(lua_State *L, int list, ty_batch *batch) {
  batch->n_pieces = (int)lua_rawlen(L, list);
  ty_piece *pieces = lua_newuserdatauv(L, batch->n_pieces * sizeof *pieces, 0);
  for (int i = 0; i < batch->n_pieces; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, list, i + 1);
    pieces[i] = (ty_piece){(int)integer_field(L, -1, "text"), integer_field(L, -1, "id"),
                           integer_field(L, -1, "type")};
  }
  batch->pieces = pieces;
}

// encode(texts, pieces, settings) gives the ids, the mask and the types. The arguments are those of
// a ty_batch, and the caller has checked them.
static int l_encode(lua_State *L) {
  enum { TEXTS = 2, PIECES, SETTINGS };
  ty_batch batch = {.texts_in_row = 1 + flag_field(L, SETTINGS, "has_pairs"),
                    .room = integer_field(L, SETTINGS, "room"),
                    .literal = flag_field(L, SETTINGS, "literal"),
                    .is_vector = flag_field(L, SETTINGS, "is_vector"),
                    .truncates_left = flag_field(L, SETTINGS, "truncates_left"),
                    .pads_left = flag_field(L, SETTINGS, "pads_left"),
                    .base = integer_field(L, SETTINGS, "base"),
                    .pad_id = integer_field(L, SETTINGS, "pad_id"),
                    .pad_type = integer_field(L, SETTINGS, "pad_type")};
  read_texts(L, TEXTS, &batch);
  read_pieces(L, PIECES, &batch);
  ty_tensor *results[TY_BATCH_RESULTS];
  for (int i = 0; i < TY_BATCH_RESULTS; i++) results[i] = &ty_lua_new_tensor(L)->value.tensor;
  const ty_runtime *runtime = &ty_lua_context(L)->runtime;
  ty_lua_check(
      L, ty_prefix(ty_encode_batch(check_tokenizer(L), runtime, &batch, results), "encode: "));
  ty_lua_account(L);
  return TY_BATCH_RESULTS;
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
