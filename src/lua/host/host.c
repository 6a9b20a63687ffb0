// tycho_lua.h. Each function does its work in a protected call, so that the host sees no longjmp.
#include "src/lua/host/host.h"

#include <limits.h>
#include <stdlib.h>

#include "src/build/initial.h"
#include "src/ir/text.h"
#include "src/lua/core/parts.h"
#include "src/lua/host/embedded.h"
#include "src/lua/jit/jit.h"

// The arguments of a task: the job, and the host's value if it takes one.
enum { JOB = 1, VALUE };

typedef struct job {
  lua_CFunction task; // has the state as its upvalue, unless `is_plain`
  bool is_plain, takes_value, pushes;
  int index;
  void *argument;
  ty_status status; // a failure that the task need not raise
} job;

static int fail(lua_State *L, ty_status status) {
  ((job *)lua_touserdata(L, JOB))->status = status;
  return 0;
}

static void *argument_of(lua_State *L) { return ((job *)lua_touserdata(L, JOB))->argument; }

static int call_with_state(lua_State *L, lua_CFunction task) {
  const ty_lua_state *state = ty_lua_push_state(L);
  if (!state || !state->context.runtime.heap)
    return fail(L, ty_hint(ty_fail(TY_PRECONDITION_NOT_MET, "Tycho is not open in this Lua state"),
                           "call tycho_lua_open first"));
  lua_pushcclosure(L, task, 1);
  lua_insert(L, 1);
  lua_call(L, lua_gettop(L) - 1, 1);
  return 1;
}

static int start(lua_State *L) {
  const job *j = lua_touserdata(L, JOB);
  return j->is_plain ? j->task(L) : call_with_state(L, j->task);
}

// A coroutine that has yielded or failed cannot run a call, so the main thread does that for it.
static ty_status find_thread(lua_State *L, const job *j, lua_State **thread) {
  TY_TRY(ty_lua_find_host(L));
  if (!lua_checkstack(L, 4)) return ty_out_of_memory();
  int top = lua_gettop(L), at = j->index;
  if (j->takes_value && at > LUA_REGISTRYINDEX && (!at || at > top || at < -top))
    return TY_INVALID("the stack has %d values, and none at index %d", top, at);
  *thread = L;
  if (lua_status(L) == LUA_OK) return TY_OK;
  lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
  *thread = lua_tothread(L, -1);
  lua_pop(L, 1);
  if (lua_status(*thread) != LUA_OK)
    return ty_fail(TY_PRECONDITION_NOT_MET, "the main thread of the Lua state is suspended");
  return lua_checkstack(*thread, 4) ? TY_OK : ty_out_of_memory();
}

// Gives the task's status, or else what it raised.
static ty_status attempt(lua_State *L, job *j, tycho_error **raised) {
  lua_State *thread = NULL;
  TY_TRY(find_thread(L, j, &thread));
  if (j->takes_value) lua_pushvalue(L, j->index);
  else lua_pushnil(L);
  lua_xmove(L, thread, 1);
  lua_pushcfunction(thread, start);
  lua_pushlightuserdata(thread, j);
  lua_rotate(thread, -3, 2);
  int outcome = lua_pcall(thread, VALUE, 1, 0);
  if (outcome == LUA_ERRMEM && !j->status) j->status = ty_out_of_memory();
  else if (outcome != LUA_OK && !j->status) *raised = ty_lua_copy_error(thread, -1);
  if (outcome == LUA_OK && !j->status && j->pushes) lua_xmove(thread, L, 1);
  else lua_pop(thread, 1);
  return j->status;
}

static tycho_error *perform(const char *function, lua_State *L, job j) {
  tycho_error *raised = NULL;
  ty_status status = attempt(L, &j, &raised);
  return raised ? raised : ty_api_error_in(function, status);
}

// In the registry it finds the state without a call or a string, either of which may need memory.
static const char opened_key;

static int open_library(lua_State *L) {
  ty_lua_state *state = ty_lua_state_of(L);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_rawsetp(L, LUA_REGISTRYINDEX, &opened_key);
  state->has_chosen_permissions = true;
  ty_context_allow(&state->context, *(const unsigned *)argument_of(L));
  ty_lua_preload_apart(L);
  lua_pushliteral(L, "tycho");
  lua_call(L, 1, 1);
  return 1;
}

