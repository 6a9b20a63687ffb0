// A host of libtycho that has no Lua: it prints what tycho_lua.h then says.
#include <stdio.h>
#include <tycho_lua.h>

int main(void) {
  struct lua_State *unseen = (struct lua_State *)&(long){0};
  tycho_context *context;
  if (tycho_context_new(&context) || tycho_lua_context(unseen)) return 1;
  tycho_context_free(context);
  tycho_error *error = tycho_lua_open(unseen, 0);
  puts(tycho_error_report(error));
  tycho_error_free(error);
  return 0;
}
