// The functions that ty.jit gives: opening a trace around each call, and ending it.
#include "src/lua/jit/jit.h"

#include "src/lua/core/parts.h"

#include <stdlib.h>

// The upvalues of such a function. Without a function of its own, it calls its first argument.
enum { CACHE = 2, FUNCTION, REWRITER };
enum { TRACE = 1 }; // on its stack

// The userdata of a function's cache, as a link in the state's list of them.
typedef struct ty_lua_cache {
  ty_jit *jit; // NULL once it has been finalized
  struct ty_lua_cache *next, **link;
} ty_lua_cache;

static ty_lua_trace *call_of(ty_trace *trace) { return (ty_lua_trace *)trace; }

static void push_table(lua_State *L, ty_lua_trace *call) {
  if (call->table == LUA_NOREF) {
    ty_lua_push_pins(L, &call->recording.sites);
    call->table = luaL_ref(L, LUA_REGISTRYINDEX);
  }
  lua_rawgeti(L, LUA_REGISTRYINDEX, call->table);
}

void ty_lua_hold_for_call(lua_State *L, ty_lua_trace *call) {
  push_table(L, call);
  lua_insert(L, -2);
  lua_pushboolean(L, true);
  lua_rawset(L, -3);
  lua_pop(L, 1);
}

// What the trace asks of Lua. It runs protected, since a builder may be open.
typedef struct host_request {
  ty_lua_trace *call;
  ty_origin *origin;    // to capture, or
  ty_program **program; // to rewrite
} host_request;

static int serve_request(lua_State *L) {
  const host_request *f = lua_touserdata(L, 1);
  if (f->origin) {
    push_table(L, f->call);
    *f->origin = ty_lua_capture(L, &f->call->recording.sites);
    return 0;
  }
  lua_rawgeti(L, LUA_REGISTRYINDEX, f->call->rewriter);
  ty_lua_new_program(L)->program = ty_program_retain(*f->program);
  lua_call(L, 1, 1);
  const ty_runner *given = ty_lua_test_object(L, -1, TY_LUA_PROGRAM_META);
  if (!given || !given->program)
    ty_lua_raise(L, ty_lua_mismatch(L, -1, "jit: what the rules give", "a program"));
  ty_program *rewritten = given->program;
  ty_program_release(*f->program);
  *f->program = ty_program_retain(rewritten);
  return 0;
}

// Lua's own error is saved, and raised instead of the status.
static ty_status ask_host(host_request f) {
  lua_State *L = f.call->L;
  if (!lua_checkstack(L, LUA_MINSTACK)) return ty_out_of_memory();
  ty_lua_push_slot(L, TY_LUA_HOST_REQUEST);
  lua_pushlightuserdata(L, &f);
  if (lua_pcall(L, 1, 0, 0) == LUA_OK) return TY_OK;
  lua_setiuservalue(L, lua_upvalueindex(1), TY_LUA_THROWN);
  f.call->state->thrown = ty_fail(TY_EXTERNAL, "Lua code has failed");
  return f.call->state->thrown;
}

static ty_status find_origin(ty_trace *trace, ty_program *program, ty_origin *origin) {
  ty_lua_sites *sites = &call_of(trace)->recording.sites;
  if (sites->program != program) {
    ty_map_free(&sites->known);
    ty_program_release(sites->program);
    *sites = (ty_lua_sites){ty_program_retain(program), .anchor = sites->anchor};
  }
  return ask_host((host_request){call_of(trace), origin});
}

// Rules and kernels are the user's code, which must not add to the trace.
static void suspend(ty_lua_trace *call, ty_lua_recording *pause) {
  *pause = (ty_lua_recording){.owner = call->L, .older = call->state->recordings};
  call->state->recordings = pause;
}

static ty_status rewrite(ty_trace *trace, ty_program **program) {
  ty_lua_trace *call = call_of(trace);
  if (call->rewriter == LUA_NOREF) return TY_OK;
  ty_lua_recording pause;
  suspend(call, &pause);
  ty_status status = ask_host((host_request){call, .program = program});
  ty_lua_unlink(call->state, &pause);
  return status;
}

ty_status ty_lua_mark_partial(const ty_lua_trace *call, ty_status status) {
  call->state->partial = status;
  call->state->partial_anchor = call->recording.sites.anchor;
  return status;
}

static ty_status run(ty_trace *trace, ty_runner *runner, const ty_request *request,
                     ty_tensor *results) {
  ty_lua_trace *call = call_of(trace);
  return ty_lua_mark_partial(call, ty_lua_run(call->L, runner, request, results));
}

static bool may_take_read(ty_trace *trace) { return ty_lua_may_take_read(call_of(trace)->L); }

static const ty_trace_host host = {find_origin, rewrite, run, may_take_read};

