// ty.load_plugin.
#include "src/api/plugin.h"

#include "src/lua/core/binding.h"
#include "src/lua/core/parts.h"

// load_plugin(path) gives a table of the plug-in's ops.
static int l_load_plugin(lua_State *L) {
  ty_lua_context(L);
  ty_lua_permit(L, TYCHO_ALLOW_PLUGINS, "load_plugin");
  const char *path = ty_lua_check_name(L, 1, "load_plugin: the path");
  const tycho_plugin *plugin;
  ty_lua_check(L, ty_prefix(ty_load_plugin(path, &plugin), "load_plugin: "));
  lua_newtable(L);
  for (const tycho_op *op = plugin->ops; op && op->name; op++)
    ty_lua_set_op(L, lua_gettop(L), ty_plugin_op_find(op->name));
  return 1;
}

void ty_lua_open_plugin(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"load_plugin", l_load_plugin}, {0}});
}
