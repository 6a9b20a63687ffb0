// A host for the specs:  lua_host ALLOWED LIBRARIES SCRIPT
//
// LIBRARIES is "all", or "few" for a state that has only a part of the base library. The script is
// the text of "script.lua". It finds Tycho in `ty`, and the calls of the C interface in `host`.
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tycho_lua.h>
#include <unistd.h>

enum { MOST_THREADS = 8, MOST_TENSORS = 4, PATIENCE_SECONDS = 60 };

typedef struct task {
  const char *script;
  unsigned allowed;
  bool has_all, failed;
  pthread_t thread;
} task;

static void *run_state(void *task);

static task tasks[MOST_THREADS];
static int n_tasks;
static atomic_int signals;
static bool is_child;
static tycho_program *kept_program;
static tycho_tensor *kept_tensor;

static void set_string(lua_State *L, const char *key, const char *value) {
  lua_pushstring(L, value);
  lua_setfield(L, -2, key);
}

static void set_integer(lua_State *L, const char *key, int64_t value) {
  lua_pushinteger(L, value);
  lua_setfield(L, -2, key);
}

static int push_error(lua_State *L, tycho_error *error) {
  lua_newtable(L);
  set_integer(L, "kind", tycho_error_kind_of(error));
  set_integer(L, "line", tycho_error_line(error));
  set_integer(L, "op_id", tycho_error_op_id(error));
  set_string(L, "file", tycho_error_file(error));
  set_string(L, "op", tycho_error_op(error));
  set_string(L, "message", tycho_error_message(error));
  set_string(L, "report", tycho_error_report(error));
  tycho_error_free(error);
  return 1;
}

static void check(lua_State *L, tycho_error *error) {
  if (!error) return;
  lua_pushstring(L, tycho_error_report(error));
  tycho_error_free(error);
  lua_error(L);
}

static int l_allow(lua_State *L) {
  return check(L, tycho_lua_open(L, (unsigned)luaL_checkinteger(L, 1))), 1;
}

static int l_limit(lua_State *L) {
  check(L, tycho_limit_threads(tycho_lua_context(L), (int)luaL_checkinteger(L, 1)));
  check(L, tycho_limit_memory(tycho_lua_context(L), luaL_checkinteger(L, 2)));
  return 0;
}

static int l_load(lua_State *L) {
  const char *name = luaL_checkstring(L, 1), *text = luaL_checkstring(L, 2);
  tycho_error *error = tycho_lua_load(L, name, text, lua_rawlen(L, 2));
  return error ? push_error(L, error) : 1;
}

static int l_error(lua_State *L) { return push_error(L, tycho_lua_to_error(L, 1)); }

// Reads the error where a failed coroutine has left it.
static int l_error_of_coroutine(lua_State *L) {
  int count;
  lua_State *coroutine = lua_newthread(L);
  lua_pushvalue(L, 1);
  lua_xmove(L, coroutine, 1);
  lua_resume(coroutine, L, 0, &count);
  return push_error(L, tycho_lua_to_error(coroutine, -1));
}

// Gives the tensor after a trip through C, and the address of its data there.
static int l_through(lua_State *L) {
  tycho_tensor_free(kept_tensor);
  check(L, tycho_lua_to_tensor(L, (int)luaL_optinteger(L, 2, 1), &kept_tensor));
  check(L, tycho_lua_push_tensor(L, kept_tensor));
  lua_pushlightuserdata(L, (void *)tycho_tensor_data(kept_tensor));
  return 2;
}

// Lends {1, 2, 3}, and then changes it.
static int l_borrowed(lua_State *L) {
  float data[] = {1, 2, 3};
  tycho_tensor *tensor;
  check(L, tycho_tensor_borrow(tycho_lua_context(L), &(tycho_type){TYCHO_F32, 1, {3}}, data, NULL,
                               NULL, &tensor));
  check(L, tycho_lua_push_tensor(L, tensor));
  tycho_tensor_free(tensor);
  explicit_bzero(data, sizeof data);
  return 1;
}

static int l_keep(lua_State *L) {
  tycho_program_free(kept_program);
  return check(L, tycho_lua_to_program(L, 1, &kept_program)), 0;
}

static int l_save(lua_State *L) {
  return check(L, tycho_program_save(kept_program, luaL_checkstring(L, 1))), 0;
}

// Runs the kept program, which has one output.
static int l_run(lua_State *L) {
  tycho_tensor *inputs[MOST_TENSORS], *output;
  int count = lua_gettop(L);
  for (int i = 0; i < count; i++) check(L, tycho_lua_to_tensor(L, i + 1, &inputs[i]));
  tycho_error *error = tycho_run(kept_program, inputs, count, &output, 1);
  while (count) tycho_tensor_free(inputs[--count]);
  if (error) return push_error(L, error);
  check(L, tycho_lua_push_tensor(L, output));
  tycho_tensor_free(output);
  return 1;
}