static void end_call(lua_State *L, ty_lua_trace *call) {
  if (!call->state) return;
  ty_lua_unlink(call->state, &call->recording);
  ty_trace_close(&call->trace);
  ty_map_free(&call->recording.sites.known);
  ty_program_release(call->recording.sites.program);
  luaL_unref(L, LUA_REGISTRYINDEX, call->table);
  luaL_unref(L, LUA_REGISTRYINDEX, call->rewriter);
  call->state = NULL;
}

// Adds to the list at `list` each tensor of this call in the value on top of the stack, and pops
// that. The tables met on the way are queued in the list's hash part, so nothing recurses.
static void visit(lua_State *L, const ty_lua_trace *call, int list, lua_Integer *queued) {
  const ty_lua_tensor *x = ty_lua_test_tensor(L, -1);
  if (!lua_istable(L, -1) && !(x && x->call == call->serial)) {
    lua_pop(L, 1);
    return;
  }
  lua_pushvalue(L, -1);
  if (lua_rawget(L, list) != LUA_TNIL) {
    lua_pop(L, 2);
    return;
  }
  lua_copy(L, -2, -1);
  lua_pushboolean(L, true);
  lua_rawset(L, list);
  lua_rawseti(L, list, x ? (lua_Integer)lua_rawlen(L, list) + 1 : --*queued);
}

// Pushes the list of the call's tensors among the values from `first` to the top.
static void list_tensors(lua_State *L, const ty_lua_trace *call, int first) {
  int list = lua_gettop(L) + 1;
  lua_Integer queued = 0;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  lua_newtable(L);
  for (int i = first; i < list; i++) {
    lua_pushvalue(L, i);
    visit(L, call, list, &queued);
  }
  for (lua_Integer next = -1; next >= queued; next--, lua_pop(L, 1)) {
    lua_rawgeti(L, list, next);
    for (lua_pushnil(L); lua_next(L, -2);) {
      visit(L, call, list, &queued);
      lua_pushvalue(L, -1);
      visit(L, call, list, &queued);
    }
  }
}

static int by_number(const void *a, const void *b) {
  return (*(ty_lua_tensor *const *)a)->value.id - (*(ty_lua_tensor *const *)b)->value.id;
}

// Computes the tensors in the list on top of the stack, which then become eager tensors. Their
// order in the list may depend on addresses, and must not cause a new program for each call.
static ty_status settle(lua_State *L, ty_lua_trace *call) {
  int count = (int)lua_rawlen(L, -1);
  int32_t *ids = TY_NEW(&call->trace.arena, int32_t, count);
  ty_lua_tensor **tensors = TY_NEW(&call->trace.arena, ty_lua_tensor *, count);
  if (!ids || !tensors) return ty_out_of_memory();
  for (int i = 0; i < count; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, -1, i + 1);
    tensors[i] = lua_touserdata(L, -1);
  }
  qsort((void *)tensors, count, sizeof(ty_lua_tensor *), by_number);
  for (int i = 0; i < count; i++) ids[i] = tensors[i]->value.id;
  call->L = L;
  call->trace.site = 0;
  if (call->trace.at) TY_TRY(ty_trace_compute(&call->trace, ids, count, NULL));
  for (int i = 0; i < count; i++) TY_TRY(ty_trace_restore(&call->trace, ids[i]));
  for (int i = 0; i < count; i++)
    *tensors[i] = (ty_lua_tensor){
        .value = {.tensor = ty_tensor_share(ty_trace_known(&call->trace, ids[i])),
                  .from.lineage = ty_lineage_retain(ty_trace_lineage(&call->trace, i))},
        .is_idle = tensors[i]->is_idle,
        .ids_mark = tensors[i]->ids_mark};
  for (int i = 0; i < count; i++, lua_pop(L, 1)) {
    ty_hold_result(&tensors[i]->hold, &call->state->context.runtime, &tensors[i]->value.tensor);
    lua_rawgeti(L, -1, i + 1);
    ty_lua_push_slot(L, TY_LUA_TENSOR_META);
    lua_setmetatable(L, -2);
  }
  return TY_OK;
}

// Ends the call with the values from `first` to the top of the stack, and with those that it keeps.
static void finish(lua_State *L, ty_lua_trace *call, int first) {
  int top = lua_gettop(L);
  if (call->table != LUA_NOREF) push_table(L, call);
  list_tensors(L, call, first);
  ty_status status = settle(L, call);
  end_call(L, call);
  lua_settop(L, top);
  ty_lua_check(L, status);
  ty_lua_account(L);
}

static int after_call(lua_State *L, int status, lua_KContext unused) {
  ty_lua_trace *call = lua_touserdata(L, TRACE);
  call->has_returned = true;
  finish(L, call, TRACE + 1);
  return lua_gettop(L) - TRACE;
}

