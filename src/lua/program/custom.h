// What the files about custom ops share.
#pragma once

#include "src/lua/core/binding.h"

// An op that is written in Lua. Programs count references to this struct. Its Lua functions belong
// to its userdata, which programs keep alive through Lua references, so the functions can refer to
// a program and still be collected.
typedef struct ty_custom {
  ty_hosted hosted;
  ty_op_def def;
  ty_kernel kernel;
  ty_lua_state *state;
  ty_tensor random; // the random state after its last sample, until the run ends
  char name[];
} ty_custom;

// The attributes of the op. One without inputs has a constant for an operand, as only constants
// and variables have none.
TY_NAME_ATTRS(custom, self, dtype, shape, no_inputs);

// Positions in the list of functions that tycho/hosted.lua gives, which wrap the user's.
typedef enum ty_custom_part {
  TY_CUSTOM_INFER = 1,
  TY_CUSTOM_KERNEL,
  TY_CUSTOM_GRAD
} ty_custom_part;

// Calls a part with the arguments that `push` pushes and counts; it may raise. On success the one
// result is on top of the stack. Never raises.
ty_status ty_custom_call(lua_State *L, const ty_custom *custom, ty_custom_part part,
                         int (*push)(lua_State *L, const void *what), const void *what);
void ty_custom_grad(ty_builder *b, const ty_grad *g);