static int open_core(lua_State *L) {
  if (!ty_embedded_modules)
    return fail(L, ty_fail(TY_UNIMPLEMENTED, "it is a part of libtycho, not of the Lua module"));
  luaopen_tycho_core(L);
  lua_settop(L, JOB);
  return call_with_state(L, open_library);
}

tycho_error *tycho_lua_open(lua_State *L, unsigned allowed) {
  return perform(__func__, L,
                 (job){open_core, .is_plain = true, .pushes = true, .argument = &allowed});
}

static int find_context(lua_State *L) {
  *(tycho_context **)argument_of(L) = ty_lua_state_of(L)->api;
  return 0;
}

tycho_context *tycho_lua_context(lua_State *L) {
  tycho_context *context = NULL;
  if (L && lua_rawgetp && lua_checkstack(L, 1)) {
    lua_rawgetp(L, LUA_REGISTRYINDEX, &opened_key);
    const ty_lua_state *state = lua_touserdata(L, -1);
    lua_pop(L, 1);
    if (state && state->api) return state->api;
  }
  tycho_error_free(perform(__func__, L, (job){find_context, .argument = (void *)&context}));
  return context;
}

typedef struct script {
  const char *name, *text;
  size_t size;
} script;

static int load_script(lua_State *L) {
  const script *s = argument_of(L);
  if (!s->name || (!s->text && s->size))
    return fail(L, TY_INVALID("`%s` is NULL", s->name ? "text" : "name"));
  ty_lua_load_script(L, s->name, s->text ? s->text : "", s->size);
  return 1;
}

tycho_error *tycho_lua_load(lua_State *L, const char *name, const char *text, size_t size) {
  script s = {name, text, size};
  return perform(__func__, L, (job){load_script, .is_plain = true, .pushes = true, .argument = &s});
}

static int push_tensor(lua_State *L) {
  ty_tensor *kept = &ty_lua_new_tensor(L)->value.tensor;
  ty_status status = ty_api_keep(&ty_lua_context(L)->runtime, argument_of(L), kept);
  if (status) return fail(L, status);
  ty_lua_account(L);
  return 1;
}

tycho_error *tycho_lua_push_tensor(lua_State *L, const tycho_tensor *tensor) {
  return perform(__func__, L, (job){push_tensor, .pushes = true, .argument = (void *)tensor});
}

// A failure of ty.jit's may stand for a Lua error or lack a part of its stack, until it is raised.
static int fail_or_raise(lua_State *L, ty_status status) {
  const ty_lua_state *state = ty_lua_state_of(L);
  if (status && (status == state->thrown || status == state->partial)) ty_lua_raise(L, status);
  return fail(L, status);
}

static int take_tensor(lua_State *L) {
  tycho_tensor **tensor = argument_of(L);
  const ty_lua_tensor *x = ty_lua_test_tensor(L, VALUE);
  const ty_tensor *data;
  if (!tensor) return fail(L, TY_INVALID("`tensor` is NULL"));
  if (!x) return fail(L, ty_lua_mismatch(L, VALUE, "the value", "a tensor"));
  ty_status status = ty_lua_readable(L, x, &data);
  if (status) return fail_or_raise(L, status);
  return fail(L, ty_api_tensor(&ty_lua_context(L)->runtime, data, tensor));
}

tycho_error *tycho_lua_to_tensor(lua_State *L, int index, tycho_tensor **tensor) {
  if (tensor) *tensor = NULL;
  return perform(
      __func__, L,
      (job){take_tensor, .takes_value = true, .index = index, .argument = (void *)tensor});
}

static void unpin(tycho_program *program) {
  lua_State *L = program->context->user;
  if (lua_checkstack(L, 2)) luaL_unref(L, LUA_REGISTRYINDEX, (int)program->user);
}

// Pushes the `results` section that the program is saved with, or nil.
static const char *push_results(lua_State *L) {
  ty_lua_push_slot(L, TY_LUA_DESCRIBE_RESULTS);
  if (lua_isnil(L, -1)) return NULL;
  lua_pushvalue(L, VALUE);
  lua_call(L, 1, 1);
  return lua_tostring(L, -1);
}

