// What the binding does differently while a profile is open, as `context.observer` tells.
#pragma once

#include "src/lua/core/binding.h"

// The caller's line and layer, for an eager builder. These two never raise.
ty_origin ty_lua_profile_origin(lua_State *L);
ty_status ty_lua_profile_run(lua_State *L, ty_runner *runner, const ty_request *request,
                             ty_tensor *results);
