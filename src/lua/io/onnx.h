// What the two files of ONNX's binding share.
#pragma once

#include "src/lua/core/binding.h"

// onnx_read(kind, path) and onnx_decode(kind, bytes) give a message as a table; `kind` is
// "ModelProto", "TensorProto" or "AttributeProto". onnx_encode(kind, table) gives bytes.
int ty_lua_onnx_read(lua_State *L);
int ty_lua_onnx_decode(lua_State *L);
int ty_lua_onnx_encode(lua_State *L);
