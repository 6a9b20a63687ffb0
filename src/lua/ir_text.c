#include "src/lua/binding.h"

void ty_lua_open_ir_text(lua_State *L) {}
