#include "src/lua/binding.h"

void ty_lua_open_hosted(lua_State *L) {}
