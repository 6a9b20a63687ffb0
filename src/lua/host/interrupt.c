// Ctrl-C. The handler sets the flag that compiled programs check, and a hook on the running
// coroutine for Lua code. Whichever of the two comes first takes the flag and raises Interrupted.
#include <signal.h>

#include "src/lua/core/binding.h"
#include "src/lua/core/parts.h"

// A signal belongs to the process, so this is not in the state. Its address is the registry's key
// for the function that raises.
static struct watcher {
  ty_lua_state *_Atomic state; // NULL while nobody watches
  lua_State *_Atomic running;
  atomic_bool armed;
  atomic_int presses; // since it was armed
} watcher;

// What a watch has replaced. Its user values are coroutine.resume and coroutine.wrap.
typedef struct watch {
  bool is_open;
  ty_lua_state *state;
  lua_State *running;
  bool armed;
  struct sigaction action;
} watch;

static bool is_users_code(lua_State *L, int level) {
  const char *own = watcher.state->own_prefix;
  lua_Debug frame;
  return lua_getstack(L, level, &frame) && lua_getinfo(L, "S", &frame) && frame.what[0] != 'C' &&
         !(own && strncmp(frame.source, own, strlen(own)) == 0);
}

// The first press waits for the user's own code, so that a step of an optimizer is never half done.
// A second does not wait, and is raised again after each pcall that catches it.
static void on_hook(lua_State *L, lua_Debug *event) {
  bool armed = watcher.state && watcher.armed, insists = watcher.presses > 1;
  bool pending = armed && watcher.state->context.interrupt;
  if (!pending && !(armed && insists)) {
    lua_sethook(L, NULL, 0, 0);
    return;
  }
  if (!(pending && insists) && !is_users_code(L, event->event == LUA_HOOKRET)) return;
  watcher.state->context.interrupt = false;
  lua_rawgetp(L, LUA_REGISTRYINDEX, &watcher);
  lua_call(L, 0, 0);
}

static void set_hook(lua_State *L) { lua_sethook(L, on_hook, LUA_MASKRET | LUA_MASKCOUNT, 1); }

static void on_signal(int number) {
  if (!watcher.state || !watcher.armed) return;
  watcher.presses++;
  watcher.state->context.interrupt = true;
  set_hook(watcher.running); // NOLINT(bugprone-signal-handler): lua_sethook is made for this
}

static int raise_interrupted(lua_State *L) {
  ty_lua_raise(L, ty_fail(TY_INTERRUPTED, "the run was interrupted"));
}

static void arm(lua_State *L, bool armed) {
  if (watcher.state != ty_lua_state_of(L)) return;
  watcher.armed = false;
  watcher.presses = 0;
  ty_lua_state_of(L)->context.interrupt = false;
  watcher.armed = armed;
}

static void follow(lua_State *L, lua_State *running) {
  if (watcher.state != ty_lua_state_of(L)) return;
  watcher.running = running;
  if (watcher.state->context.interrupt || watcher.presses > 1) set_hook(running);
}

// Lua cannot say which coroutine is running, so a watch resumes them itself. This takes the top
// `count` values, and gives the number of results, or -1 with an error on top of the stack.
static int resume(lua_State *L, lua_State *thread, int count) {
  if (!lua_checkstack(thread, count)) {
    lua_pushliteral(L, "too many arguments to resume");
    return -1;
  }
  lua_xmove(L, thread, count);
  lua_State *outer = watcher.running;
  follow(L, thread);
  int status = lua_resume(thread, L, count, &count);
  follow(L, outer);
  if (status != LUA_OK && status != LUA_YIELD) {
    lua_xmove(thread, L, 1);
    return -1;
  }
  if (lua_checkstack(L, count + 1)) {
    lua_xmove(thread, L, count);
    return count;
  }
  lua_pop(thread, count);
  lua_pushliteral(L, "too many results to resume");
  return -1;
}

static int l_resume(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTHREAD);
  lua_pushboolean(L, resume(L, lua_tothread(L, 1), lua_gettop(L) - 1) >= 0);
  lua_replace(L, 1);
  return lua_gettop(L);
}