// After an error, the assignments before it still happen, as they would have eagerly. An error at
// the return counts as a failed run. An error of a break leaves the variables as they were at the
// break before.
static int close_call(lua_State *L) {
  ty_lua_trace *call = ty_lua_test_object(L, 1, TY_LUA_TRACE_META);
  if (call && call->state &&
      (!call->trace.failed_break.is_reported || lua_topointer(L, 2) == call->error_of_break))
    ty_trace_abandon_break(&call->trace);
  if (call && call->state && !call->has_returned && !call->trace.depth &&
      call->state->context.runtime.heap)
    finish(L, call, lua_gettop(L) + 1);
  if (call) end_call(L, call);
  return 0;
}

// The call of a coroutine that was abandoned waits for a later collection while it is in use, or
// has assignments that the next op will make.
static int collect_call(lua_State *L) {
  ty_lua_trace *call = ty_lua_test_object(L, 1, TY_LUA_TRACE_META);
  if (!call || !call->state) return 0;
  bool must_wait = call->trace.is_running || call->state->last_read == call->serial ||
                   ty_trace_can_write(&call->trace);
  if (!must_wait) end_call(L, call);
  else if (lua_getmetatable(L, 1)) lua_setmetatable(L, 1);
  return 0;
}

void ty_lua_note_raised(lua_State *L) {
  for (ty_lua_recording *r = ty_lua_state_of(L)->recordings; r; r = r->older) {
    if (!r->call || !r->call->trace.failed_break.n_ops || r->call->trace.failed_break.is_reported)
      continue;
    r->call->trace.failed_break.is_reported = true;
    r->call->error_of_break = lua_topointer(L, -1);
  }
}

void ty_lua_end_calls(lua_State *L, ty_lua_state *state) {
  for (ty_lua_recording *r = state->recordings, *older; r; r = older) {
    older = r->older;
    if (r->call) end_call(L, r->call);
  }
}

static void open_call(lua_State *L, ty_jit *jit) {
  ty_lua_state *state = ty_lua_state_of(L);
  ty_lua_trace *call = ty_lua_new_object(L, sizeof *call, TY_LUA_TRACE_META, 1);
  lua_Debug own;
  lua_pushthread(L);
  lua_setiuservalue(L, -2, 1);
  lua_insert(L, TRACE);
  lua_getstack(L, 0, &own);
  call->table = call->rewriter = LUA_NOREF;
  call->serial = ++state->calls;
  call->recording = (ty_lua_recording){
      .sites.anchor = own.i_ci, .owner = L, .older = state->recordings, .call = call};
  call->state = state;
  state->recordings = &call->recording;
  ty_status status = ty_trace_open(&call->trace, jit, &state->context, &host, state->lines);
  if (status) {
    end_call(L, call);
    ty_lua_raise(L, status);
  }
  lua_toclose(L, TRACE);
  if (lua_isnil(L, lua_upvalueindex(REWRITER))) return;
  lua_pushvalue(L, lua_upvalueindex(REWRITER));
  call->rewriter = luaL_ref(L, LUA_REGISTRYINDEX);
}

static int after_plain_call(lua_State *L, int status, lua_KContext unused) { return lua_gettop(L); }

// A function that calls itself has its rules already.
static void check_rules_apply(lua_State *L, const ty_lua_recording *outer, const ty_jit *jit) {
  if (lua_isnil(L, lua_upvalueindex(REWRITER)) || (outer->call && outer->call->trace.jit == jit))
    return;
  ty_status error = ty_fail(TY_PRECONDITION_NOT_MET, "jit: a function's rules cannot apply inside "
                                                     "another ty.jit, a ty.grad or a ty.program");
  ty_lua_raise(L, ty_hint(error, "move them to the outermost ty.jit, or to prog:optimize"));
}

// Inside another trace, or a program, its ops are simply part of that.
static int call_traced(lua_State *L) {
  ty_jit *jit = ((ty_lua_cache *)lua_touserdata(L, lua_upvalueindex(CACHE)))->jit;
  ty_lua_context(L);
  if (!jit) ty_lua_raise(L, ty_lua_finalized("function"));
  ty_jit_stats_of(jit)->calls++;
  if (!lua_isnil(L, lua_upvalueindex(FUNCTION))) {
    lua_pushvalue(L, lua_upvalueindex(FUNCTION));
    lua_insert(L, 1);
  }
  int count = lua_gettop(L) - 1;
  const ty_lua_recording *outer = ty_lua_recording_now(L);
  if (outer) {
    check_rules_apply(L, outer, jit);
    lua_callk(L, count, LUA_MULTRET, 0, after_plain_call);
    return lua_gettop(L);
  }
  open_call(L, jit);
  lua_callk(L, count, LUA_MULTRET, 0, after_call);
  return after_call(L, LUA_OK, 0);
}

