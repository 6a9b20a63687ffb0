// The tycho command: Lua 5.4 with the library inside.
#include <lualib.h>
#include <stdio.h>
#include <unistd.h>

#include "src/cli/allocator.h"
#include "src/cli/embedded.h"
#include "src/lua/binding.h"

static const char usage[] = "usage: tycho [options] [script [arguments]]\n"
                            "  -e CODE        run CODE\n"
                            "  -v, --version  print the version\n"
                            "  -h, --help     print this\n"
                            "  --             end the options\n"
                            "  -              run standard input\n";

enum { EXIT_USAGE = 2 };

typedef struct command {
  int argc;
  char **argv;
  int script; // its index in argv, or argc
} command;

static int load_embedded(lua_State *L) {
  const ty_embedded_module *module = lua_touserdata(L, lua_upvalueindex(1));
  if (luaL_loadbufferx(L, (const char *)module->source, module->size, module->chunk_name, "t") !=
      LUA_OK)
    return lua_error(L);
  lua_insert(L, 1);
  lua_call(L, lua_gettop(L) - 1, 1);
  return 1;
}

static void preload(lua_State *L) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  lua_pushcfunction(L, luaopen_tycho_core);
  lua_setfield(L, -2, "tycho.core");
  for (const ty_embedded_module *module = ty_embedded_modules; module->name; module++) {
    lua_pushlightuserdata(L, (void *)module);
    lua_pushcclosure(L, load_embedded, 1);
    lua_setfield(L, -2, module->name);
  }
  lua_pop(L, 1);
}

// An error object has its own report; anything else gets a traceback.
static int describe_error(lua_State *L) {
  if (luaL_callmeta(L, 1, "__tostring") && lua_isstring(L, -1)) return 1;
  luaL_traceback(L, L, luaL_tolstring(L, 1, NULL), 1);
  return 1;
}

static void set_arg(lua_State *L, const command *c) {
  lua_newtable(L);
  for (int i = 0; i < c->argc; i++) {
    lua_pushstring(L, c->argv[i]);
    lua_rawseti(L, -2, i - (c->script < c->argc ? c->script : 0));
  }
  lua_setglobal(L, "arg");
}

static void run_file(lua_State *L, const command *c) {
  bool from_input = c->script == c->argc || strcmp(c->argv[c->script], "-") == 0;
  if (luaL_loadfile(L, from_input ? NULL : c->argv[c->script]) != LUA_OK) lua_error(L);
  luaL_checkstack(L, c->argc, "too many arguments");
  for (int i = c->script + 1; i < c->argc; i++) lua_pushstring(L, c->argv[i]);
  lua_call(L, TY_MAX(c->argc - c->script - 1, 0), 0);
}

static int run(lua_State *L) {
  const command *c = lua_touserdata(L, 1);
  bool ran_code = false;
  luaL_openlibs(L);
  preload(L);
  set_arg(L, c);
  lua_gc(L, LUA_GCGEN, 0, 0);
  for (int i = 1; i < c->script; i++) {
    if (strcmp(c->argv[i], "-e") != 0) continue;
    const char *code = c->argv[++i];
    if (luaL_loadbuffer(L, code, strlen(code), "=(command line)") != LUA_OK) lua_error(L);
    lua_call(L, 0, 0);
    ran_code = true;
  }
  if (c->script < c->argc || !ran_code) run_file(L, c);
  return 0;
}

// Warnings, such as errors in finalizers, are silent until a script asks with warn("@on").
static void warn(void *is_on, const char *message, int goes_on) {
  if (!goes_on && message[0] == '@') *(bool *)is_on = strcmp(message, "@on") == 0;
  else if (*(bool *)is_on) fprintf(stderr, "%s%s", message, goes_on ? "" : "\n");
}

static bool is_option(const char *argument, const char *brief, const char *full) {
  return strcmp(argument, brief) == 0 || strcmp(argument, full) == 0;
}

// Finds the script. Gives an exit status if there is nothing to run, and else -1.
static int read_options(command *c) {
  for (c->script = 1; c->script < c->argc; c->script++) {
    const char *option = c->argv[c->script];
    if (option[0] != '-' || !option[1]) break;
    if (strcmp(option, "--") == 0) return c->script++, -1;
    if (is_option(option, "-h", "--help")) return fputs(usage, stdout), 0;
    if (is_option(option, "-v", "--version"))
      return puts("Tycho " TY_VERSION " (" LUA_RELEASE ")"), 0;
    if (strcmp(option, "-e") == 0 && ++c->script < c->argc) continue;
    fprintf(stderr, "tycho: %s '%s'\n%s", strcmp(option, "-e") ? "unknown option" : "no code after",
            option, usage);
    return EXIT_USAGE;
  }
  return c->argc == 1 && isatty(STDIN_FILENO) ? (fputs(usage, stderr), EXIT_USAGE) : -1;
}

int main(int argc, char **argv) {
  command c = {argc, argv, 0};
  int status = read_options(&c);
  if (status >= 0) return status;
  ty_cli_allocator allocator = {0};
  lua_State *L = lua_newstate(ty_cli_allocate, &allocator);
  if (!L) return fputs("tycho: not enough memory\n", stderr), 1;
  bool warns = false;
  lua_setwarnf(L, warn, &warns);
  lua_pushcfunction(L, describe_error);
  lua_pushcfunction(L, run);
  lua_pushlightuserdata(L, &c);
  bool failed = lua_pcall(L, 1, 0, 1) != LUA_OK;
  if (failed) fflush(stdout), fprintf(stderr, "%s\n", lua_tostring(L, -1));
  lua_close(L);
  ty_cli_allocator_free(&allocator);
  return failed;
}