// The host gets a copy, since a script may edit its own. That is pinned, as it holds the Lua
// functions of custom ops.
static int take_program(lua_State *L) {
  tycho_program **program = argument_of(L);
  const ty_runner *runner = ty_lua_test_object(L, VALUE, TY_LUA_PROGRAM_META);
  if (!program) return fail(L, TY_INVALID("`program` is NULL"));
  if (!runner) return fail(L, ty_lua_mismatch(L, VALUE, "the value", "a program"));
  if (!runner->program) return fail(L, ty_lua_finalized("program"));
  const char *results = push_results(L);
  lua_pushvalue(L, VALUE);
  int pin = luaL_ref(L, LUA_REGISTRYINDEX);
  ty_program *copy = NULL;
  ty_status status =
      runner->program ? ty_program_duplicate(runner->program, &copy) : ty_lua_finalized("program");
  if (!status) status = ty_draw_all(&ty_lua_state_of(L)->context, copy);
  if (!status) status = ty_api_program(ty_lua_state_of(L)->api, copy, program);
  ty_program_release(copy);
  if (!status && results) (*program)->results = ty_strdup(results);
  if (!status && results && !(*program)->results) {
    tycho_program_free(*program);
    *program = NULL;
    status = ty_out_of_memory();
  }
  if (*program) {
    (*program)->release = unpin;
    (*program)->user = pin;
  } else {
    luaL_unref(L, LUA_REGISTRYINDEX, pin);
  }
  return fail(L, status);
}

tycho_error *tycho_lua_to_program(lua_State *L, int index, tycho_program **program) {
  if (program) *program = NULL;
  return perform(
      __func__, L,
      (job){take_program, .takes_value = true, .index = index, .argument = (void *)program});
}

static int take_error(lua_State *L) {
  *(tycho_error **)argument_of(L) = ty_lua_copy_error(L, VALUE);
  return 0;
}

tycho_error *tycho_lua_to_error(lua_State *L, int index) {
  tycho_error *copy = NULL;
  tycho_error *failure = perform(__func__, L,
                                 (job){take_error, .is_plain = true, .takes_value = true,
                                       .index = index, .argument = (void *)&copy});
  return failure ? failure : copy;
}

typedef struct run {
  ty_runner *runner;
  const ty_request *request;
  ty_tensor *results;
} run;

static int run_program(lua_State *L) {
  const run *r = argument_of(L);
  const ty_lua_recording *active = ty_lua_recording_now(L);
  if (active && !active->call)
    return fail(L, ty_fail(TY_PRECONDITION_NOT_MET,
                           "a program cannot run while a script is building another"));
  ty_lua_review_permissions(L);
  ty_status status = ty_lua_write_variables(L, "a program was run");
  return fail_or_raise(L, status ? status : ty_lua_run(L, r->runner, r->request, r->results));
}

// Kernels that are written in Lua run on the state's main thread.
static ty_status run_for_host(tycho_context *context, ty_runner *runner, const ty_request *request,
                              ty_tensor *results) {
  tycho_error *raised = NULL;
  job j = {run_program, .argument = &(run){runner, request, results}};
  ty_status status = attempt(context->user, &j, &raised);
  return !raised ? status : raised->status ? raised->status : ty_out_of_memory();
}

// on_results(f): f(program) gives the `results` section of a program, or nil.
static int l_on_results(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  lua_settop(L, 1);
  lua_setiuservalue(L, lua_upvalueindex(1), TY_LUA_DESCRIBE_RESULTS);
  return 0;
}

void ty_lua_open_host(lua_State *L) {
  ty_lua_state *state = ty_lua_state_of(L);
  ty_lua_add_functions(L, (luaL_Reg[]){{"on_results", l_on_results}, {0}});
  ty_lua_check(L, ty_api_attach(&state->context, &state->api));
  lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
  state->api->user = lua_tothread(L, -1);
  state->api->run = run_for_host;
  lua_pop(L, 1);
}

// From what a script raised to the error that its host reads, and the error for a missing Lua.

// One function from each object file of Lua that Tycho calls: a static link leaves out the rest.
static const char *missing_function(void) {
#define NEED(function)                                                                             \
  if (!(function)) return #function
  NEED(lua_newuserdatauv);
  NEED(lua_getinfo);
  NEED(lua_resume);
  NEED(lua_close);
  NEED(luaL_newstate);
  NEED(luaopen_base);
  NEED(luaopen_string);
  NEED(luaopen_table);
  NEED(luaopen_math);
  NEED(luaopen_utf8);
  return NULL;
}

