// The userdata of programs: running one, and looking at it.
#include "src/build/initial.h"
#include "src/lua/core/parts.h"
#include "src/lua/jit/jit.h"
#include "src/lua/program/profile.h"

typedef struct lua_program {
  ty_runner runner; // first, so that the runner can be cast to this struct
  ty_flow flow;
} lua_program;

// What a run needs besides its request: for each feed, and for each result.
typedef struct run_values {
  ty_lua_tensor **given; // NULL for plain data
  ty_entry *inputs;
  int32_t *result_ids;
  ty_tensor *results;
} run_values;

ty_runner *ty_lua_new_program(lua_State *L) {
  ty_lua_review_permissions(L); // its runs may start the compiler
  return ty_lua_new_object(L, sizeof(lua_program), TY_LUA_PROGRAM_META, TY_LUA_PROGRAM_SERIAL);
}

ty_runner *ty_lua_check_program(lua_State *L, const char *method) {
  ty_runner *runner = ty_lua_test_object(L, 1, TY_LUA_PROGRAM_META);
  if (!runner)
    ty_lua_raise(L, ty_blame(ty_hint(ty_lua_mismatch(L, 1, "the first argument", "a program"),
                                     "call a method with a colon: prog:%s(...)", method),
                             method));
  if (!runner->program) ty_lua_raise(L, ty_lua_finalized("program"));
  return runner;
}

static int release(lua_State *L) {
  ty_runner *runner = ty_lua_test_object(L, 1, TY_LUA_PROGRAM_META);
  if (!runner || (runner->program && runner->program->is_running)) return 0;
  ty_flow_free(&((lua_program *)runner)->flow);
  ty_runner_forget(runner);
  ty_program_release(runner->program);
  runner->program = NULL;
  return 0;
}

// With a name and a value on top of the stack. A plain table becomes a tensor, which `kept` holds.
static void read_feed(lua_State *L, const ty_runner *runner, ty_feed *feed, int kept) {
  ty_value *value;
  ty_lua_check(
      L, ty_prefix(
             ty_runner_find(runner, ty_lua_check_name(L, -2, "run: each key of the feed"), &value),
             "run: "));
  feed->value = value;
  const ty_lua_tensor *given = ty_lua_test_tensor(L, -1);
  const ty_tensor *data;
  ty_status status = given ? ty_lua_readable(L, given, &data) : TY_OK;
  if (!status &&
      (!given || given->variable)) { // holding a variable's value keeps the run from overwriting it
    ty_tensor *copy = &ty_lua_new_tensor(L)->value.tensor;
    if (given) *copy = ty_tensor_share(data);
    else status = ty_lua_to_tensor(L, -2, ty_dtype_of(value), true, copy);
    data = copy;
    lua_rawseti(L, kept, (lua_Integer)lua_rawlen(L, kept) + 1);
  }
  if (status)
    ty_lua_raise(
        L, ty_error_locate(ty_prefix(status, "the feed for '%s': ", value->name), value->def));
  feed->tensor = *data;
}

// Before any feed is read, since that takes no reference.
static void write_pending_feeds(lua_State *L, int table) {
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
    ty_lua_tensor *x = ty_lua_test_tensor(L, -1);
    if (x && x->hold.pending) ty_lua_check(L, ty_lua_write_pending(L, x));
  }
}

static size_t count_keys(lua_State *L, int table) {
  size_t count = 0;
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) count++;
  return count;
}

static ty_variable *variable_at(lua_State *L, int list, int index) {
  lua_rawgeti(L, list, index);
  const ty_lua_tensor *x = ty_lua_test_tensor(L, -1);
  lua_pop(L, 1);
  return x ? x->variable : NULL;
}

static ty_status read_stand_ins(lua_State *L, int list, ty_map *stand_ins) {
  for (int i = 1; lua_istable(L, list) && i < (int)lua_rawlen(L, list); i += 2) {
    ty_variable *other = variable_at(L, list, i + 1);
    if (!other) return ty_lua_finalized("variable");
    TY_TRY(ty_draw(&ty_lua_state_of(L)->context, other));
    if (!ty_map_set(stand_ins, ty_key(variable_at(L, list, i)), other)) return ty_out_of_memory();
  }
  return TY_OK;
}