static void *interrupt_soon(void *context) {
  usleep(20000);
  tycho_interrupt(context);
  return NULL;
}

// Calls a function while another thread interrupts it, and gives what pcall would.
static int l_interrupted(lua_State *L) {
  pthread_t thread;
  pthread_create(&thread, NULL, interrupt_soon, tycho_lua_context(L));
  lua_pushboolean(L, lua_pcall(L, 0, 1, 0) == LUA_OK);
  lua_insert(L, 1);
  pthread_join(thread, NULL);
  return 2;
}

static int l_interrupt(lua_State *L) { return tycho_interrupt(tycho_lua_context(L)), 0; }

// Runs a script, which must stay alive, in a new state on a new thread.
static int l_spawn(lua_State *L) {
  task *t = &tasks[n_tasks++];
  *t = (task){luaL_checkstring(L, 1), TYCHO_ALLOW_ALL, true};
  pthread_create(&t->thread, NULL, run_state, t);
  return 0;
}

static int l_join(lua_State *L) {
  bool failed = false;
  while (n_tasks) pthread_join(tasks[--n_tasks].thread, NULL), failed |= tasks[n_tasks].failed;
  return failed ? luaL_error(L, "a thread has failed") : 0;
}

// Adds to a count that all states share, and gives it.
static int l_signal(lua_State *L) {
  lua_pushinteger(L, signals += (int)luaL_checkinteger(L, 1));
  return 1;
}

static int l_sleep(lua_State *L) { return usleep(1000 * luaL_checkinteger(L, 1)), 0; }

// To a sanitizer, what the parent's other threads held is a leak in the child.
__attribute__((visibility("default"))) int __lsan_is_turned_off(void) { return is_child; } // NOLINT

// True in the child, which ends with its script.
static int l_fork(lua_State *L) {
  fflush(NULL);
  pid_t child = fork();
  if (!child) is_child = true, n_tasks = 0, alarm(PATIENCE_SECONDS);
  lua_pushboolean(L, !child);
  return 1;
}

// Gives how many children have succeeded.
static int l_wait(lua_State *L) {
  int status, good = 0;
  while (waitpid(0, &status, 0) > 0) good += status == 0;
  lua_pushinteger(L, good);
  return 1;
}

static void open_few(lua_State *L) {
  static const char *const removed[] = {"load",   "dofile", "loadfile",     "rawget", "rawset",
                                        "ipairs", "next",   "setmetatable", "xpcall", NULL};
  luaL_requiref(L, LUA_GNAME, luaopen_base, true);
  for (const char *const *name = removed; *name; name++) lua_pushnil(L), lua_setglobal(L, *name);
}

static tycho_error *run_script(lua_State *L, const task *t) {
  static const luaL_Reg functions[] = {
      {"allow", l_allow},         {"limit", l_limit},
      {"load", l_load},           {"error", l_error},
      {"through", l_through},     {"error_of_coroutine", l_error_of_coroutine},
      {"borrowed", l_borrowed},   {"keep", l_keep},
      {"save", l_save},           {"run", l_run},
      {"interrupt", l_interrupt}, {"interrupted", l_interrupted},
      {"spawn", l_spawn},         {"join", l_join},
      {"signal", l_signal},       {"sleep", l_sleep},
      {"fork", l_fork},           {"wait", l_wait},
      {0}};
  t->has_all ? luaL_openlibs(L) : open_few(L);
  luaL_newlib(L, functions);
  lua_setglobal(L, "host");
  if (t->allowed != -1U) { // or else the script calls host.allow
    tycho_error *error = tycho_lua_open(L, t->allowed);
    if (error) return error;
    lua_setglobal(L, "ty");
  }
  tycho_error *error = tycho_lua_load(L, "script.lua", t->script, strlen(t->script));
  return error ? error : lua_pcall(L, 0, 0, 0) ? tycho_lua_to_error(L, -1) : NULL;
}

static void *run_state(void *given) {
  task *t = given;
  lua_State *L = luaL_newstate();
  tycho_error *error = run_script(L, t);
  lua_close(L);
  if ((t->failed = error != NULL)) puts(tycho_error_report(error));
  tycho_error_free(error);
  return NULL;
}

// Prints what is left of the objects that outlive the state.
static void use_leftovers(void) {
  tycho_tensor *output;
  tycho_error *error = kept_program ? tycho_run(kept_program, NULL, 0, &output, 1) : NULL;
  if (error) printf("afterwards: %s\n", tycho_error_message(error));
  if (kept_tensor) printf("afterwards: %g\n", *(const float *)tycho_tensor_data(kept_tensor));
  tycho_error_free(error);
  tycho_program_free(kept_program);
  tycho_tensor_free(kept_tensor);
}

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  alarm(PATIENCE_SECONDS);
  task t = {argv[3], (unsigned)strtol(argv[1], NULL, 10), strcmp(argv[2], "all") == 0};
  run_state(&t);
  use_leftovers();
  return t.failed;
}