ty_status ty_lua_find_host(lua_State *L) {
  const char *missing = missing_function();
  if (missing)
    return ty_hint(
        ty_fail(TY_PRECONDITION_NOT_MET,
                "this program has no Lua 5.4 that Tycho can see: %s is missing", missing),
        "link it with the shared Lua library, or with all of a static one and -rdynamic");
  TY_API_NEED(L);
  if (lua_version(L) == LUA_VERSION_NUM) return TY_OK;
  return ty_fail(TY_PRECONDITION_NOT_MET, "Tycho needs Lua 5.4, not the version numbered %d",
                 (int)lua_version(L));
}

// Its strings lie on Lua's stack.
typedef struct facts {
  ty_error error;
  ty_frame frame;
  size_t file_length;
  const char *report;
} facts;

// Scripts can change an error object, so nothing is taken for granted. The value stays on the
// stack.
static int push_field(lua_State *L, const char *key) {
  lua_pushstring(L, key);
  return lua_rawget(L, 1);
}

static const char *string_field(lua_State *L, const char *key) {
  return push_field(L, key) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
}

static int64_t count_field(lua_State *L, const char *key, int64_t most) {
  push_field(L, key);
  int64_t count = lua_tointeger(L, -1);
  return count > 0 && count <= most ? count : 0;
}

static bool read_object(lua_State *L, facts *found) {
  if (!lua_istable(L, 1) || luaL_getmetafield(L, 1, "__name") != LUA_TSTRING ||
      strcmp(lua_tostring(L, -1), "tycho.error") != 0)
    return false;
  const char *kind = string_field(L, "kind");
  ty_error *error = &found->error;
  if (!kind) return false;
  error->message = string_field(L, "message");
  if (!error->message) return false;
  error->kind = ty_error_kind_named(kind);
  error->op = string_field(L, "op");
  error->op_id = count_field(L, "op_id", INT64_MAX);
  found->frame.line = (int)count_field(L, "line", INT_MAX);
  found->frame.file = string_field(L, "file");
  if (found->frame.file) found->file_length = lua_rawlen(L, -1);
  found->report = string_field(L, "text");
  return true;
}

// Lua begins a message with "agent.lua:12: ".
static void read_text(const char *text, facts *found) {
  found->error = (ty_error){.kind = TY_EXTERNAL, .message = text};
  found->report = text;
  const char *line_end = text + strcspn(text, "\n");
  for (const char *colon = text; (colon = strchr(colon, ':')) && colon < line_end; colon++) {
    size_t digits = strspn(colon + 1, "0123456789");
    if (!digits || digits > 9 || strncmp(colon + 1 + digits, ": ", 2) != 0) continue;
    found->frame = (ty_frame){.file = text, .line = (int)strtol(colon + 1, NULL, 10)};
    found->file_length = colon - text;
    found->error.message = colon + digits + 3;
    return;
  }
}

static tycho_error *new_error(facts *found) {
  ty_status status = ty_fail(found->error.kind, "%s", found->error.message);
  if (!ty_error_is_open(status)) return ty_api_error(status);
  ty_text file = {0};
  if (found->frame.file) {
    ty_text_append(&file, found->frame.file, found->file_length);
    found->frame.file = ty_text_string(&file);
    status->frames = ty_error_keep_frames(status, &found->frame);
  }
  ty_text_free(&file);
  status->op = ty_error_keep(status, found->error.op);
  status->op_id = found->error.op_id;
  const char *report = ty_error_keep(status, found->report);
  tycho_error *error = ty_api_error(status);
  if (error->status && report) error->report = report;
  return error;
}

static int convert(lua_State *L) {
  tycho_error **error = lua_touserdata(L, 2);
  facts found = {0};
  if (!read_object(L, &found)) read_text(luaL_tolstring(L, 1, NULL), &found);
  *error = new_error(&found);
  return 0;
}

tycho_error *ty_lua_copy_error(lua_State *L, int index) {
  tycho_error *error = NULL;
  index = lua_absindex(L, index);
  if (!lua_checkstack(L, 3)) return ty_api_error(ty_out_of_memory());
  lua_pushcfunction(L, convert);
  lua_pushvalue(L, index);
  lua_pushlightuserdata(L, (void *)&error);
  int outcome = lua_pcall(L, 2, 0, 0);
  if (outcome == LUA_OK) return error;
  lua_pop(L, 1);
  return ty_api_error(outcome == LUA_ERRMEM
                          ? ty_out_of_memory()
                          : ty_fail(TY_EXTERNAL, "the script raised a value that has no text"));
}
