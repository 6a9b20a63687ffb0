#include "src/lua/binding.h"

void ty_lua_open_hub(lua_State *L) {}