static int release_cache(lua_State *L) {
  ty_lua_cache *cache = ty_lua_test_object(L, 1, TY_LUA_JIT_META);
  if (!cache || !cache->jit) return 0;
  *cache->link = cache->next;
  if (cache->next) cache->next->link = cache->link;
  ty_jit_release(cache->jit);
  cache->jit = NULL;
  return 0;
}

void ty_lua_forget_variable(ty_lua_state *state, const ty_variable *variable) {
  for (ty_lua_cache *cache = state->caches; cache; cache = cache->next)
    ty_jit_forget_variable(cache->jit, variable);
}

// jit(f, rewriter) gives a function. Either may be nil.
static int l_jit(lua_State *L) {
  ty_lua_review_permissions(L); // its calls may start the compiler
  lua_settop(L, 2);
  lua_pushvalue(L, lua_upvalueindex(1));
  ty_lua_cache *cache = ty_lua_new_object(L, sizeof *cache, TY_LUA_JIT_META, 0);
  ty_lua_cache **first = &ty_lua_state_of(L)->caches;
  *cache = (ty_lua_cache){ty_jit_new(), *first, first};
  if (!cache->jit) ty_lua_raise(L, ty_out_of_memory());
  if (*first) (*first)->link = &cache->next;
  *first = cache;
  lua_rotate(L, 1, 2);
  lua_pushcclosure(L, call_traced, REWRITER);
  return 1;
}

static int l_keep(lua_State *L) {
  int count = lua_gettop(L);
  for (ty_lua_recording *r = ty_lua_state_of(L)->recordings; r; r = r->older) {
    if (!r->call) continue;
    list_tensors(L, r->call, 1);
    if (lua_rawlen(L, -1) && r->call->trace.depth)
      ty_lua_raise(
          L, ty_hint(
                 ty_fail(TY_PRECONDITION_NOT_MET,
                         "keep: it cannot be called inside a function of cond, while_loop or scan"),
                 "return the tensor from there, and keep it afterwards"));
    for (int i = 1; lua_rawgeti(L, count + 1, i) != LUA_TNIL; i++) ty_lua_hold_for_call(L, r->call);
    lua_settop(L, count);
  }
  return count;
}

static void push_events(lua_State *L, const ty_jit_stats *stats, ty_jit_event_kind kind) {
  lua_newtable(L);
  for (size_t i = 0; i < stats->events.count; i++) {
    ty_jit_event event = stats->events.items[i];
    if (event.kind != kind) continue;
    lua_newtable(L);
    if (event.line) ty_lua_set_string(L, "file", event.line->file);
    if (event.line && event.line->line) ty_lua_set_integer(L, "line", event.line->line);
    ty_lua_set_string(L, "reason", event.reason);
    ty_lua_set_integer(L, "count", event.count);
    ty_lua_append(L);
  }
}

static int l_stats(lua_State *L) {
  if (lua_tocfunction(L, 1) != call_traced)
    ty_lua_raise(L, ty_lua_mismatch(L, 1, "stats: the argument", "a function that ty.jit gave"));
  ty_lua_context(L);
  lua_getupvalue(L, 1, CACHE);
  ty_jit *jit = ((ty_lua_cache *)lua_touserdata(L, -1))->jit;
  if (!jit) ty_lua_raise(L, ty_lua_finalized("function"));
  const ty_jit_stats *stats = ty_jit_stats_of(jit);
  lua_newtable(L);
  ty_lua_set_integer(L, "calls", stats->calls);
  static const char *const counts[] = {"records", "compiles", "breaks"}, *const lists[] = {
                                                                             "record_lines",
                                                                             "compile_lines",
                                                                             "break_lines"};
  for (ty_jit_event_kind kind = 0; kind < TY_JIT_EVENT_KINDS; kind++) {
    ty_lua_set_integer(L, counts[kind], stats->counts[kind]);
    push_events(L, stats, kind);
    lua_setfield(L, -2, lists[kind]);
  }
  return 1;
}

void ty_lua_open_jit(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"jit", l_jit}, {"keep", l_keep}, {"stats", l_stats}, {0}});
  ty_lua_new_meta(L, TY_LUA_JIT_META, "tycho.cache", (luaL_Reg[]){{"__gc", release_cache}, {0}});
  ty_lua_new_meta(L, TY_LUA_TRACE_META, "tycho.trace",
                  (luaL_Reg[]){{"__close", close_call}, {"__gc", collect_call}, {0}});
  lua_pop(L, 2);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushcclosure(L, serve_request, 1);
  lua_setiuservalue(L, lua_upvalueindex(1), TY_LUA_HOST_REQUEST);
  ty_lua_state_of(L)->lines = ty_program_new();
  if (!ty_lua_state_of(L)->lines) ty_lua_no_memory(L);
}