ty_status ty_lua_run(lua_State *L, ty_runner *runner, const ty_request *request,
                     ty_tensor *results) {
  ty_lua_state *state = ty_lua_state_of(L);
  lua_State *outer = state->running;
  const ty_program *outer_program = state->program;
  state->running = L;
  state->program = runner->program;
  ty_status status = state->context.observer ? ty_lua_profile_run(L, runner, request, results)
                                             : ty_run(runner, &state->context, request, results);
  state->running = outer;
  state->program = outer_program;
  return status;
}

// Gives each result its lineage and, inside ty.jit, the serial of this run.
static void trace_results(lua_State *L, lua_program *self, int list, const ty_request *request,
                          const run_values *values) {
  ty_program *program = self->runner.program;
  uint64_t serial = 0;
  for (size_t i = 0; i < request->n_feeds; i++) {
    values->inputs[i] = (ty_entry){request->feeds[i].value->id};
    if (!values->given[i]) continue;
    ty_lua_check(L, ty_lua_provenance(L, values->given[i], &values->inputs[i].from));
    ty_lua_check(L, ty_lua_note_exit(L, TY_CUT_BY_RUN, values->given[i], NULL, &serial));
  }
  ty_lua_check(L, ty_flow_find(&self->flow,
                               &(ty_flow_request){program, program->ops.count, values->inputs,
                                                  request->n_feeds, values->result_ids,
                                                  request->n_fetches, ty_lua_state_of(L)->lines}));
  for (size_t i = 0; i < request->n_fetches; i++, lua_pop(L, 1)) {
    ty_lineage *lineage = self->flow.results.items[i].from.lineage;
    if (lineage) ty_lua_check(L, ty_lua_note_exit(L, TY_CUT_BY_RUN, NULL, lineage, &serial));
    lua_rawgeti(L, list, (lua_Integer)i + 1);
    ty_provenance *from = &((ty_lua_tensor *)lua_touserdata(L, -1))->value.from;
    ty_lineage_set(&from->lineage, lineage);
    from->read = serial;
  }
}

// Runs, and fills the tensors in the list at `list`. Nothing can fail after the run has succeeded.
static void run_into(lua_State *L, int list, int stand_ins_at, ty_request request,
                     const run_values *values) {
  ty_runner *runner = ty_lua_check_program(L, "run");
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  trace_results(L, (lua_program *)runner, list, &request, values);
  ty_map stand_ins = {0};
  ty_status status = read_stand_ins(L, stand_ins_at, &stand_ins);
  request.stand_ins = stand_ins.count ? &stand_ins : NULL;
  if (!status) status = ty_lua_run(L, runner, &request, values->results);
  if (!status && !request.fetches && !stand_ins.count)
    ty_flow_commit(&((lua_program *)runner)->flow);
  ty_map_free(&stand_ins);
  ty_lua_check(L, status);
  for (size_t i = 0; i < request.n_fetches; i++) {
    lua_rawgeti(L, list, (lua_Integer)i + 1);
    ty_lua_tensor *result = lua_touserdata(L, -1);
    result->value.tensor = values->results[i];
    ty_hold_result(&result->hold, &ty_lua_state_of(L)->context.runtime, &result->value.tensor);
    lua_pop(L, 1);
  }
  ty_lua_account(L);
}

// Pushes the memory of a run.
static ty_feed *push_run_memory(lua_State *L, size_t n_feeds, size_t n_results, run_values *values,
                                const char ***fetches) {
  size_t per_feed = sizeof(ty_feed) + sizeof(ty_entry) + sizeof(ty_lua_tensor *);
  size_t per_result = sizeof(ty_tensor) + sizeof(char *) + sizeof(int32_t);
  ty_feed *feeds = lua_newuserdatauv(L, n_feeds * per_feed + n_results * per_result, 0);
  values->inputs = (ty_entry *)(feeds + n_feeds);
  values->given = (ty_lua_tensor **)(values->inputs + n_feeds);
  values->results = (ty_tensor *)(values->given + n_feeds);
  *fetches = (const char **)(values->results + n_results);
  values->result_ids = (int32_t *)(*fetches + n_results);
  return feeds;
}

