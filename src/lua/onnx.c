#include "src/lua/binding.h"

void ty_lua_open_onnx(lua_State *L) {}
