#include "src/lua/binding.h"

void ty_lua_open_tokenizer(lua_State *L) {}