// execute(program, feed, fetch, stand_ins, arrange) gives a list of results, or else what
// arrange(list, structure, fetch) gives. That is called while the results are still empty, as it
// needs memory, and a run that fails must change no variable. `fetch` is a list of names, and
// `stand_ins` one of variables, each followed by its stand-in. The last three may be nil.
static int l_execute(lua_State *L) {
  enum { FEED = 2, FETCH, STAND_INS, ARRANGE, KEPT };
  lua_settop(L, ARRANGE);
  ty_lua_context(L);
  ty_runner *runner = ty_lua_check_program(L, "run");
  const ty_lua_recording *active = ty_lua_recording_now(L);
  ty_lua_check(L, ty_lua_write_variables(L, "a program was run"));
  if (active && !active->call)
    ty_lua_raise(L, ty_hint(ty_fail(TY_PRECONDITION_NOT_MET,
                                    "run: a program cannot run while another is being built"),
                            "call it as prog(feed), which makes its ops part of the new one"));
  if (!lua_istable(L, FEED))
    ty_lua_raise(L, ty_lua_mismatch(L, FEED, "run: the feed", "a table of names and values"));
  bool fetching = lua_istable(L, FETCH);
  size_t room = count_keys(L, FEED), n_feeds = 0;
  size_t n_results = fetching ? lua_rawlen(L, FETCH) : (size_t)runner->program->body.last->n_in;
  lua_newtable(L);
  run_values values;
  const char **fetches;
  ty_feed *feeds = push_run_memory(L, room, n_results, &values, &fetches);
  write_pending_feeds(L, FEED);
  for (lua_pushnil(L); n_feeds < room && lua_next(L, FEED); lua_pop(L, 1)) {
    values.given[n_feeds] = ty_lua_test_tensor(L, -1);
    read_feed(L, runner, &feeds[n_feeds++], KEPT);
  }
  lua_createtable(L, (int)n_results, 0);
  for (size_t i = 0; i < n_results; i++) {
    ty_value *value = fetching ? NULL : runner->program->body.last->in[i];
    if (fetching) {
      lua_rawgeti(L, FETCH, (lua_Integer)i + 1);
      ty_lua_check(
          L, ty_prefix(ty_runner_find(runner, ty_lua_check_name(L, -1, "run: each name to fetch"),
                                      &value),
                       "run: "));
      fetches[i] = value->name;
      lua_pop(L, 1);
    }
    values.result_ids[i] = value->id;
    ty_lua_new_tensor(L);
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
  int list = lua_gettop(L);
  if (!lua_isnil(L, ARRANGE)) {
    lua_pushvalue(L, ARRANGE);
    lua_pushvalue(L, list);
    lua_getiuservalue(L, 1, TY_LUA_PROGRAM_STRUCTURE);
    lua_pushvalue(L, FETCH);
    lua_call(L, 3, LUA_MULTRET);
  }
  run_into(L, list, STAND_INS, (ty_request){feeds, n_feeds, fetching ? fetches : NULL, n_results},
           &values);
  return lua_isnil(L, ARRANGE) ? 1 : lua_gettop(L) - list;
}

// set_structure(program, structure) keeps a value for `execute` to pass on.
static int l_set_structure(lua_State *L) {
  ty_lua_check_program(L, "program");
  lua_settop(L, 2);
  lua_setiuservalue(L, 1, TY_LUA_PROGRAM_STRUCTURE);
  return 0;
}

static int l_structure(lua_State *L) {
  ty_lua_check_program(L, "program");
  lua_getiuservalue(L, 1, TY_LUA_PROGRAM_STRUCTURE);
  return 1;
}

static int l_compiled(lua_State *L) {
  ty_runner *runner = ty_lua_check_program(L, "compiled"), *result = ty_lua_new_program(L);
  ty_program *compiled;
  ty_lua_check(L, ty_runner_compiled(runner, ty_lua_context(L), &compiled));
  ty_lua_check(L, ty_program_clone(compiled, &result->program));
  lua_getiuservalue(L, 1, TY_LUA_PROGRAM_STRUCTURE);
  lua_setiuservalue(L, -2, TY_LUA_PROGRAM_STRUCTURE);
  return 1;
}

static int l_verify(lua_State *L) {
  ty_lua_check(L, ty_program_verify(ty_lua_check_program(L, "verify")->program));
  lua_pushboolean(L, true);
  return 1;
}

static int l_ops(lua_State *L) {
  const ty_program *program = ty_lua_check_program(L, "ops")->program;
  lua_Integer count = 0;
  lua_newtable(L);
  for (const ty_op *op = program->body.first; op; op = ty_op_following(op)) {
    if (op->block->owner && !ty_is_control(op->block->owner)) continue;
    ty_lua_push_op(L, 1, op);
    lua_rawseti(L, -2, ++count);
  }
  return 1;
}

static int l_op(lua_State *L) {
  const ty_program *program = ty_lua_check_program(L, "op")->program;
  int64_t id;
  ty_lua_check(L, ty_prefix(ty_lua_integer(L, 2, "the id", &id), "op: "));
  const ty_op *op = ty_program_op(program, id);
  if (!op) ty_lua_raise(L, ty_fail(TY_NOT_FOUND, "op: the program has no op #%" PRId64, id));
  ty_lua_push_op(L, 1, op);
  return 1;
}

static void name_sizes(lua_State *L, const ty_value *value) {
  const ty_type *type = ty_type_of(value);
  for (int axis = 0; axis < type->rank; axis++) {
    if (type->shape[axis] >= TY_UNKNOWN) continue;
    const char *name = value->block->program->symbols.items[ty_symbol_index(type->shape[axis])];
    if (name) {
      lua_pushstring(L, name);
      lua_rawseti(L, -2, axis + 1);
    }
  }
}

// inputs(program, size_names) and outputs(program, size_names) give lists of these.
static void append_description(lua_State *L, const ty_value *value) {
  lua_newtable(L);
  ty_lua_set_string(L, "name", value->name);
  ty_lua_push_shape(L, ty_type_of(value));
  if (lua_toboolean(L, 2)) name_sizes(L, value);
  lua_setfield(L, -2, "shape");
  ty_lua_set_string(L, "dtype", ty_dtype_name(ty_dtype_of(value)));
  ty_lua_append(L);
}

static int l_inputs(lua_State *L) {
  const ty_program *program = ty_lua_check_program(L, "inputs")->program;
  lua_settop(L, 2);
  lua_newtable(L);
  for (const ty_op *op = program->body.first; op; op = op->next)
    if (ty_op_is(op, TY_OP_input)) append_description(L, op->out[0]);
  return 1;
}

static int l_outputs(lua_State *L) {
  const ty_op *yield = ty_lua_check_program(L, "outputs")->program->body.last;
  lua_settop(L, 2);
  lua_newtable(L);
  for (int i = 0; i < yield->n_in; i++) append_description(L, yield->in[i]);
  return 1;
}

// One without a name goes by the id of its op. The random state is not the user's.
static int l_variables(lua_State *L) {
  const ty_program *program = ty_lua_check_program(L, "variables")->program;
  lua_newtable(L);
  for (const ty_op *op = program->body.first; op; op = op->next) {
    if (!ty_op_is(op, TY_OP_variable) || ty_op_variable(op) == ty_lua_context(L)->random) continue;
    if (op->out[0]->name) lua_pushstring(L, op->out[0]->name);
    else lua_pushfstring(L, "%I", (lua_Integer)op->id);
    ty_lua_push_variable(L, ty_op_variable(op));
    lua_rawset(L, -3);
  }
  return 1;
}

void ty_lua_open_program(lua_State *L) {
  static const luaL_Reg methods[] = {{"compiled", l_compiled},
                                     {"verify", l_verify},
                                     {"ops", l_ops},
                                     {"op", l_op},
                                     {"variables", l_variables},
                                     {0}};
  ty_lua_add_functions(L, (luaL_Reg[]){{"execute", l_execute},
                                       {"inputs", l_inputs},
                                       {"outputs", l_outputs},
                                       {"structure", l_structure},
                                       {"set_structure", l_set_structure},
                                       {0}});
  ty_lua_new_meta(L, TY_LUA_PROGRAM_META, "tycho.program", (luaL_Reg[]){{"__gc", release}, {0}});
  lua_newtable(L);
  ty_lua_add_functions(L, methods);
  lua_pushvalue(L, -1);
  lua_setfield(L, -4, "program_methods");
  lua_setfield(L, -2, "__index");
  lua_pop(L, 1);
}