static int call_wrapped(lua_State *L) {
  lua_State *thread = lua_tothread(L, lua_upvalueindex(2));
  int count = resume(L, thread, lua_gettop(L)), status = lua_status(thread);
  if (count >= 0) return count;
  if (status != LUA_OK && status != LUA_YIELD) {
    status = lua_resetthread(thread); // closes its variables, which may change the error
    lua_xmove(thread, L, 1);
  }
  if (status != LUA_ERRMEM && lua_type(L, -1) == LUA_TSTRING) {
    luaL_where(L, 1);
    lua_insert(L, -2);
    lua_concat(L, 2);
  }
  return lua_error(L);
}

static int l_wrap(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_State *thread = lua_newthread(L);
  lua_pushvalue(L, 1);
  lua_xmove(L, thread, 1);
  lua_pushcclosure(L, call_wrapped, 2);
  return 1;
}

static const luaL_Reg followed[] = {{"resume", l_resume}, {"wrap", l_wrap}};

// Exchanges the user values of the watch at `index` with the functions of the coroutine library.
static void swap_functions(lua_State *L, int index) {
  int top = lua_gettop(L);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  bool has_library = lua_getfield(L, -1, LUA_COLIBNAME) == LUA_TTABLE;
  for (int i = 0; has_library && i < (int)TY_COUNT(followed); i++) {
    lua_getfield(L, -1, followed[i].name);
    lua_getiuservalue(L, index, i + 1);
    lua_setfield(L, -3, followed[i].name);
    lua_setiuservalue(L, index, i + 1);
  }
  lua_settop(L, top);
}

static int close_watch(lua_State *L) {
  watch *before = lua_touserdata(L, 1);
  if (!before || !before->is_open) return 0;
  before->is_open = false;
  arm(L, false);
  watcher.running = before->running;
  watcher.armed = before->armed;
  sigaction(SIGINT, &before->action, NULL);
  watcher.state = before->state; // last, since another state may now take the watch
  swap_functions(L, 1);
  return 0;
}

// watch_interrupts(for_script) handles Ctrl-C until its result is closed. For a script that is from
// now on, and as in stock Lua a second press ends the process. Else it is inside `interruptible`.
static int l_watch_interrupts(lua_State *L) {
  bool for_script = lua_toboolean(L, 1);
  ty_lua_state *state = ty_lua_state_of(L);
  ty_lua_permit(L, TYCHO_ALLOW_TERMINAL, "handling Ctrl-C");
  lua_settop(L, 0);
  watch *before = lua_newuserdatauv(L, sizeof *before, TY_COUNT(followed));
  *before = (watch){0};
  lua_newtable(L);
  ty_lua_add_functions(L, (luaL_Reg[]){{"__close", close_watch}, {"__gc", close_watch}, {0}});
  lua_setmetatable(L, 1);
  for (int i = 0; i < (int)TY_COUNT(followed); i++) {
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushcclosure(L, followed[i].func, 1);
    lua_setiuservalue(L, 1, i + 1);
  }
  if (!atomic_compare_exchange_strong(&watcher.state, &before->state, state) &&
      before->state != state)
    ty_lua_raise(L, ty_fail(TY_PRECONDITION_NOT_MET, "another Lua state has the REPL open"));
  before->running = watcher.running;
  before->armed = watcher.armed;
  watcher.running = L;
  arm(L, for_script);
  // Without SA_RESTART a read that is waiting returns. A job in the background ignores the signal.
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = for_script ? SA_RESETHAND : 0};
  sigaction(SIGINT, NULL, &before->action);
  if (before->action.sa_handler != SIG_IGN) sigaction(SIGINT, &action, NULL);
  before->is_open = true;
  swap_functions(L, 1);
  return 1;
}

// interruptible(handler, f, ...) is xpcall. No press from before reaches it, and none outlasts it.
static int l_interruptible(lua_State *L) {
  luaL_checkany(L, 2);
  arm(L, true);
  int status = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 1);
  arm(L, false);
  luaL_checkstack(L, 1, NULL);
  lua_pushboolean(L, status == LUA_OK);
  lua_replace(L, 1);
  return lua_gettop(L);
}

void ty_lua_open_interrupt(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"watch_interrupts", l_watch_interrupts},
                                       {"interruptible", l_interruptible},
                                       {0}});
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushcclosure(L, raise_interrupted, 1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &watcher);
}
