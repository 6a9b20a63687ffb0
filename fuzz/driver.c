// Joins libFuzzer to the targets in fuzz/targets.lua, of which TYCHO_FUZZ_TARGET names one.
#include <lualib.h> // before the binding's weak declarations, which would not make the linker keep Lua
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

#include "src/formats/file.h"
#include "src/lua/host/embedded.h"
#include "src/lua/host/host.h"

enum { TENSOR_BYTES = 4 << 20, RUN_MICROSECONDS = 50000, LINE_COUNTERS = 1 << 14 };
enum { DESCRIBE = 1, TARGET }; // what stays on the stack

// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier): libFuzzer's and ld's
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
ty_status __real_ty_file_open(const char *path, int threads, ty_file *file);

static lua_State *state;
static tycho_context *context;

// Much of the reading of ONNX and of tokenizers is Lua, whose lines guide the search through these.
__attribute__((section("__libfuzzer_extra_counters"))) static uint8_t lines[LINE_COUNTERS];

static void count_line(lua_State *L, lua_Debug *frame) {
  lua_getinfo(L, "S", frame);
  size_t function = frame->srclen * 7919 + (size_t)frame->lastlinedefined * 613;
  lines[(function + frame->currentline) % LINE_COUNTERS] = 1;
}

// A small file is read into a larger block, in which a read past its end would go unseen.
ty_status __wrap_ty_file_open(const char *path, int threads, ty_file *file) {
  TY_TRY(__real_ty_file_open(path, threads, file));
  void *exact = file->held ? ty_alloc(file->held) : NULL;
  if (!exact) return TY_OK;
  memcpy(exact, file->bytes, file->held);
  ty_free((void *)file->bytes);
  file->bytes = exact;
  return TY_OK;
}

static void interrupt(int number) {
  tycho_interrupt(context); // NOLINT(bugprone-signal-handler): it is made for this
}

// briefly(f, ...) is pcall, with an interrupt after a share of processor time.
static int l_briefly(lua_State *L) {
  struct timeval share = {.tv_usec = RUN_MICROSECONDS};
  setitimer(ITIMER_VIRTUAL, &(struct itimerval){share, share}, NULL);
  int status = lua_pcall(L, lua_gettop(L) - 1, 1, 0);
  setitimer(ITIMER_VIRTUAL, &(struct itimerval){0}, NULL);
  context->core->interrupt = false;
  lua_pushboolean(L, status == LUA_OK);
  lua_insert(L, -2);
  return 2;
}

// traced(f, ...) is pcall, in which the lines of Lua count as coverage.
static int l_traced(lua_State *L) {
  lua_sethook(L, count_line, LUA_MASKLINE, 0);
  int status = lua_pcall(L, lua_gettop(L) - 1, 1, 0);
  lua_sethook(L, NULL, 0, 0);
  lua_pushboolean(L, status == LUA_OK);
  lua_insert(L, -2);
  return 2;
}

// mutate(bytes, room) gives them after one of libFuzzer's own changes.
static int l_mutate(lua_State *L) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 1, &size);
  size_t room = TY_MAX(size, (size_t)luaL_checkinteger(L, 2));
  uint8_t *copy = memcpy(lua_newuserdatauv(L, room, 0), bytes, size);
  lua_pushlstring(L, (char *)copy, LLVMFuzzerMutate(copy, size, room));
  return 1;
}

static int describe(lua_State *L) {
  luaL_traceback(L, L, luaL_tolstring(L, 1, NULL), 1);
  return 1;
}

// libFuzzer keeps the input of a process that aborts.
static void check(int status) {
  if (status == LUA_OK) return;
  fprintf(stderr, "FINDING: %s\n", lua_tostring(state, -1));
  abort();
}

// Whatever is still allocated after this is a leak.
static void close_state(void) { lua_close(state); }

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  lua_State *L = state = luaL_newstate();
  luaL_openlibs(L);
  ty_lua_preload(L);
  lua_gc(L, LUA_GCGEN, 0, 0);
  lua_settop(L, 0);
  lua_pushcfunction(L, describe);
  check(luaL_loadfile(L, "fuzz/main.lua"));
  lua_newtable(L);
  luaL_setfuncs(
      L, (luaL_Reg[]){{"briefly", l_briefly}, {"traced", l_traced}, {"mutate", l_mutate}, {0}}, 0);
  check(lua_pcall(L, 1, 1, DESCRIBE));
  context = tycho_lua_context(L);
  tycho_error_free(tycho_limit_memory(context, TENSOR_BYTES));
  sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = interrupt, .sa_flags = SA_RESTART}, NULL);
  atexit(close_state);
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  lua_getfield(state, TARGET, "try");
  lua_pushlstring(state, (const char *)data, size);
  check(lua_pcall(state, 1, 0, DESCRIBE));
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  lua_getfield(state, TARGET, "change");
  lua_pushlstring(state, (const char *)data, size);
  lua_pushinteger(state, (lua_Integer)room);
  lua_pushinteger(state, seed);
  check(lua_pcall(state, 3, 1, DESCRIBE));
  const char *changed = lua_tolstring(state, -1, &size);
  size = TY_MIN(size, room);
  memcpy(data, changed, size);
  lua_pop(state, 1);
  return size;
}
// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier)
