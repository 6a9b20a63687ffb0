// Tensors inside ty.jit: holding them, and reading them.
#include "src/lua/jit/jit.h"

// Its parts outlive the path that they came from.
static const ty_type *keep_tuple(ty_lua_state *state, const ty_type *type) {
  size_t bytes = type->tuple.count * sizeof *type;
  return (const void *)ty_intern_string(state->lines, (const char *)type->tuple.types, bytes);
}

void ty_lua_hold_traced(ty_builder *b, ty_value *value, ty_lua_tensor *x) {
  ty_lua_trace *call = (ty_lua_trace *)b->tracer;
  if (value->tensor.data || value->id == TY_TRACED_VARIABLE) value = EMIT(identity, (value), {0});
  if (!value) return;
  ty_type *type = &x->value.tensor.type;
  *type = *ty_type_of(value);
  bool is_tuple = ty_leaf_kind(type) == TY_TUPLE;
  if (is_tuple) type->tuple.types = keep_tuple(call->state, type);
  if (is_tuple && !type->tuple.types) {
    *type = ty_scalar_type(TY_F32);
    ty_builder_fail(b, ty_out_of_memory());
    return;
  }
  x->value.id = value->id;
  x->call = call->serial;
  x->made_at = call->trace.line;
}

ty_status ty_lua_check_alive(lua_State *L, const ty_lua_tensor *x) {
  if (ty_lua_call_of(ty_lua_state_of(L), x)) return TY_OK;
  const ty_frame *line = x->made_at;
  ty_status error =
      ty_fail(TY_PRECONDITION_NOT_MET,
              "this %s was made at %s:%d, inside a call of ty.jit or ty.grad that has ended",
              TY_SHOW(ty_lua_type(x)), line ? line->file : "?", line ? line->line : 0);
  return ty_add_note(ty_hint(error, "return it from the function, or pass it to ty.keep"),
                     "made at", line);
}

static ty_status compute(lua_State *L, ty_lua_trace *call, const int32_t *ids, int count,
                         const char *reason) {
  call->state->last_read = call->serial;
  if (!call->trace.is_running && !call->trace.building) ty_lua_locate(L, call);
  return ty_trace_compute(&call->trace, ids, count, reason);
}

ty_status ty_lua_force(lua_State *L, const ty_lua_tensor *x, const char *reason,
                       const ty_tensor **data) {
  TY_TRY(ty_lua_check_alive(L, x));
  ty_lua_trace *call = ty_lua_call_of(ty_lua_state_of(L), x);
  if (!ty_trace_known(&call->trace, x->value.id)) TY_TRY(compute(L, call, &x->value.id, 1, reason));
  call->state->last_read = call->serial;
  *data = ty_trace_known(&call->trace, x->value.id);
  return ty_trace_restore(&call->trace, x->value.id);
}

ty_value *ty_lua_traced_operand(lua_State *L, ty_builder *b, ty_lua_tensor *x) {
  if (b->tracer && ((ty_lua_trace *)b->tracer)->serial == x->call) return &x->value;
  const ty_lua_trace *call = b->recording ? ty_lua_call_of(ty_lua_state_of(L), x) : NULL;
  ty_value *built =
      call ? ty_trace_value_in(&call->trace, b->recording->program, x->value.id) : NULL;
  if (built) return ty_lift(b, built); // in a custom op's grad
  const ty_tensor *data;
  ty_status status = ty_lua_force(L, x, "a value was used outside its call", &data);
  return status ? ty_builder_fail(b, status) : ty_adopt(b, ty_tensor_share(data));
}

void ty_lua_run_kernels(lua_State *L, const ty_lua_recording *recording) {
  ty_lua_trace *call = recording->call;
  if (!call || !call->has_waiting_kernel || call->trace.depth) return;
  call->has_waiting_kernel = false;
  bool is_list = lua_istable(L, -1);
  int count = is_list ? (int)lua_rawlen(L, -1) : 1;
  int32_t *ids = TY_NEW(&call->trace.arena, int32_t, count + 1);
  if (!ids) ty_lua_raise(L, ty_out_of_memory());
  for (int i = 0; i < count; i++, lua_pop(L, 1)) {
    if (is_list) lua_rawgeti(L, -1, i + 1);
    else lua_pushvalue(L, -1);
    ids[i] = ((const ty_lua_tensor *)lua_touserdata(L, -1))->value.id;
  }
  ty_lua_check(L, compute(L, call, ids, count, "a custom op ran"));
}

// A break runs the user's code, which may change the list, so the search begins anew after each.
ty_status ty_lua_write_for_others(lua_State *L, const ty_lua_recording *active) {
  const ty_lua_state *state = ty_lua_state_of(L);
  for (const ty_lua_recording *r = state->recordings; r;) {
    bool writes = r != active && r->call && ty_trace_can_write(&r->call->trace);
    if (writes) TY_TRY(compute(L, r->call, NULL, 0, "another coroutine ran"));
    r = writes ? state->recordings : r->older;
  }
  return TY_OK;
}

ty_status ty_lua_write_variables(lua_State *L, const char *reason) {
  const ty_lua_recording *active = ty_lua_recording_now(L);
  TY_TRY(ty_lua_write_for_others(L, active));
  ty_lua_trace *call = active ? active->call : NULL;
  if (!call || call->trace.is_running) return TY_OK;
  // Inside a branch or a loop a variable has no one value, and the break is refused.
  return call->trace.has_writes || call->trace.depth ? compute(L, call, NULL, 0, reason) : TY_OK;
}

static const ty_frame *joined(ty_error *error, const ty_frame *inner, const ty_frame *outer) {
  ty_frame *last = (ty_frame *)inner; // the error's own copy
  while (last && last->caller) last = (ty_frame *)last->caller;
  outer = ty_error_keep_frames(error, outer);
  if (last) last->caller = outer;
  return last ? inner : outer;
}

void ty_lua_add_callers(lua_State *L, ty_error *error, ty_lua_sites *sites) {
  ty_lua_state *state = ty_lua_state_of(L);
  sites->anchor = state->partial_anchor;
  sites->outer = (ty_origin){0};
  ty_origin inner = ty_lua_capture(L, sites);
  ty_origin outer = sites->has_met_anchor ? sites->outer : inner;
  sites->anchor = NULL;
  error->frames = joined(error, error->frames, outer.stack);
  if (!error->layer) error->layer = ty_error_keep(error, outer.layer);
}
