// faulty_lua SCRIPT [ARGUMENT]...: runs a script, which can require "tycho" and the module `host`
// of the functions here.
#include <dirent.h>
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <tycho_lua.h>
#include <unistd.h>
#include <sys/mman.h>

#include "spec/c/faults/faults.h"

int luaopen_tycho_core(lua_State *L);

// A hang is told by processor time, so that a busy machine makes none; a deadlock by the clock.
enum { BUSY_SECONDS = 2, IDLE_SECONDS = 120, GAVE_UP = 99 };

// What a child leaves for its parent, even if it crashes.
static struct {
  long blocks, files;
  char reason[64], note[1 << 16];
} *board;

void show_stack(void) {
  void *frames[32];
  backtrace_symbols_fd(frames, backtrace(frames, 32), STDERR_FILENO);
}

void give_up(const char *reason) {
  snprintf(board->reason, sizeof board->reason, "%s", reason);
  _exit(GAVE_UP);
}

static long count_files(const char *path) {
  long count = 0;
  DIR *folder = opendir(path);
  while (folder && readdir(folder)) count++;
  if (folder) closedir(folder);
  return count;
}

static void start_clocks(void) {
  setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {BUSY_SECONDS}}, NULL);
  alarm(IDLE_SECONDS);
}

// note(text) is for `apart` to give. It also starts the time limits again.
static int l_note(lua_State *L) {
  snprintf(board->note, sizeof board->note, "%s", luaL_checkstring(L, 1));
  start_clocks();
  return 0;
}

static _Noreturn void be_child(lua_State *L) {
  start_clocks();
  if (lua_pcall(L, lua_gettop(L) - 1, 0, 0) != LUA_OK) {
    stop_failing();
    fprintf(stderr, "%s\n", luaL_tolstring(L, -1, NULL));
    give_up("an error in the check itself");
  }
  lua_close(L);
  board->blocks = live_blocks(), board->files = count_files("/proc/self/fd");
  fflush(NULL);
  _exit(0);
}

// apart(f, ...) calls f in a copy of the process, which then closes Lua. Gives the last note; what
// ended the copy early, or nil; and the blocks of memory and the open files that it left.
static int l_apart(lua_State *L) {
  board->note[0] = '\0';
  fflush(NULL);
  int status;
  pid_t child = fork();
  if (child == 0) be_child(L);
  if (child < 0 || waitpid(child, &status, 0) < 0) return luaL_error(L, "cannot fork");
  int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  lua_pushstring(L, board->note);
  if (signal == SIGPROF || signal == SIGALRM) lua_pushliteral(L, "a hang");
  else if (signal) lua_pushfstring(L, "a crash (%s)", strsignal(signal));
  else if (WEXITSTATUS(status) == GAVE_UP) lua_pushstring(L, board->reason);
  else if (status) lua_pushfstring(L, "a crash (status %d)", WEXITSTATUS(status));
  else lua_pushnil(L);
  lua_pushinteger(L, board->blocks);
  lua_pushinteger(L, board->files);
  return 4;
}

// attempt(f, at, persists) calls f while requests fail. Gives their number, then as pcall does. All
// calls are on one thread, whose stack is short and has yet to grow, and which errors find the same.
static int l_attempt(lua_State *L) {
  long at = (long)luaL_checkinteger(L, 2);
  bool persists = lua_toboolean(L, 3);
  if (lua_getfield(L, LUA_REGISTRYINDEX, "attempts") == LUA_TNIL) {
    lua_newthread(L);
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, "attempts");
  }
  lua_State *thread = lua_tothread(L, -1);
  lua_pushvalue(L, 1);
  lua_xmove(L, thread, 1);
  start_failing(at, persists);
  bool ran = lua_pcall(thread, 0, 1, 0) == LUA_OK;
  lua_pushinteger(L, stop_failing());
  lua_pushboolean(L, ran);
  lua_xmove(thread, L, 1);
  return 3;
}

static int l_count_files(lua_State *L) {
  lua_pushinteger(L, count_files(luaL_checkstring(L, 1)));
  return 1;
}

// From now on the standard output goes nowhere.
static int l_silence(lua_State *L) {
  return freopen("/dev/null", "w", stdout) ? 0 : luaL_error(L, "cannot open /dev/null");
}

static int l_limit_tensors(lua_State *L) {
  tycho_error_free(tycho_limit_memory(tycho_lua_context(L), (size_t)luaL_checkinteger(L, 1)));
  return 0;
}

static int open_host(lua_State *L) {
  static const luaL_Reg functions[] = {{"note", l_note},
                                       {"apart", l_apart},
                                       {"attempt", l_attempt},
                                       {"count_files", l_count_files},
{"silence", l_silence},
{"limit_tensors", l_limit_tensors},
                                       {"train_in_c", train_in_c},
                                       {"embed_in_c", embed_in_c},
                                       {0}};
  luaL_newlib(L, functions);
  return 1;
}

int main(int argc, char **argv) {
  board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  lua_State *L = lua_newstate(allocate_for_lua, NULL);
  if (argc < 2 || board == MAP_FAILED || !L) return 2;
  watch_libraries();
  luaL_openlibs(L);
  luaL_requiref(L, "host", open_host, false);
  luaL_requiref(L, "tycho.core", luaopen_tycho_core, false);
  bool failed = luaL_loadfile(L, argv[1]) != LUA_OK;
  for (int i = 2; i < argc && !failed; i++) lua_pushstring(L, argv[i]);
  failed = failed || lua_pcall(L, argc - 2, 1, 0) != LUA_OK;
  if (failed) fprintf(stderr, "%s\n", luaL_tolstring(L, -1, NULL));
  int status = failed || !lua_toboolean(L, -1);
  lua_close(L);
  return status;
}
