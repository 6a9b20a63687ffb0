// What the rest of the binding needs of ty.jit. These do not raise, unless they say so.
#pragma once

#include "src/jit/trace.h"
#include "src/lua/core/binding.h"

// A call of a function of ty.jit.
typedef struct ty_lua_trace {
  ty_trace trace; // first, so that the trace can be cast to this struct
  ty_lua_recording recording;
  ty_lua_state *state;
  lua_State *L;               // the thread of the statement or the read in progress
  uint64_t serial;            // by which its tensors know it
  int table;                  // a reference to what must last until it ends, or LUA_NOREF
  int rewriter;               // a reference to a function from programs to programs, or LUA_NOREF
  const void *error_of_break; // the error object of the latest break that failed
  bool has_returned;
  bool has_waiting_kernel; // of a custom op, inside a branch or a loop that is open
} ty_lua_trace;

// The call that made the tensor, or NULL if it has ended.
static inline ty_lua_trace *ty_lua_call_of(const ty_lua_state *state, const ty_lua_tensor *x) {
  const ty_lua_recording *r = state->recordings;
  while (r && !(r->call && r->call->serial == x->call)) r = r->older;
  return r ? r->call : NULL;
}

// The call that takes the ops of this thread, if nothing else is being recorded; otherwise NULL.
static inline ty_lua_trace *ty_lua_sole_call(const lua_State *L, const ty_lua_state *state) {
  const ty_lua_recording *active = state->recordings;
  return active && active->owner == L && !active->older ? active->call : NULL;
}

// Of a level that has its fields "Sl". `short_src` cuts a long path, but for a chunk without a name
// `source` is all of its text.
static inline uint64_t ty_lua_digest_of_line(const lua_Debug *level) {
  bool is_named = level->source[0] == '@' || level->source[0] == '=';
  return level->currentline + (is_named ? ty_hash_bytes(0, level->source, level->srclen)
                                        : ty_hash_string(level->srclen, level->short_src));
}

// Tells the trace where the statement or the read in progress was called.
void ty_lua_locate(lua_State *L, ty_lua_trace *call);
// A call of an op as it is written, by which a statement is repeated without reading its arguments.
typedef struct ty_lua_spelling {
  ty_lua_trace *call;
  uint64_t digest; // 0 if the call has none
  size_t at;
} ty_lua_spelling;

// Takes the running function's call of `op`, which has `count` arguments, as the next statement of
// the active trace, if that was spelt the same. `result` is on top of the stack, or NULL for a call
// without one. It may raise. After false, the caller uses a builder, and calls the second function
// if that succeeds.
bool ty_lua_repeat_in(lua_State *L, const ty_op_def *op, int count, ty_lua_tensor *result,
                      ty_lua_spelling *spelling);
static inline bool ty_lua_repeat(lua_State *L, const ty_op_def *op, int count,
                                 ty_lua_tensor *result, ty_lua_spelling *spelling) {
  spelling->call = ty_lua_sole_call(L, ty_lua_state_of(L));
  spelling->digest = 0;
  return spelling->call && ty_lua_repeat_in(L, op, count, result, spelling);
}
static inline void ty_lua_learn(const ty_lua_spelling *spelling, const ty_lua_tensor *result) {
  if (spelling->digest && (!result || result->call == spelling->call->serial))
    ty_trace_learn(&spelling->call->trace, spelling->digest, spelling->at,
                   result ? &result->value : NULL);
}
// A traced tensor has no finalizer, and gets one if it outlives its call. Lua then searches all
// younger objects for it. So this gives one now to that on top of the stack, if it will probably
// need it.
static inline void ty_lua_expect_return(lua_State *L, const ty_trace *trace) {
  if (!trace->may_return) return;
  ty_lua_push_slot(L, TY_LUA_TENSOR_META);
  lua_setmetatable(L, -2);
}
// Makes `x` stand for a value that a traced builder gave.
void ty_lua_hold_traced(ty_builder *b, ty_value *value, ty_lua_tensor *x);
// The operand for such a tensor: itself in its own call, and elsewhere its data.
ty_value *ty_lua_traced_operand(lua_State *L, ty_builder *b, ty_lua_tensor *x);
// An error if the call that made the tensor has ended.
ty_status ty_lua_check_alive(lua_State *L, const ty_lua_tensor *x);
// Computes the tensor, if that has not been done.
ty_status ty_lua_force(lua_State *L, const ty_lua_tensor *x, const char *reason,
                       const ty_tensor **data);
// Makes the assignments of all calls in progress, so that others can see them.
ty_status ty_lua_write_variables(lua_State *L, const char *reason);
// The same, but only for the calls of other coroutines, which are suspended or dead.
ty_status ty_lua_write_for_others(lua_State *L, const ty_lua_recording *active);
// A kernel in Lua sees its upvalues as they are when it runs. So one that a call has just recorded
// runs now, unless a block is open, for the tensor or the list of them on top of the stack. It may
// raise.
void ty_lua_run_kernels(lua_State *L, const ty_lua_recording *recording);
// Keeps the value on top of the stack, and pops it, until the call ends.
void ty_lua_hold_for_call(lua_State *L, ty_lua_trace *call);
// The stack of a traced op ends at the function of ty.jit. An error at one is marked as it is
// found, and completed as it is raised.
ty_status ty_lua_mark_partial(const ty_lua_trace *call, ty_status status);
void ty_lua_add_callers(lua_State *L, ty_error *error, ty_lua_sites *sites);
