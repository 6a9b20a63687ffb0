// Making text fit to be shown or written, for the parts that are written in Lua.
#include "src/base/printable.h"
#include "src/ir/redact.h"
#include "src/lua/core/binding.h"
#include "src/lua/core/parts.h"

// printable(text, keeps_lines) gives the text with escapes for its control codes.
static int l_printable(lua_State *L) {
  size_t length;
  const char *given = luaL_checklstring(L, 1, &length);
  ty_text text = {0};
  ty_text_append_printable(&text, given, length, lua_toboolean(L, 2));
  ty_lua_push_text(L, &text);
  return 1;
}

// quote(text) gives a string as the text of a program has it.
static int l_quote(lua_State *L) {
  size_t length;
  const char *given = luaL_checklstring(L, 1, &length);
  ty_text text = {0};
  ty_text_quote_bytes(&text, given, length);
  ty_lua_push_text(L, &text);
  return 1;
}

static int l_redact_path(lua_State *L) {
  lua_pushstring(L, ty_redact_path(luaL_checkstring(L, 1)));
  return 1;
}

static int l_redact_source(lua_State *L) {
  ty_text text = {0};
  ty_redact_source(&text, luaL_checkstring(L, 1));
  ty_lua_push_text(L, &text);
  return 1;
}

void ty_lua_open_text(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"printable", l_printable},
                                       {"quote", l_quote},
                                       {"redact_path", l_redact_path},
                                       {"redact_source", l_redact_source},
                                       {0}});
}
