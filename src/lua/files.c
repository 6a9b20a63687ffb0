// Reading and writing files.
#include "src/formats/idx.h"
#include "src/lua/binding.h"

static int l_load(lua_State *L) {
  const char *path = ty_lua_check_name(L, 1, "load: the path");
  ty_heap *heap = ty_lua_context(L)->runtime.heap;
  ty_lua_check(L,
               ty_prefix(ty_read_idx(heap, path, &ty_lua_new_tensor(L)->value.tensor), "load: "));
  ty_lua_account(L);
  return 1;
}

void ty_lua_open_files(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"load", l_load}, {0}});
}
